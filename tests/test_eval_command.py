import json

import pytest

from groundling import Detector, InputError
from groundling.evaluation.datasets import load
from tests.helpers import RIGHT, SHARED, case, cli, json_lines, needs_shared, run, write_jsonl

YEAR = [{"start": 13, "end": 17}]
MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def labelled(tmp_path, monkeypatch, detector):
    rows = [case(spans=YEAR), case(RIGHT, hallucinated="no"), case(RIGHT, spans=YEAR, id=MARKUP), case(spans=YEAR)]
    return write_jsonl(tmp_path / "data.jsonl", rows)


def evaluate(data, *flags):
    return cli("eval", data, "--save", data.parent / "saved", *flags)


def test_figures_and_scoring_saved_predictions_again(labelled, tmp_path):
    [fresh] = json_lines(evaluate(labelled, "--json").stdout)
    assert (fresh["model"], fresh["span_f1"], fresh["case_f1"], fresh["span_precision"]) == ("fast", 0.8, 0.8, 1)
    assert fresh["controls"]["flag everything"]["case_recall"] == 1
    cli("check", labelled, "--out", tmp_path / "checked.csv")
    for saved in (tmp_path / "saved/data-fast.jsonl", tmp_path / "checked.csv"):
        [again] = json_lines(evaluate(labelled, "--predictions", saved, "--json").stdout)
        assert (again["intervals"], again["auroc"]) == (fresh["intervals"], fresh["auroc"])


@pytest.mark.parametrize(
    ("floor", "status"), [("0.8", 0), ("0.81", 1), ("span_recall=0.7", 1), ("80", 2), ("f1=0.1", 2)]
)
def test_the_gate(labelled, floor, status):
    assert evaluate(labelled, "--fail-under", floor).exit_code == status


def test_an_unchecked_case_fails_the_gate(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [case(spans=YEAR), case(context="", spans=[])])
    assert "1 cases could not be checked" in evaluate(data, "--fail-under", "0").stderr


def test_escalation_repeats_splits_and_the_page(labelled, tmp_path, page):
    flags = ["--escalate", "accurate", "--repeats", 2, "--splits", 2, "--html", tmp_path / "a.html", "--json"]
    fast, accurate, both = json_lines(evaluate(labelled, *flags).stdout)
    none, *_, everything = both["escalation"]
    assert (none["share"], none["calibration_error"]) == (0, fast["calibration_error"])
    assert (everything["share"], everything["calibration_error"]) == (1, accurate["calibration_error"])
    page.goto((tmp_path / "a.html").as_uri())
    assert page.locator("svg polyline").count() == 6
    assert page.locator(".id").first.text_content() == MARKUP


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (case(), "no label"),
        (case(hallucinated="maybe"), "not true or false"),
        (case(spans=[[13, 99]]), "does not fit"),
        (case(spans=YEAR, hallucinated=False), "labelled as not"),
        (case(spans="1932"), "list of"),
    ],
)
def test_a_doubtful_label_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        load(write_jsonl(tmp_path / "a.jsonl", [row]))


PUBLIC_SHAPES = {
    "HaluEval": ({"knowledge": "C", "right_answer": "A", "hallucinated_answer": "B"}, [(False, []), (True, None)]),
    "HaluEval general": ({"user_query": "Q", "chatgpt_response": "A", "hallucination": "yes"}, [(True, None)]),
    "LLM-AggreFact": ({"dataset": "x", "doc": "C", "claim": "A", "label": 1}, [(False, [])]),
    "PsiloQA": ({"wiki_passage": "C", "llm_answer": "In 1932.", "labels": [[3, 7]]}, [(True, ["1932"])]),
    "ProcessBench": ({"problem": "C", "steps": ["One.", "Two."], "label": 1}, [(True, ["Two."])]),
    "Math-Shepherd": (
        {"input": "C Step 1: 3 - 1 ки\nStep 2: 5 ки", "label": "C Step 1: 3 - 1 +\nStep 2: 5 -"},
        [(True, ["Step 2: 5"])],
    ),
    "zero-source": ({"question": "Q", "answer": "A", "references": ["B"], "hallucinated": True}, [(True, None)]),
}


@pytest.mark.parametrize(("row", "expected"), PUBLIC_SHAPES.values(), ids=PUBLIC_SHAPES)
def test_public_sets_in_their_own_shapes(tmp_path, row, expected):
    def marked(item):
        return None if item.mistakes is None else [item.case.answer[m.start : m.end] for m in item.mistakes]

    assert [(item.hallucinated, marked(item)) for item in load(write_jsonl(tmp_path / "a.jsonl", [row]))] == expected


def test_a_set_from_the_hubs_cache(tmp_path):
    repo = tmp_path / "datasets--owner--name"
    (data := repo / "snapshots" / ("a" * 40) / "data").mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text("a" * 40)
    write_jsonl(data / "train-0.jsonl", [case(spans=[])] * 2)
    write_jsonl(data / "test-0.jsonl", [case(spans=YEAR)])
    result = run(
        "eval",
        "hub:owner/name",
        "--json",
        "--save",
        tmp_path,
        env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"},
    )
    assert (json.loads(result.stdout)["cases"], json.loads(result.stdout)["span_f1"]) == (1, 1)


@needs_shared
def test_a_peers_saved_predictions_give_its_published_figure():
    folder = SHARED / "data/ragtruth"
    result = cli("eval", folder, "--predictions", folder / "peer_predictions/lettucedetect_large.jsonl", "--json")
    [figures] = json_lines(result.stdout)
    assert (figures["cases"], round(figures["case_f1"], 3), round(figures["by_task"]["QA"]["case_f1"], 3)) == (
        2700,
        0.792,
        0.687,
    )


def test_calibrate_writes_a_model_that_holds_the_rate(tmp_path):
    faithful = [case(f"It is over {metres} metres long.") for metres in range(100, 200, 5)]
    data = write_jsonl(tmp_path / "a.jsonl", [*faithful, case(hallucinated=True)])
    flags = ["--false-alarms", 0.1, "--out", tmp_path / "mine"]
    assert "no label" in cli("calibrate", data, *flags).stderr
    assert "at least 99" in cli("calibrate", data, "--all-faithful", *flags, "--false-alarms", 0.01).stderr
    assert "Recall at it is 100%" in cli("calibrate", data, "--all-faithful", *flags).stdout
    assert sum(not report.passed for report in Detector(tmp_path / "mine").check_many(faithful)) == 1
    assert "already there" in cli("calibrate", data, "--all-faithful", *flags).stderr
