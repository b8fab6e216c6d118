"""The network in torch, for GPUs and for training. A test holds the ONNX graphs to it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from groundling.tagger.architecture import (
    CONTEXT_ROLE,
    HEAD_WIDTH,
    LINEARS,
    LORA_SCALE,
    NORM_EPSILON,
    REACH,
    Floats,
    Ints,
    Memory,
    Weights,
    is_global,
    lora_key,
    rotations,
)

AnswerInput = tuple[Ints, Ints]  # ids and roles


class _Frozen(nn.Module):
    """Holds base weights, which are neither trained nor saved."""

    def keep(self, **arrays: Floats) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)


class _Norm(_Frozen):
    weight: Tensor

    def __init__(self, weight: Floats) -> None:
        super().__init__()
        self.keep(weight=weight)

    def forward(self, state: Tensor) -> Tensor:
        return functional.layer_norm(state, self.weight.shape, self.weight, None, NORM_EPSILON)


class Adapted(_Frozen):
    """A linear layer with its LoRA pair."""

    weight: Tensor

    def __init__(self, weights: Weights, layer: int, linear: str) -> None:
        super().__init__()
        self.key, self.range_key = lora_key(layer, linear), f"{layer}.{linear}"
        self.keep(weight=weights.base(f"layers.{layer}.{linear}"))
        self.a, self.b = (nn.Parameter(torch.tensor(weights.adapter[f"{self.key}_{half}"])) for half in "AB")

    def forward(self, state: Tensor) -> Tensor:
        return torch.addmm(functional.linear(state, self.weight), state @ self.a.T, self.b.T, alpha=LORA_SCALE)


@dataclass(frozen=True)
class _Packed:
    """Sequences end to end with no padding, in groups: a context, or all the answers to one."""

    positions: Tensor
    sizes: list[int]
    local_masks: list[Tensor]
    global_masks: list[Tensor | None]


def _attend(mask: Tensor | None, *parts: Tensor) -> Tensor:
    queries, keys, values = ((heads.float() if heads.is_cpu else heads).transpose(0, 1)[None] for heads in parts)
    with torch.autocast("cpu", enabled=False):  # a CPU attends faster in float32 than in bfloat16
        return functional.scaled_dot_product_attention(queries, keys, values, mask)[0].transpose(0, 1)


class _Layer(_Frozen):
    cos: Tensor
    sin: Tensor

    def __init__(self, weights: Weights, index: int) -> None:
        super().__init__()
        self.is_global = is_global(index)
        self.qkv, self.attention_out, self.mlp_in, self.mlp_out = (Adapted(weights, index, name) for name in LINEARS)
        self.attention_norm = _Norm(weights.base(f"layers.{index}.attn_norm")) if index else nn.Identity()
        self.mlp_norm = _Norm(weights.base(f"layers.{index}.mlp_norm"))
        self.dropout = nn.Dropout(0.0)
        cos, sin = rotations(self.is_global)
        self.keep(cos=cos, sin=sin)

    def project(self, state: Tensor, packed: _Packed) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (tokens, heads, HEAD_WIDTH)."""
        queries, keys, values = self.qkv(self.attention_norm(state)).unflatten(-1, (3, -1, HEAD_WIDTH)).unbind(1)
        cos, sin = (table[packed.positions, None].to(values.dtype) for table in (self.cos, self.sin))

        def rotate(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)

        return rotate(queries), rotate(keys), values.clone()  # a view would keep the queries alive in the cache

    def forward(self, state: Tensor, packed: _Packed, *grouped: tuple[Tensor, ...]) -> Tensor:
        """`grouped` is the queries, the keys and the values, each split by group."""
        masks = packed.global_masks if self.is_global else packed.local_masks
        attended = [_attend(*group) for group in zip(masks, *grouped, strict=True)]
        state = state + self.dropout(self.attention_out(torch.cat(attended).flatten(1)))
        value, gate = self.mlp_in(self.mlp_norm(state)).chunk(2, -1)
        result: Tensor = state + self.dropout(self.mlp_out(functional.gelu(value) * gate))
        return result


class Network(_Frozen):
    """A `Runtime` on whichever device it is moved to. Its parameters are the adapter."""

    tokens: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.context_depth = weights.context_depth
        self.evidence_heads = weights.evidence_heads
        self.keep(tokens=weights.base("embeddings.tok_embeddings"))
        self.tokens_norm = _Norm(weights.base("embeddings.norm"))
        self.role = nn.Parameter(torch.tensor(weights.adapter["role"]))
        self._layers = [_Layer(weights, index) for index in range(weights.depth)]
        self.layers = nn.ModuleList(self._layers)
        hidden = len(weights.adapter["head.1.bias"])
        self.head = nn.Sequential(
            nn.LayerNorm(weights.width), nn.Linear(weights.width, hidden), nn.GELU(), nn.Linear(hidden, 3)
        )
        self.head.load_state_dict({n: torch.from_numpy(weights.adapter[f"head.{n}"]) for n in self.head.state_dict()})

    def linears(self) -> list[Adapted]:
        return [module for module in self.modules() if isinstance(module, Adapted)]

    def adapter(self) -> dict[str, Tensor]:
        """The parameters under the names that an adapter file gives them."""
        pairs = {f"{each.key}_{half}": p for each in self.linears() for half, p in (("A", each.a), ("B", each.b))}
        return {**pairs, "role": self.role, **self.head.state_dict(prefix="head.")}

    def _pack(self, groups: list[list[AnswerInput]], seen: list[int]) -> tuple[Tensor, _Packed]:
        """`seen` is the length of the context that comes before each group."""
        device, positions, local_masks, global_masks = self.tokens.device, [], [], []
        for group, before in zip(groups, seen, strict=True):
            places = torch.cat([torch.arange(len(ids), device=device) for ids, _ in group])
            owners = (places == 0).cumsum(0)
            together = owners[:, None] == owners
            positions.append(before + places)
            local_masks.append(together & ((places[:, None] - places).abs() <= REACH))
            global_masks.append(functional.pad(together, (before, 0), value=True) if len(group) > 1 else None)
        columns = zip(*(sequence for group in groups for sequence in group), strict=True)
        ids, roles = (torch.from_numpy(np.concatenate(column)).to(device) for column in columns)
        state = self.tokens_norm(self.tokens[ids]) + functional.embedding(roles, self.role)
        return state, _Packed(torch.cat(positions), [*map(len, positions)], local_masks, global_masks)

    def _encode(self, contexts: list[Ints]) -> list[Memory]:
        state, packed = self._pack([[(ids, np.full_like(ids, CONTEXT_ROLE))] for ids in contexts], [0] * len(contexts))
        memories = [Memory(len(ids), {}) for ids in contexts]
        for index, layer in enumerate(self._layers):
            if index < self.context_depth or layer.is_global:
                queries, keys, values = (torch.split(heads, packed.sizes) for heads in layer.project(state, packed))
            if layer.is_global:
                for memory, own_keys, own_values in zip(memories, keys, values, strict=True):
                    memory.states.update({f"key{index}": own_keys, f"value{index}": own_values})
            if index < self.context_depth:
                state = layer(state, packed, queries, keys, values)
        return memories

    def _read(self, memories: list[Memory], answers: list[list[AnswerInput]]) -> tuple[Tensor, dict[int, Tensor]]:
        """The logits, and the first group's queries in each layer."""
        state, packed = self._pack(answers, [memory.length for memory in memories])
        first_queries = {}
        for index, layer in enumerate(self._layers):
            queries, keys, values = (torch.split(heads, packed.sizes) for heads in layer.project(state, packed))
            first_queries[index] = queries[0]
            if layer.is_global:
                keys, values = (
                    tuple(torch.cat((memory.states[name], own)) for memory, own in zip(memories, heads, strict=True))
                    for name, heads in ((f"key{index}", keys), (f"value{index}", values))
                )
            state = layer(state, packed, queries, keys, values)
        return self.head(state).float(), first_queries

    def forward(self, contexts: list[Ints], answers: list[list[AnswerInput]]) -> Tensor:
        """The logits of every answer's tokens, end to end; `answers[i]` are read against `contexts[i]`."""
        return self._read(self._encode(contexts), answers)[0]

    @torch.inference_mode()
    def encode(self, ids: Ints) -> Memory:
        return self._encode([ids])[0]

    @torch.inference_mode()
    def read(self, memory: Memory, ids: Ints, roles: Ints) -> tuple[Floats, Floats]:
        logits, queries = self._read([memory], [[(ids, roles)]])
        scores = [
            torch.einsum("qhd,khd->hqk", queries[index][:, heads], memory.states[f"key{index}"][:, heads])
            for index, heads in self.evidence_heads.items()
        ]
        return logits.cpu().numpy(), (torch.cat(scores) * HEAD_WIDTH**-0.5).softmax(-1).sum(0).cpu().numpy()
