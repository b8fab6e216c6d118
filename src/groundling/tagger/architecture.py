"""What the torch network and the ONNX graph agree on: constants, the weights, and the interface to run them.

The context, `[CLS] context [SEP]`, sees only itself and leaves the stack early. Its keys and values at the global
layers are all that an answer needs, so they can be kept. The answer, `question [SEP] answer [SEP]`, continues the
context's positions. It sees itself in every layer, and the context in the global ones.
"""

import json
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from groundling.tagger.catalog import WEIGHTS, Model

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

HEAD_WIDTH = 64
REACH = 64  # how many tokens to each side a local layer sees
NORM_EPSILON = 1e-5
LORA_SCALE = 2
MAX_POSITIONS = 4096
LINEARS = ("attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo")
CONTEXT_ROLE, QUESTION_ROLE, ANSWER_ROLE = 0, 1, 2  # an answer token's role is ANSWER_ROLE + its match level


def is_global(layer: int) -> bool:
    return layer % 3 == 0


def lora_key(layer: int, linear: str) -> str:
    """With `_A` or `_B` after it, the name of a LoRA matrix in an adapter file."""
    return f"lora.{layer}_{linear.replace('.', '_')}"


def rotations(global_layer: bool) -> tuple[Floats, Floats]:
    """Cosines and sines of the rotary embedding, (positions, HEAD_WIDTH / 2)."""
    theta = 160_000.0 if global_layer else 10_000.0
    angles = np.arange(MAX_POSITIONS)[:, None] * theta ** -(np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


class Weights:
    """A base and its adapter, read one tensor at a time so that preparing a model needs little memory."""

    def __init__(self, model: Model) -> None:
        self._base = model.base.file(WEIGHTS)
        self.evidence_heads = model.evidence_heads
        adapter = load_file(model.adapter)
        self.adapter: dict[str, Floats] = {name: value.astype(np.float32) for name, value in adapter.items()}
        with safe_open(model.adapter, "numpy") as file:
            shape = json.loads(file.metadata()["shape"])
        self.depth: int = shape["depth"]
        self.context_depth: int = shape["context_depth"]
        self.width: int = self.adapter["role"].shape[1]

    def base(self, name: str) -> Floats:
        with safe_open(self._base, "numpy") as file:
            return np.asarray(file.get_tensor(f"model.{name}.weight"), dtype=np.float32)

    def merged(self, layer: int, linear: str) -> Floats:
        """A linear layer's (outputs, inputs) weight with the adapter added in."""
        key = lora_key(layer, linear)
        update = self.adapter[f"{key}_B"] @ self.adapter[f"{key}_A"]
        return self.base(f"layers.{layer}.{linear}") + np.float32(LORA_SCALE) * update


@dataclass(frozen=True)
class Memory:
    """An encoded context."""

    length: int
    """Its tokens, with [CLS] and [SEP]."""
    states: dict[str, Any]
    """`key{layer}` and `value{layer}` of each global layer, in the runtime's own array type."""

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.states.values())


class Runtime(Protocol):
    """A way to run the network. Both methods are safe to call from many threads."""

    def encode(self, ids: Ints) -> Memory:
        """Encode `[CLS] context [SEP]`."""

    def read(self, memory: Memory, ids: Ints, roles: Ints) -> tuple[Floats, Floats]:
        """Logits and attention for each token of `question [SEP] answer [SEP]`.

        The three logits: it is unsupported; if so, it is contradicted rather than baseless; and, averaged over the
        answer, that the answer makes no claim. The attention is the evidence heads', summed, on each context token.
        """
