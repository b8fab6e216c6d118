import asyncio
import csv
import json
import os
import subprocess

import httpx
import pyarrow.parquet
import pytest

from groundling import Case, Detector, InputError, ReplyError, Report
from groundling.integrations.trl import GroundingReward
from tests.chat_server import in_turn, judgement, marking, refusal, tagged
from tests.helpers import COMMAND, CONTEXT, RIGHT, WRONG, cli, json_lines, serving, write_jsonl

ASKED = "What is the capital of Australia?"
ROWS = [
    {"question": ASKED, "answer": "Sydney.", "score": "mine"},
    {"question": ASKED, "answer": "Canberra.", "score": "too"},
]
MODEL = ("--model", "openai:scripted")


def knows(body):
    return judgement(2 if "Sydney" in tagged(body, "answer") else 9)


def test_only_valid_samples_are_averaged(chat):
    chat.script = in_turn(judgement(2), judgement(3), "malformed", judgement(4), judgement(7))
    report = Detector(chat.model(), preset="paper").judge("Sydney.", ASKED)
    assert (report.verdict, report.score, report.spans) == ("hallucinated", 4, ())
    assert (report.risk, report.spread) == pytest.approx((2 / 3, 2.1602), abs=1e-4)
    assert {name: chat.bodies[0].get(name) for name in ("n", "temperature", "top_p", "response_format")} == {
        "n": 5,
        "temperature": 0.9,
        "top_p": 0.9,
        "response_format": None,
    }
    assert Report.from_dict(json.loads(json.dumps(report.to_dict())), "Sydney.") == report


def test_the_stated_score_counts_and_the_weighted_sum_is_shown(chat):
    parts = [("Factual", 60, 1), ("logical", 20, 8), ("temporal", 20, 4)]
    criteria = [
        {"general": name, "weight": weight, "evidence": "Why.", "score": score} for name, weight, score in parts
    ]
    chat.script = in_turn(json.dumps({"criteria": criteria, "score": 2}))
    report = Detector(chat.model()).judge("Sydney.", ASKED)
    assert (report.score, report.weighted_score, [c.weight for c in report.criteria]) == (2, 3.0, [0.6, 0.2, 0.2])
    assert "1/10 for factual (factual, 60%): Why." in report.explain()


@pytest.mark.parametrize(
    "reply", [*map(judgement, (0, 11, 7.5, True, None)), '{"score": 9}', '{"criteria": [], "score": 9}']
)
def test_with_no_valid_sample_it_is_an_error(chat, reply):
    chat.script = in_turn(reply)
    with pytest.raises(ReplyError):
        Detector(chat.model()).judge("Sydney.", ASKED)


@pytest.mark.parametrize(
    ("scores", "used"), [((9, 10), 2), ((1, 2), 2), ((7, 6, 8), 3), ((5, 6), 5), ((1, 10), 5), (("x", 9), 3)]
)
def test_sampling_stops_once_the_verdict_is_plain(chat, scores, used):
    chat.script = in_turn(*map(judgement, scores))
    assert Detector(chat.model()).judge("Canberra.", ASKED).usage.replies == used


def test_a_long_answer_is_judged_claim_by_claim(chat):
    chat.script, answer = knows, "Australia is a country.\n- Its capital is Sydney.\n- It has six states."
    report = Detector(chat.model()).judge(answer, ASKED)
    assert [(answer[s.start : s.end], s.reason) for s in report.spans] == [("Its capital is Sydney.", "I recall it.")]
    assert (report.score, report.usage.replies) == (2, 6)
    assert any("Sydney" in tagged(body, "earlier") for body in chat.bodies)
    assert Detector(chat.model(), preset="paper").judge(answer, ASKED).spans == ()


def test_it_takes_a_conversation(chat, tmp_path):
    chat.script = knows
    turns = [("user", "Think of Australia."), ("assistant", "Yes."), ("user", "Its capital?"), ("assistant", "Sydney.")]
    messages = [{"role": role, "content": text} for role, text in turns]
    assert not asyncio.run(Detector(chat.model()).ajudge("Sydney.", messages[:3])).passed
    result = cli("judge", write_jsonl(tmp_path / "chat.jsonl", [{"messages": messages}]), *MODEL, "--json")
    assert [row["verdict"] for row in json_lines(result.stdout)] == ["plausible", "hallucinated"]
    asked = {tagged(body, "question") for body in chat.bodies if tagged(body, "answer") == "Sydney."}
    assert asked == {"user: Think of Australia.\nassistant: Yes.\nuser: Its capital?"}


def test_a_batch_goes_on_past_bad_cases(chat):
    chat.script = knows
    cases = [*ROWS, {"answer": "Perth."}, Case("", None, ASKED), 7]
    verdicts = [report.verdict for report in Detector(chat.model()).judge_many(cases)]
    assert verdicts == ["hallucinated", "plausible", "error", "abstained", "error"]


def test_without_a_chat_model_the_error_shows_how_to_name_one(chat):
    with pytest.raises(InputError, match=r"openai:NAME(.|\n)*hf:default"):
        Detector().judge("Sydney.", ASKED)
    result = cli("judge", "--question", ASKED, "--answer", "Sydney.")
    assert (result.exit_code, "--model openai:NAME" in result.stderr) == (2, True)


def test_a_missing_context_never_becomes_a_judgement(chat):
    assert Detector(chat.model()).check_case(ROWS[0]).error.code == "empty_context"


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_results_keep_the_users_columns_and_resume(chat, tmp_path, suffix):
    chat.script, out = knows, tmp_path / f"out.{suffix}"
    command = (
        "judge",
        write_jsonl(tmp_path / "log.jsonl", [*ROWS, {"question": "", "answer": "x"}]),
        *MODEL,
        "--out",
        out,
    )
    assert cli(*command, "--max-errors", 1).exit_code == 1
    readers = {
        "jsonl": lambda: json_lines(out.read_text()),
        "csv": lambda: list(csv.DictReader(out.read_text("utf-8-sig").splitlines())),
        "parquet": lambda: pyarrow.parquet.read_table(out).to_pylist(),
    }
    first, second, _ = readers[suffix]()
    assert (first["input_score"], float(first["score"]), second["verdict"]) == ("mine", 2, "plausible")
    assert "Right city" in str(first["criteria"])
    if suffix != "parquet":
        chat.bodies.clear()
        assert (cli(*command, "--resume", "--max-errors", 1).exit_code, chat.bodies) == (1, [])


def test_a_pipe_gets_each_result_before_its_next_line(chat):
    chat.script = knows
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "judge", "-", *MODEL, "--json"], text=True, env=os.environ, **pipes) as process:
        for row, verdict in zip(ROWS, ("hallucinated", "plausible"), strict=True):
            print(json.dumps(row), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["verdict"] == verdict


def test_the_page_shows_the_criteria(chat, tmp_path, page):
    chat.script = lambda body: knows(body).replace("Right city", "<img src=x onerror=alert(1)>")
    cli("judge", write_jsonl(tmp_path / "log.jsonl", ROWS), *MODEL, "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert "2/10 for <img src=x onerror=alert(1)> (factual, 100%)" in page.locator(".criteria").first.inner_text()
    page.select_option("#filter", "plausible")
    assert page.locator(".answer").all_inner_texts() == ["Canberra."]


def test_the_route(chat):
    chat.script = knows
    with serving("--escalate", "openai:scripted") as (url, _):
        reply = httpx.post(
            f"{url}/v1/judge", json={"id": 7, "question": [{"role": "user", "content": ASKED}], "answer": "Sydney."}
        ).json()
        assert (reply["id"], reply["verdict"], reply["score"], reply["criteria"][0]["weight"]) == (
            7,
            "hallucinated",
            2,
            1,
        )
        assert httpx.post(f"{url}/v1/judge", json={"question": " ", "answer": "Sydney."}).status_code == 422
        chat.script = in_turn(refusal(404, "no such model"))
        assert httpx.post(f"{url}/v1/judge", json=ROWS[0]).status_code == 503


def test_eval_and_calibrate_judge_cases_without_contexts(chat, tmp_path):
    chat.script = knows
    rows = [{**row, "question": f"{ASKED} {n}", "hallucinated": row is ROWS[0]} for n in range(20) for row in ROWS]
    data = write_jsonl(tmp_path / "d.jsonl", rows)
    [summary] = json_lines(cli("eval", data, *MODEL, "--judge", "--json", "--save", tmp_path).stdout)
    assert (summary["auroc"], summary["case_f1"], summary["span_f1"]) == (1, 1, None)
    assert cli("calibrate", data, *MODEL, "--judge", "--out", tmp_path / "m").exit_code == 0
    assert Detector(tmp_path / "m").judge("Canberra.", ASKED).threshold == 0.1112
    with pytest.raises(InputError, match="questions alone"):
        Detector(tmp_path / "m").check(WRONG, CONTEXT)


def test_any_detector_is_a_reward_function(chat, detector):
    wrong, right, silent = GroundingReward(detector)(["When?"] * 3, [WRONG, RIGHT, ""], context=[CONTEXT] * 3)
    assert wrong < silent == 0.5 < right
    chat.script, reward = knows, GroundingReward(Detector(chat.model()))
    batch = [[{"role": "user", "content": ASKED}]], [[{"role": "assistant", "content": "Canberra."}]]
    assert reward(*batch) == [0.8889]
    chat.script = in_turn(refusal(500, "down"))
    assert reward(*batch) == [None]


def test_a_chat_model_labels_cases_for_the_tagger(chat):
    from groundling.evaluation.labelled import Labelled
    from groundling.training.fine_tuning import labelled_by

    chat.script = in_turn(marking("1932"))
    [item] = labelled_by(Detector("openai:scripted"), [Labelled("1", Case(WRONG, CONTEXT), False, ())])
    assert (item.hallucinated, item.ranges) == (True, [(13, 17)])
