"""The small model is no good at the task, so these check the protocol and the forms, not the verdicts."""

import shutil
import sys
from pathlib import Path

import pytest

from groundling import ChatModel, Detector, ModelError, TooLongError
from groundling.llm.backends import connect, local_chat
from groundling.llm.chat import Request
from groundling.llm.replies import Judgement, parse, schema_of
from tests.helpers import SMALL, case, filler
from tests.real_servers import started, write_gguf

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama.cpp's llama-server on the PATH")
    gguf = write_gguf(tmp_path_factory.mktemp("gguf") / "small.gguf")
    with started("llama-server", "--model", gguf, "--ctx-size", 4096, "--parallel", 2) as url:
        yield ChatModel("small", url)


@pytest.fixture(scope="module")
def transformers_serve():
    with started(Path(sys.executable).with_name("transformers"), "serve", SMALL, "--device", "cpu") as url:
        yield ChatModel(SMALL, url, max_tokens=24)


@pytest.fixture
def in_process():
    return ChatModel(f"hf:{SMALL}")


@pytest.fixture(params=["llama", "transformers_serve", "in_process"])
def model(request):
    return request.getfixturevalue(request.param)


def test_a_reply_has_its_text_its_end_and_its_cost(model):
    [whole], [cut] = (connect(model).complete(Request(FRANCE, tokens)) for tokens in (64, 3))
    assert ("Paris" in whole.text, whole.finished, cut.finished) == (True, True, False)
    assert (cut.usage.prompt_tokens, cut.usage.completion_tokens) == (37, 3)


def test_every_sample_comes_and_they_differ(model):
    story = [{"role": "user", "content": "Invent a name for a ship."}]
    replies = connect(model).complete(Request(story, 12, n=3, temperature=1.2, top_p=0.95, repetition_penalty=1.1))
    assert len(replies) == 3
    assert len({reply.text for reply in replies}) > 1


def test_a_prompt_past_the_window_is_too_long(model):
    with pytest.raises(TooLongError):
        connect(model).complete(Request([{"role": "user", "content": filler(9000)}], 8))


@pytest.mark.parametrize("model", ["llama", "in_process"], indirect=True)
def test_logprobs_and_schemas_where_the_back_end_has_them(model):
    [reply] = connect(model).complete(Request(FRANCE, 4, logprobs=True))
    assert max(reply.openings, key=reply.openings.get) == "The"
    assert reply.logprobs[0] == pytest.approx(reply.openings["The"])
    [reply] = connect(model).complete(Request(FRANCE, 1024, repetition_penalty=1.1, schema=schema_of(Judgement)))
    assert 1 <= parse(Judgement, reply).score <= 10


def test_a_server_without_them_gives_errors_and_never_a_pass(transformers_serve, monkeypatch):
    assert Detector(transformers_serve).check_case(case()).error.code == "unusable_reply"
    monkeypatch.setenv("OPENAI_BASE_URL", transformers_serve.base_url)
    with pytest.raises(ModelError, match="needs logprobs"):
        Detector(f"baseline:ln-entropy@openai:{SMALL}", samples=2).judge("Paris.", "What is the capital of France?")


def test_threads_share_a_batch_and_get_their_own_replies(in_process):
    from groundling.concurrency import in_order

    chat, places = connect(in_process), {"France": "Paris", "the island nation of Japan": "Tokyo", "Italy": "Rome"}
    requests = [Request([{"role": "user", "content": f"What is the capital of {place}?"}], 16) for place in places]
    sizes = []
    with local_chat(in_process, "auto").network.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(len(inputs["input_ids"])), with_kwargs=True
    ):
        replies = list(in_order(chat.complete, requests, 3))
    assert all(city in reply.text for city, [reply] in zip(places.values(), replies, strict=True))
    assert max(sizes) > 1


def test_settings_reach_the_callers_of_a_model_whose_weights_are_shared(in_process):
    own = ChatModel(in_process.name, max_tokens=5, concurrency=2)
    assert (connect(own).model, connect(in_process).model) == (own, in_process)
    assert local_chat(own, "auto") is local_chat(in_process, "auto")


def test_sampling_follows_the_distribution():
    import torch

    from groundling.llm.decoding import _sample

    torch.manual_seed(0)
    logits = torch.tensor([0.05, 0.0, 0.6, 0.35]).log().expand(20_000, -1)
    for top_p, expected in ((1, [0.05, 0, 0.6, 0.35]), (0.9, [0, 0, 0.6 / 0.95, 0.35 / 0.95])):
        assert (_sample(logits, 1, top_p).bincount(minlength=4) / 20_000).tolist() == pytest.approx(expected, abs=0.01)


def test_a_model_that_is_not_there_is_an_error(tmp_path):
    with pytest.raises(ModelError, match="Cannot load"):
        Detector(f"hf:{tmp_path}").load()
