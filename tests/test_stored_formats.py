"""What version 1 of each format wrote, spelled out, so that a change which stops it opening fails here."""

import json

import numpy as np
from safetensors.numpy import save_file

from groundling import Detector
from tests.chat_server import completion, in_turn, judgement
from tests.helpers import CONTEXT, WRONG, cli, json_lines, write_jsonl

METHOD = {"preset": "paper", "samples": 2, "temperature": None}


def card(folder, engine, **fields):
    common = {
        "format": 1,
        "engine": engine,
        "model": "openai:scripted",
        "threshold": 0.4,
        "method": METHOD,
        "notes": {},
    }
    (folder / "groundling.json").write_text(json.dumps(common | fields))
    return Detector(folder)


def test_a_reasoners_folder(chat, tmp_path):
    chat.script = in_turn(completion('["1932"]', "[]"))
    report = card(tmp_path, "reasoner", max_tokens=99).check(WRONG, CONTEXT)
    assert (report.verdict, report.risk, chat.bodies[0]["max_tokens"]) == ("hallucinated", 0.5, 99)


def test_a_judges_folder(chat, tmp_path):
    chat.script = in_turn(judgement(6))
    report = card(tmp_path, "judge", max_tokens=None).judge("Sydney.", "Capital?")
    assert (report.verdict, report.usage.replies) == ("hallucinated", 2)


def test_a_baselines_folder(chat, tmp_path):
    chat.script = in_turn(completion("a b c", "a b d"))
    save_file({"line": np.array([3.0, -1.0])}, tmp_path / "fitted.safetensors")
    assert card(tmp_path, "baseline", name="lexical-similarity").judge("a", "Which letters?").risk == 0.5


def test_results_resume_and_are_scored(tmp_path):
    row = {"id": "a", "context": CONTEXT, "answer": WRONG, "hallucinated": True, "score": 3}
    span = {"start": 0, "end": 2, "text": "It", "risk": 0.7, "kind": "baseless", "evidence": None, "reason": None}
    report = {
        "verdict": "hallucinated",
        "passed": False,
        "risk": 0.7,
        "spans": [span],
        "model": "fast",
        "threshold": 0.5,
    }
    log, out = (
        write_jsonl(tmp_path / "log.jsonl", [row]),
        write_jsonl(tmp_path / "out.jsonl", [row | report | {"error": None}]),
    )
    assert json_lines(cli("check", log, "--out", out, "--resume", "--json").stdout)[0]["spans"] == [span]
    saved = write_jsonl(
        tmp_path / "p.jsonl",
        [{"id": "a", "flagged": True, "risk": 0.7, "spans": [[0, 2]], "failed": False, "seconds": 1}],
    )
    scored = cli("eval", log, "--predictions", out, "--predictions", saved, "--json")
    assert [each["case_f1"] for each in json_lines(scored.stdout)] == [1, 1]
