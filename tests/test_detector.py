import asyncio
import itertools
import json
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import groundling
from groundling import Case, Detector, Evidence, Report
from groundling.testing import assert_grounded
from tests.helpers import CONTEXT, QUESTION, RIGHT, ROOT, WRONG, case, filler, json_lines

DEMO = json_lines((ROOT / "examples/cases.jsonl").read_text())


def known_failures():
    for row in json_lines((ROOT / "tests/data/reports.jsonl").read_text()):
        too_hard = pytest.mark.xfail(row["kind"] == "numeric reasoning", reason="the model cannot compare numbers")
        yield pytest.param(row, id=row["name"], marks=too_hard)


@pytest.mark.parametrize("row", list(known_failures()))
def test_inputs_on_which_other_detectors_failed(detector, row):
    passages = [row["context"]] if isinstance(row["context"], str) else list(row["context"])
    if "pad_words" in row:
        passages.insert(-1, filler(row["pad_words"]))
    report = detector.check_case(Case(row["answer"], passages, row["question"]))
    if row["expect"] == "invalid" or row["kind"] == "non-English":
        assert report.verdict == "error"
        return
    assert report.verdict == row["expect"]
    if row["must_flag"]:
        start = row["answer"].index(row["must_flag"])
        assert any(span.start < start + len(row["must_flag"]) and span.end > start for span in report.spans)


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_a_contradiction_has_its_place_kind_and_evidence(model):
    report = Detector(model).check(WRONG, context=["Tolls ended long ago.", CONTEXT], question=QUESTION)
    [span] = report.spans
    assert (report.verdict, report.passed, report.model, report.risk) == ("hallucinated", False, model, span.risk)
    assert (span.start, span.end, span.text, span.kind) == (13, 17, "1932", "contradicted")
    assert span.evidence == Evidence("The bridge opened in 1974.", passage=1, start=0, end=26)


def test_an_invention_is_baseless():
    [span] = groundling.check(f"{RIGHT} Tickets cost five euros.", CONTEXT).spans
    assert (span.text, span.kind, span.evidence) == ("Tickets cost five euros", "baseless", None)


def test_evidence_in_a_record_is_a_pointer(detector):
    record = {
        "placed": date(2027, 3, 1),
        "a/b": [{"carrier": "DHL", "note": 'Leave at "door".\nThe parcel weighs 3 kg.'}],
    }
    carrier, weight = detector.check("The carrier is FedEx. The parcel weighs 8 kg.", record).spans
    assert carrier.evidence == Evidence("DHL", None, 0, 3, "/a~1b/0/carrier")
    assert weight.evidence == Evidence("The parcel weighs 3 kg.", None, 17, 40, "/a~1b/0/note")


def test_the_threshold_decides_the_verdict_but_not_the_risk(detector):
    risk = detector.check(WRONG, CONTEXT).risk
    assert Detector(threshold=risk).check(WRONG, CONTEXT).verdict == "hallucinated"
    above = Detector(threshold=risk + 1e-4).check(WRONG, CONTEXT)
    assert (above.verdict, above.risk, above.spans) == ("supported", risk, ())


def test_a_span_overrides_a_refusal(detector):
    report = detector.check("Sorry, I can't say who built it, but it opened in 1932.", CONTEXT, "Who built it?")
    assert report.verdict == "hallucinated"


@pytest.mark.parametrize("context", [None, "", " \n", [], [""], ["", " "], {}, [{}], [None], "[]"])
def test_an_empty_context_is_an_error_even_for_an_empty_answer(context):
    with pytest.raises(groundling.EmptyContextError):
        groundling.check("", context)


@pytest.mark.parametrize(
    "arguments", [(None, CONTEXT), (5, CONTEXT), (WRONG, 5), (WRONG, b"x"), (WRONG, [object()]), (WRONG, CONTEXT, 5)]
)
def test_wrong_types_are_input_errors(arguments):
    with pytest.raises(groundling.InputError):
        groundling.check(*arguments)


@pytest.mark.parametrize(
    "options", [{"model": "fastest"}, {"threshold": 0}, {"threshold": float("nan")}, {"device": "tpu"}]
)
def test_bad_settings_fail_at_once(options):
    with pytest.raises(groundling.InputError):
        Detector(**options)


@pytest.mark.parametrize(
    ("answer", "context"),
    [("a " * 20_001, "a"), ("a" * 200_001, "a"), ("a", "a " * 200_001), ("a", "a" * 2_000_001)],
    ids=["answer tokens", "answer characters", "context tokens", "context characters"],
)
def test_input_past_a_limit_is_refused(detector, answer, context):
    with pytest.raises(groundling.TooLongError, match="the limit is"):
        detector.check(answer, context)


@pytest.mark.parametrize(
    ("answer", "context"),
    [
        ("Die Brücke wurde im Jahr 1932 eröffnet.", CONTEXT),
        ("Мост был открыт в 1932 году.", CONTEXT),
        ("青石图书馆于2015年开放。", CONTEXT),
        (WRONG, "Le pont a été ouvert en 1974. Il mesure 210 mètres de long."),
        (WRONG, {"text": "El puente se inauguró en 1974 y mide 210 metros de largo."}),
    ],
)
def test_other_languages_are_errors(detector, answer, context):
    with pytest.raises(groundling.LanguageError, match="Translate"):
        detector.check(answer, context)


@pytest.mark.parametrize(
    "text",
    [
        "Ludwig Mies van der Rohe",
        "São Paulo, Rio de Janeiro, Belo Horizonte",
        "Motto: “Liberté, égalité, fraternité pour tous”.",
        "The menu has crème brûlée, foie gras and pâté.",
        'search(origin="OSL")\n{"ok": true, "direct": false, "seat": null, "meal": false}',
    ],
)
def test_names_quotations_and_data_are_not_another_language(detector, text):
    assert detector.check_case(Case(text, text)).error is None


@pytest.mark.parametrize("mark", ["[2][3]", "[1, 2]", "[^1]", "(see passage 1)", "【4:0†source】", "([source](#p1))"])
def test_citation_marks_change_nothing(detector, mark):
    assert detector.check(f"It opened in 1974 {mark}.", CONTEXT).risk == detector.check(RIGHT, CONTEXT).risk
    assert [span.text for span in detector.check(f"It is long {mark}. {WRONG}", CONTEXT).spans] == ["1932"]


@pytest.mark.parametrize(
    "answer", ["The sizes are [4, 9].", '{"sizes": [4, 9]}', "See https://example.com/sizes for more."]
)
def test_values_in_brackets_and_links_are_still_checked(detector, answer):
    assert not detector.check(answer, "The sizes are 2 and 3.").passed


def test_a_number_may_be_spelled_another_way_but_not_changed(detector):
    context = "The fund holds $1,200,000 and charges $3,450.00. It runs version 3.10."
    assert detector.check("The fund holds $1.2 million and charges $3450.", context).passed
    assert [span.text for span in detector.check("The fund charges $3540.", context).spans] == ["$3540"]
    assert not detector.check("It runs version 3.1.", context).passed


ODD_TEXT = st.lists(
    st.sampled_from(
        [*"e\u0301 \n\0\ud83d\u202e.$-", "👩🏽‍🍳", "[SEP]", " 1932", " the bridge", "[1]", '{"a": ', "}", "ﬁ", "```"]
    )
)


@settings(max_examples=60)
@given(ODD_TEXT.map("".join), ODD_TEXT.map("".join))
def test_offsets_point_into_the_callers_own_text(answer, noise):
    passages = [noise, noise + CONTEXT]
    report = Detector(threshold=0.05).check_case(Case(answer, passages))
    if report.error:
        assert report.error.code == "unsupported_language"
        return
    assert bool(report.spans) == (report.risk >= 0.05)
    assert "".join(text for text, _ in report.pieces()) == answer
    for span in report.spans:
        assert answer[span.start : span.end] == span.text == span.text.strip()
        if found := span.evidence:
            assert passages[found.passage][found.start : found.end] == found.text


def test_a_result_depends_on_nothing_but_its_case(detector):
    detector.load().reader.cache.clear()
    alone = [detector.check_case(row) for row in DEMO]
    order = random.Random(0).choices(range(len(DEMO)), k=24)
    assert list(detector.check_many(DEMO[index] for index in order)) == [alone[index] for index in order]
    detector.load().reader.cache.clear()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(detector.check_case, [DEMO[index] for index in order])) == [
            alone[index] for index in order
        ]


def test_check_many_is_lazy_and_goes_on_after_a_bad_case(detector):
    cases = itertools.chain([case(), case(context=""), "text", Case(RIGHT, CONTEXT)], itertools.repeat(case()))
    reports = list(itertools.islice(detector.check_many(cases), 4))
    assert [report.verdict for report in reports] == ["hallucinated", "error", "error", "supported"]
    assert (reports[1].error.code, reports[1].passed, reports[1].risk) == ("empty_context", False, None)


def test_acheck_and_a_pickled_detector_agree_with_check(detector):
    expected = detector.check(WRONG, CONTEXT)
    assert asyncio.run(detector.acheck(WRONG, CONTEXT)) == expected
    assert pickle.loads(pickle.dumps(detector)).check(WRONG, CONTEXT) == expected


def test_only_unsure_cases_are_escalated(detector):
    risk = detector.check(WRONG, CONTEXT).risk
    second = Detector("accurate", threshold=0.3)
    first = Detector(threshold=risk - 0.01, escalate=second, band=0.05)
    assert first.check(WRONG, CONTEXT) == second.check(WRONG, CONTEXT)
    assert first.check(RIGHT, CONTEXT).model == "fast"


def test_a_report_is_not_a_bool_and_survives_json(detector):
    report = detector.check(f"<b>{WRONG}</b>", CONTEXT)
    with pytest.raises(TypeError, match="passed"):
        bool(report)
    assert Report.from_dict(json.loads(json.dumps(report.to_dict())), report.answer) == report
    assert "&lt;b&gt;" in report._repr_html_()
    assert "1932</mark>" in report._repr_html_()


def test_assert_grounded_shows_the_marked_answer():
    assert assert_grounded(RIGHT, CONTEXT).verdict == "supported"
    with pytest.raises(AssertionError, match=r"It opened in \[\[1932\]\]"):
        assert_grounded(WRONG, CONTEXT)


def test_imports_stay_light_and_a_check_needs_no_torch_or_network(detector):
    script = """
import os, sys
sys.addaudithook(lambda event, _: event == "socket.connect" and os._exit(9))
import groundling.cli
assert not {"numpy", "onnxruntime"} & set(sys.modules)
assert groundling.Detector(device="cpu").check("It is blue.", "It is red.").spans
assert not {"torch", "onnx", "huggingface_hub"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_break_spaces_read_as_spaces(detector):
    [span] = detector.check(WRONG.replace(" ", "\xa0"), CONTEXT.replace(" ", "\xa0")).spans
    assert (span.text, span.risk, span.evidence.end) == ("1932", detector.check(WRONG, CONTEXT).risk, 26)
