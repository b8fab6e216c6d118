"""Servers' faults and differences."""

import json
import logging
import threading
import time
import traceback

import pytest

from groundling import ChatModel, Detector, InputError, ModelError, ReplyError, TooLongError, Usage
from tests.chat_server import Raw, completion, in_turn, judgement, marking, refusal, scripted_server, tagged
from tests.helpers import CONTEXT, WRONG, case, cli, filler

KEY = "sk-not-a-real-key-0123456789"


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_overload_is_retried_and_then_is_an_error(chat, status):
    busy = refusal(status, "busy", retry_after_ms=1)
    chat.script = in_turn(busy, busy, marking("1932"))
    assert Detector(chat.model(retries=2)).check(WRONG, CONTEXT).verdict == "hallucinated"
    chat.script = in_turn(busy)
    assert Detector(chat.model(retries=2)).check_case(case()).error.code == "model_unavailable"
    assert len(chat.bodies) == 6


def test_a_hang_ends_at_the_time_out(chat):
    released = threading.Event()
    chat.script = lambda body: released.wait(30) and marking()
    with pytest.raises(ModelError, match=r"within 0\.2 seconds"):
        Detector(chat.model(timeout=0.2)).check(WRONG, CONTEXT)
    released.set()


def test_a_server_that_is_down_is_an_error():
    with scripted_server() as gone:
        pass
    with pytest.raises(ModelError, match="cannot be reached"):
        Detector(gone.model()).check(WRONG, CONTEXT)


@pytest.mark.parametrize("body", ["<html>Sign in</html>", {}, {"choices": []}, {"choices": [{}]}, [1], {"choices": 3}])
def test_something_other_than_a_completion_is_an_error(chat, body):
    chat.script = in_turn(Raw(200, body))
    with pytest.raises(ModelError):
        Detector(chat.model()).check(WRONG, CONTEXT)


@pytest.mark.parametrize("reply", [completion(marking(), finish="length"), completion(None)])
def test_a_cut_off_or_empty_reply_is_retried_once_and_never_clean(chat, reply):
    chat.script = in_turn(reply)
    with pytest.raises(ReplyError):
        Detector(chat.model()).check(WRONG, CONTEXT)
    assert len(chat.bodies) == 2
    assert chat.bodies[0]["messages"] != chat.bodies[1]["messages"]


def test_samples_that_a_server_leaves_out_are_asked_for_again(chat):
    chat.script = in_turn(*map(judgement, (2, 3, 4, 5, 6)))
    report = Detector(chat.model(), samples=5).judge("Sydney.", "Capital?")
    assert [body.get("n") for body in chat.bodies] == [5, 4, 3, 2, None]
    assert (report.score, report.usage) == (4, Usage(500, 50, 5))


def test_fields_that_a_server_refuses_are_left_out_from_then_on(chat):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0.9.",
        "response_format": "response_format is not supported",
        "n": "Invalid 'n': must be 1",
    }
    chat.script = lambda body: next(
        (refusal(400, complaints[name]) for name in complaints if name in body), judgement(9)
    )
    detector = Detector(chat.model())
    assert detector.judge("Canberra.", "Capital?").verdict == "plausible"
    chat.bodies.clear()
    detector.judge("Canberra.", "Capital?")
    assert [body["max_completion_tokens"] for body in chat.bodies] == [1024, 1024]


@pytest.mark.parametrize(
    ("owner", "fields"), [("vllm", ["repetition_penalty"]), ("llamacpp", ["repeat_penalty"]), ("x", [])]
)
def test_the_repetition_penalty_goes_by_each_servers_own_name(chat, owner, fields):
    chat.script, chat.owner = in_turn(judgement(9)), owner
    Detector(chat.model()).judge("Canberra.", "Capital?")
    assert [name for name in chat.bodies[0] if "penalty" in name] == fields


@pytest.mark.parametrize("words", [880, 6000], ids=["a little", "most"])
def test_a_prompt_that_is_silently_cut_is_noticed(chat, words):
    """This server reads only the last 1,024 words, and so would miss the passage that supports the answer."""

    def script(body):
        read = " ".join(message["content"] for message in body["messages"]).replace(".", " .").split()[-1024:]
        return completion(marking() if "bridge" in read else marking("1974"), prompt_tokens=len(read))

    chat.script = script
    assert Detector(chat.model()).check("It opened in 1974.", [CONTEXT, filler(words)]).verdict == "supported"
    with pytest.raises(TooLongError):
        Detector(chat.model()).judge("Yes.", filler(words + 200))


def test_a_reply_that_fills_the_window_means_that_the_input_is_too_long(chat):
    chat.script = in_turn(completion("{", finish="length", prompt_tokens=4000, completion_tokens=96))
    with pytest.raises(TooLongError):
        Detector(chat.model()).check(WRONG, CONTEXT)


def test_a_script_with_vowel_marks_is_not_taken_for_a_cut_prompt(chat):
    chat.script = in_turn(completion(marking(), prompt_tokens=700))
    assert Detector(chat.model()).check("पुल खुला", "यह पुल पिछले साल खुला " * 80).verdict == "supported"
    assert len(chat.bodies) == 1


def test_a_count_that_only_looks_like_a_window_is_not_a_cut(chat):
    chat.script = in_turn(completion(marking(), prompt_tokens=1024), completion("", prompt_tokens=1072))
    assert Detector(chat.model()).check(WRONG, CONTEXT).verdict == "supported"


def test_a_key_reaches_no_log_error_or_result(chat, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    chat.script = in_turn(refusal(401, f"Incorrect API key provided: {KEY}"))
    with pytest.raises(ModelError, match="Incorrect API key") as caught:
        Detector("openai:scripted").check(WRONG, CONTEXT)
    failed = cli("check", "--model", "openai:scripted", "--answer", WRONG, "--context", CONTEXT, "--json")
    chat.script = in_turn(marking({"quote": "1932", "reason": KEY}))
    detector = Detector("openai:scripted")
    seen = [*traceback.format_exception(caught.value), failed.output, caplog.text, repr(detector)]
    assert KEY not in "".join([*seen, json.dumps(detector.check(WRONG, CONTEXT).to_dict())])
    assert (failed.exit_code, set(chat.keys)) == (2, {f"Bearer {KEY}"})


def test_the_usual_key_is_not_sent_to_another_endpoint(chat, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "other")
    chat.script = in_turn(marking())
    for model in (chat.model(), chat.model(api_key_env="OTHER_KEY")):
        Detector(model).check(WRONG, CONTEXT)
    assert chat.keys == ["Bearer none", "Bearer other"]


def test_a_missing_key_is_named_before_any_text_is_sent(chat):
    with pytest.raises(ModelError, match="Set NO_SUCH_KEY"):
        Detector(chat.model(api_key_env="NO_SUCH_KEY")).load()
    assert not chat.bodies


@pytest.mark.parametrize("settings", [{"name": "hf:"}, {"concurrency": 0}, {"timeout": -1}, {"max_tokens": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        ChatModel(**{"name": "x", **settings})


def test_a_batch_is_concurrent_within_its_bound_and_in_order(chat):
    together, under_way, most = threading.Barrier(4, timeout=20), [], []

    def script(body):
        under_way.append(None)
        most.append(len(under_way))
        together.wait()
        time.sleep(0.02 * (-int(tagged(body, "answer")) % 4))
        under_way.pop()
        return marking(tagged(body, "answer"))

    chat.script = script
    reports = Detector(chat.model(concurrency=4)).check_many(case(str(number)) for number in range(12))
    assert [report.spans[0].text for report in reports] == list(map(str, range(12)))
    assert max(most) == 4


def test_a_rerun_from_the_cache_costs_nothing(chat, tmp_path):
    chat.script = in_turn(*map(judgement, (2, 3, 4, 5, 6)))
    first, again = (Detector(chat.model(), samples=3, cache=tmp_path).judge("Sydney.", "Capital?") for _ in range(2))
    assert (first, len(chat.bodies), again.usage) == (again, 3, Usage(0, 0, 3))
    assert Detector(chat.model(), samples=5, cache=tmp_path).judge("Sydney.", "Capital?").score == 4
    assert len(chat.bodies) == 5
