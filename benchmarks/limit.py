"""The least time that a check could take on this CPU: that of its int8 matrix products at the CPU's best rate."""

import time
from functools import cache

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from groundling import Case, Detector
from groundling.hardware import cores
from groundling.tagger.architecture import Weights
from groundling.text.context import Context

_SIDE = 2048


@cache
def int8_rate() -> float:
    """Operations a second in one large product."""
    weight = numpy_helper.from_array(np.ones((_SIDE, _SIDE), np.int8), "b")
    ends = [
        [helper.make_tensor_value_info(name, kind, (_SIDE, _SIDE))]
        for name, kind in (("a", TensorProto.UINT8), ("c", TensorProto.INT32))
    ]
    graph = helper.make_graph([helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "product", *ends, [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session, times = onnxruntime.InferenceSession(model.SerializeToString(), options), []
    for _ in range(30):
        began = time.perf_counter()
        session.run(None, {"a": np.ones((_SIDE, _SIDE), np.uint8)})
        times.append(time.perf_counter() - began)
    return 2 * _SIDE**3 / min(times)


@cache
def _operations(model: str) -> tuple[int, int]:
    """For one token of the context, and for one of the answer. Attention, which is in float32, is left out."""
    weights = Weights(Detector(model).card)
    layer = 2 * (4 * weights.width**2 + 3 * weights.width * {768: 1152, 1024: 2624}[weights.width])
    return layer * weights.context_depth, layer * weights.depth


def floor(model: str, first: Case, second: Case) -> tuple[float, float]:
    """Seconds for a case with a new context, and for another with the same one."""
    tagger, (per_context, per_answer) = Detector(model, device="cpu").load(), _operations(model)
    new, seen = (tagger.inquiry(each.answer, Context(each.context), each.question or "") for each in (first, second))
    answers = [per_answer * (len(each.question) + len(each.answer)) / int8_rate() for each in (new, seen)]
    return per_context * len(new.document.tokens) / int8_rate() + answers[0], answers[1]
