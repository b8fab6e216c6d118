"""Run the prepared int8 graphs on the CPU, with ONNX Runtime.

One sequence goes through at a time: int8 scales are taken from the whole input, so in a batch a case's result would
depend on its neighbours.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from groundling.tagger.architecture import CONTEXT_ROLE, REACH, Floats, Ints, Memory

CONTEXT_GRAPH, ANSWER_GRAPH = "context.onnx", "answer.onnx"
_BLOCK = 32
_ONE_BLOCK_UP_TO = 200  # tokens; below this, cutting into blocks costs more than it saves


def local_layout(length: int, heads: int) -> dict[str, NDArray[Any]]:
    """Indices that cut a sequence into blocks of queries, each with the keys that it can reach, and join it again."""
    size = length if length <= _ONE_BLOCK_UP_TO else _BLOCK
    seen = min(length, size + 2 * REACH)
    starts = np.arange(0, length, size)[:, None]
    queries = np.minimum(starts + np.arange(size), length - 1)
    keys = np.clip(starts - REACH, 0, length - seen) + np.arange(seen)
    within_reach = np.abs(queries[:, :, None] - keys[:, None, :]) <= REACH
    return {
        "blocks": queries,
        "neighbours": keys[:, None, :] * heads + np.arange(heads)[:, None],
        "local_mask": np.where(within_reach, np.float32(0), np.float32(-1e4))[:, None],
        "unblocked": np.arange(length)[None],
    }


def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Without VNNI, x86 saturates as it adds up products of signed weights; this has the optimiser make them unsigned.
    # The graphs need nothing else from it, so where VNNI is certain it stays off, which halves the time to load.
    options.add_session_config_entry("session.x64quantprecision", "1")
    has_vnni = "AVX512_ICL" in np.show_config("dicts")["SIMD Extensions"].get("found", ())
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_DISABLE_ALL if has_vnni else levels.ORT_ENABLE_EXTENDED
    options.enable_mem_pattern = False  # it keeps a plan for every input length
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or one graph's idle threads slow the other
    slower = ["SkipLayerNormFusion"]  # ten times slower than the two nodes that it fuses
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=slower)


class OnnxRuntime:
    def __init__(self, folder: Path, threads: int) -> None:
        onnxruntime.disable_telemetry_events()  # in case the host program imported it first
        self._context = _session(folder / CONTEXT_GRAPH, threads)
        self._answer = _session(folder / ANSWER_GRAPH, threads)
        self._heads = int(self._context.get_modelmeta().custom_metadata_map["heads"])
        self._state_names = [output.name for output in self._context.get_outputs()]

    def _inputs(self, ids: Ints, roles: Ints, first_position: int) -> dict[str, NDArray[Any]]:
        positions = first_position + np.arange(len(ids))
        tokens = {"ids": ids[None], "roles": roles[None], "positions": positions[None]}
        return tokens | local_layout(len(ids), self._heads)

    def encode(self, ids: Ints) -> Memory:
        states = self._context.run(None, self._inputs(ids, np.full_like(ids, CONTEXT_ROLE), 0))
        return Memory(len(ids), dict(zip(self._state_names, states, strict=True)))

    def read(self, memory: Memory, ids: Ints, roles: Ints) -> tuple[Floats, Floats]:
        inputs = self._inputs(ids, roles, memory.length) | memory.states
        logits, attention = self._answer.run(["logits", "attention"], inputs)
        return logits[0], attention[0]
