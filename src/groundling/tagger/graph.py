"""Write the network as two int8 ONNX graphs, one for the context and one for the answer, over one weights file.

ModernBERT's activations have outliers that plain dynamic int8 cannot hold. SmoothQuant moves part of each channel's
range into the weights; the inverse scale is folded into whatever made that channel, so it costs nothing to run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from groundling.tagger.architecture import HEAD_WIDTH, NORM_EPSILON, Floats, Weights, is_global, rotations
from groundling.tagger.runtime import ANSWER_GRAPH, CONTEXT_GRAPH

_WEIGHTS_FILE = "weights.bin"
_SMOOTHING = 0.65  # closer to float32 on dev cases than 0.35 or 0.5
_ALIGNMENT = 4096  # lets ONNX Runtime map a tensor rather than copy it
_CONTRIB_OPS = {"DynamicQuantizeMatMul", "Gelu", "MultiHeadAttention", "RotaryEmbedding"}

_Int8 = tuple[TensorProto, TensorProto]


class _Store:
    """Turns arrays into tensors, keeping the large ones in the weights file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._count = 0

    def add(self, array: NDArray[Any]) -> TensorProto:
        self._count += 1
        name = f"constant{self._count}"
        if array.nbytes < 4 * _ALIGNMENT:
            return numpy_helper.from_array(array, name)
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        tensor = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in (("location", _WEIGHTS_FILE), ("offset", self._file.tell()), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self._file.write(array.tobytes())
        return tensor

    def int8(self, weight: Floats) -> _Int8:
        """An (outputs, inputs) weight as an int8 matrix and a scale for each output."""
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(127)
        return self.add(np.round(weight / scale[:, None]).astype(np.int8).T), self.add(scale)


@dataclass(frozen=True)
class _Layer:
    """One layer's weights with the smoothing folded in."""

    attention_norm: Floats
    qkv: _Int8
    kv: _Int8 | None
    """Keys and values alone, for a context that has left the stack."""
    attention_out: _Int8
    mlp_norm: Floats
    mlp_in: _Int8
    mlp_out: _Int8

    @classmethod
    def smoothed(cls, store: _Store, weights: Weights, ranges: dict[str, Floats], layer: int) -> "_Layer":
        def smooth(linear: str) -> tuple[Floats, Floats]:
            weight = weights.merged(layer, linear)
            inputs, columns = ranges[f"{layer}.{linear}"].clip(min=1e-3), np.abs(weight).max(axis=0).clip(min=1e-4)
            scale = inputs**_SMOOTHING / columns ** (1 - _SMOOTHING)
            return weight * scale, scale

        qkv, qkv_scale = smooth("attn.Wqkv")
        attention_out, value_scale = smooth("attn.Wo")
        mlp_in, mlp_scale = smooth("mlp.Wi")
        mlp_out, gate_scale = smooth("mlp.Wo")
        qkv[-len(value_scale) :] /= value_scale[:, None]
        mlp_in[-len(gate_scale) :] /= gate_scale[:, None]
        attention_norm = weights.base(f"layers.{layer}.attn_norm") if layer else np.float32(1)
        mlp_norm = weights.base(f"layers.{layer}.mlp_norm")
        return cls(
            attention_norm=attention_norm / qkv_scale,
            qkv=store.int8(qkv),
            kv=store.int8(qkv[weights.width :]) if is_global(layer) and layer >= weights.context_depth else None,
            attention_out=store.int8(attention_out),
            mlp_norm=mlp_norm / mlp_scale,
            mlp_in=store.int8(mlp_in),
            mlp_out=store.int8(mlp_out),
        )


class _Graph:
    """An ONNX graph under construction."""

    def __init__(self, store: _Store) -> None:
        self._store = store
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, element: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element, None))
        return name

    def output(self, value: str, name: str) -> None:
        """Give `value` out under `name`. Renaming it, unlike an Identity node, copies nothing."""
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if other == value else other for other in names]
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def op(self, kind: str, *inputs: str | TensorProto | NDArray[Any], outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return its output's name (a list of names if it has several)."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                tensor = value if isinstance(value, TensorProto) else self._store.add(value)
                self._constants[tensor.name] = tensor
                value = tensor.name
            names.append(value)
        results = [f"value{len(self._nodes)}_{index}" for index in range(outputs)]
        domain = "com.microsoft" if kind in _CONTRIB_OPS else ""
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results if outputs > 1 else results[0]

    def save(self, path: Path, **facts: int) -> None:
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, self._outputs, list(self._constants.values()))
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, {name: str(value) for name, value in facts.items()})
        path.write_bytes(model.SerializeToString())


class _Stream(_Graph):
    """The tokens of a context or an answer on their way up the stack, as a (1, tokens, width) state."""

    def __init__(self, store: _Store, weights: Weights, embeddings: TensorProto) -> None:
        super().__init__(store)
        self.width = weights.width
        self.heads = weights.width // HEAD_WIDTH
        self._rotations = {flag: [store.add(table) for table in rotations(flag)] for flag in (False, True)}
        for name in ("ids", "roles", "positions", "blocks", "neighbours", "unblocked"):
            self.input(name, TensorProto.INT64)
        self.input("local_mask")
        tokens = self.op("Cast", self.op("Gather", embeddings, "ids"), to=TensorProto.FLOAT)
        tokens = self.norm(tokens, weights.base("embeddings.norm"))
        self.state = self.op("Add", tokens, self.op("Gather", weights.adapter["role"], "roles"))

    def norm(self, value: str, *parameters: Floats) -> str:
        return str(self.op("LayerNormalization", value, *parameters, epsilon=NORM_EPSILON))

    def project(self, index: int, layer: _Layer, weight: _Int8, parts: int) -> list[str]:
        """Queries, keys and values, or just keys and values; all but the values are rotated by position."""
        if index:
            normed = self.norm(self.state, layer.attention_norm)
        else:  # the first layer has no norm to fold the smoothing into
            normed = self.op("Mul", self.state, layer.attention_norm)
        joined = self.op("DynamicQuantizeMatMul", normed, *weight)
        *rotated, values = self.op("Split", joined, outputs=parts, num_outputs=parts, axis=-1)
        tables = self._rotations[is_global(index)]
        return [*(self.op("RotaryEmbedding", x, "positions", *tables, num_heads=self.heads) for x in rotated), values]

    def attend_globally(self, queries: str, keys: str, values: str) -> str:
        return str(self.op("MultiHeadAttention", queries, keys, values, num_heads=self.heads))

    def attend_locally(self, queries: str, keys: str, values: str) -> str:
        """Each block of queries meets only the keys within its reach, so the cost is linear. See `local_layout`."""

        def rows(value: str, width: int, index: str) -> str:
            return str(self.op("Gather", self.op("Reshape", value, np.array([-1, width])), index))

        blocks = rows(queries, self.width, "blocks")
        near = [rows(x, HEAD_WIDTH, "neighbours") for x in (keys, values)]
        attended = self.op("MultiHeadAttention", blocks, *near, "", "", "local_mask", num_heads=self.heads)
        return rows(attended, self.width, "unblocked")

    def look(self, queries: str, keys: str, heads: list[int]) -> str:
        """Where some heads attend: (1, heads, queries, keys)."""

        def chosen(value: str, order: list[int]) -> str:
            by_head = self.op("Reshape", value, np.array([1, -1, self.heads, HEAD_WIDTH]))
            return str(self.op("Transpose", self.op("Gather", by_head, np.array(heads), axis=2), perm=order))

        scaled = self.op("Mul", chosen(queries, [0, 2, 1, 3]), np.array(HEAD_WIDTH**-0.5, np.float32))
        return str(self.op("Softmax", self.op("MatMul", scaled, chosen(keys, [0, 2, 3, 1])), axis=-1))

    def finish_layer(self, layer: _Layer, attended: str) -> None:
        self.state = self.op("Add", self.state, self.op("DynamicQuantizeMatMul", attended, *layer.attention_out))
        joined = self.op("DynamicQuantizeMatMul", self.norm(self.state, layer.mlp_norm), *layer.mlp_in)
        value, gate = self.op("Split", joined, outputs=2, num_outputs=2, axis=-1)
        hidden = self.op("Mul", self.op("Gelu", value), gate)
        # A few tokens are hundreds of times larger than the rest here, so each gets its own scale.
        peak = self.op("ReduceMax", self.op("Abs", hidden), np.array([-1]))
        peak = self.op("Add", peak, np.array(1e-6, np.float32))
        update = self.op("DynamicQuantizeMatMul", self.op("Div", hidden, peak), *layer.mlp_out)
        self.state = self.op("Add", self.state, self.op("Mul", update, peak))


def _add_to_context(context: _Stream, index: int, layer: _Layer, depth: int) -> None:
    if index < depth:
        queries, keys, values = context.project(index, layer, layer.qkv, 3)
        attend = context.attend_globally if is_global(index) else context.attend_locally
        context.finish_layer(layer, attend(queries, keys, values))
    elif layer.kv:
        keys, values = context.project(index, layer, layer.kv, 2)
    if is_global(index):
        context.output(keys, f"key{index}")
        context.output(values, f"value{index}")


def _add_to_answer(answer: _Stream, index: int, layer: _Layer) -> str:
    """Returns the layer's queries."""
    queries, keys, values = answer.project(index, layer, layer.qkv, 3)
    if is_global(index):
        keys = answer.op("Concat", answer.input(f"key{index}"), keys, axis=1)
        values = answer.op("Concat", answer.input(f"value{index}"), values, axis=1)
        answer.finish_layer(layer, answer.attend_globally(queries, keys, values))
    else:
        answer.finish_layer(layer, answer.attend_locally(queries, keys, values))
    return queries


def _add_head(answer: _Stream, adapter: dict[str, Floats]) -> None:
    def linear(value: str, name: str) -> str:
        return str(answer.op("Add", answer.op("MatMul", value, adapter[f"{name}.weight"].T), adapter[f"{name}.bias"]))

    normed = answer.norm(answer.state, adapter["head.0.weight"], adapter["head.0.bias"])
    answer.output(linear(answer.op("Gelu", linear(normed, "head.1")), "head.3"), "logits")


def write_graphs(weights: Weights, ranges: dict[str, Floats], folder: Path) -> Iterator[int]:
    """Write both graphs and their weights into `folder`, yielding each layer's index as it is done."""
    with (folder / _WEIGHTS_FILE).open("wb") as file:
        store = _Store(file)
        embeddings = store.add(weights.base("embeddings.tok_embeddings").astype(np.float16))
        context, answer = (_Stream(store, weights, embeddings) for _ in range(2))
        looks = []
        for index in range(weights.depth):
            layer = _Layer.smoothed(store, weights, ranges, index)
            _add_to_context(context, index, layer, weights.context_depth)
            queries = _add_to_answer(answer, index, layer)
            if heads := weights.evidence_heads.get(index):
                looks.append(answer.look(queries, f"key{index}", heads))
            yield index
        _add_head(answer, weights.adapter)
        attention = answer.op("ReduceSum", answer.op("Concat", *looks, axis=1), np.array([1]), keepdims=0)
        answer.output(attention, "attention")
    context.save(folder / CONTEXT_GRAPH, heads=context.heads)
    answer.save(folder / ANSWER_GRAPH)
