"""The reference code, the torch network and the int8 graphs must agree."""

import importlib.util

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from groundling import Detector, ModelError
from groundling.tagger import store, tokens
from groundling.tagger.architecture import REACH, Weights
from groundling.tagger.catalog import SHIPPED, WEIGHTS, find_model
from groundling.tagger.network import Network
from groundling.tagger.reader import Reader, Window, sigmoid
from groundling.tagger.runtime import OnnxRuntime, local_layout
from tests.helpers import ROOT, SHARED, filler, json_lines, needs_shared

DEMO = json_lines((ROOT / "examples/cases.jsonl").read_text())
CASES = [(str(row["context"]), row["question"], row["answer"]) for row in DEMO[:3]]
CASES.append((filler(240) + CASES[0][0], "", filler(170) + CASES[0][2]))  # long enough for blocks on both sides


@pytest.fixture(scope="module", params=SHIPPED)
def model(request):
    return find_model(request.param)


@pytest.fixture(scope="module")
def network(model):
    return Network(Weights(model))


@pytest.fixture(scope="module")
def inputs(detector):
    tagger = detector.load()
    encoded = [[tagger.tokenizer.encode(text).ids for text in texts] for texts in CASES]
    return [(tokens.context_input(ids[0]), *tokens.answer_input(*ids, tagger.reader.fold)[:2]) for ids in encoded]


def test_the_graphs_follow_the_torch_network(model, network, inputs):
    runtime, gaps = OnnxRuntime(store.prepared(model), 2), []
    for context, ids, roles in inputs:
        (ours, our_attention), (theirs, their_attention) = (
            r.read(r.encode(context), ids, roles) for r in (runtime, network)
        )
        gaps.append(np.abs(sigmoid(ours) - sigmoid(theirs))[:, 0])
        assert np.abs(our_attention - their_attention).sum() < 0.15 * their_attention.sum()
    assert np.concatenate(gaps).mean() < 0.01
    assert np.concatenate(gaps).max() < 0.2


@needs_shared
def test_tokens_and_network_follow_the_reference(detector, model, network, inputs):
    spec = importlib.util.spec_from_file_location("reference", SHARED / "tagger/tagger.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    theirs = reference.Tagger.load(load_file(model.base.file(WEIGHTS)), str(model.adapter)).eval()
    tokenizer = detector.load().tokenizer
    fold = reference.fold_table(tokenizer._tokenizer)
    for texts, (our_context, ids, roles) in zip(CASES[1:], inputs[1:], strict=True):
        context, question, answer = (tokenizer.encode(text).ids for text in texts)
        batch, _ = reference.collate([(context, [(question, answer, reference.match_levels(context, answer, fold))])])
        with torch.no_grad():
            expected = theirs(batch).numpy()
        assert network.read(network.encode(our_context), ids, roles)[0] == pytest.approx(expected, abs=0.01)


def test_packed_answers_do_not_see_each_other(network, inputs):
    (first, *one), (second, *two), (_, *three) = inputs[:3]
    with torch.no_grad():
        packed = network([first, second], [[one, two], [three]]).numpy()
    alone = [network.read(network.encode(c), *answer)[0] for c, answer in ((first, one), (first, two), (second, three))]
    assert packed == pytest.approx(np.concatenate(alone), abs=0.01)


@pytest.mark.parametrize("length", [1, 64, 200, 201, 224, 333])
def test_blocks_hold_exactly_the_pairs_within_reach(length):
    layout = local_layout(length, heads=1)
    block, query, key = np.nonzero(layout["local_mask"][:, 0] == 0)
    pairs = set(zip(layout["blocks"][block, query], layout["neighbours"][block, 0, key], strict=True))
    assert pairs == {(a, b) for a in range(length) for b in range(length) if abs(a - b) <= REACH}


def test_a_context_is_encoded_once_and_the_cache_keeps_to_its_bytes(detector):
    runtime, encoded = OnnxRuntime(store.prepared(find_model("fast")), 2), []
    encode, runtime.encode = runtime.encode, lambda ids: (encoded.append(ids[1]), encode(ids))[1]
    reader = Reader(runtime, detector.load().reader.fold, cache_bytes=1 << 20)  # about 20 tokens
    for token, length in [(100, 6), (100, 6), (200, 6), (100, 6), (300, 6), (200, 6), (400, 60)]:
        reader.read(Window(np.full(length, token), np.arange(length)), np.array([5]), np.array([7]))
        assert reader.cache.currsize <= 1 << 20
    assert encoded == [100, 200, 300, 200, 400]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(ModelError, match="no such GPU"):
        Detector(device="cuda").load()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(detector):
    for row in DEMO:
        assert Detector(device="cuda").check_case(row).risk == pytest.approx(detector.check_case(row).risk, abs=0.1)
