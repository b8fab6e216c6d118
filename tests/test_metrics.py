import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundling import Case, InputError
from groundling.evaluation import metrics
from groundling.evaluation.calibration import conformal_threshold
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.predictions import Prediction, length_only
from groundling.evaluation.scoring import Scorer

RANGES = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted), max_size=4)


def test_one_answer():
    overlap = metrics.span_overlap([(5, 15)], [(10, 30)])
    assert (overlap.precision, overlap.recall, overlap.f1) == pytest.approx((0.5, 0.25, 1 / 3))
    assert metrics.span_overlap([(0, 6), (4, 10)], [(0, 10)]).f1 == 1


def test_characters_are_summed_over_answers_not_averaged():
    predicted, gold = [[(5, 15)], [], [(0, 5)], []], [[(10, 30)], [], [], [(0, 10)]]
    spans = metrics.span_scores(predicted, gold)
    assert (spans.precision, spans.recall, spans.f1) == pytest.approx((5 / 15, 5 / 30, 2 / 9))
    assert metrics.case_scores(map(bool, predicted), map(bool, gold)).f1 == 0.5
    assert metrics.span_scores([[]], [[]]).f1 == 0


@given(RANGES, RANGES)
def test_span_f1_is_symmetric_and_ignores_repeats(one, two):
    assert metrics.span_overlap(one * 2, two).f1 == metrics.span_overlap(two, one).f1 <= 1


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1))
def test_auroc_is_the_share_of_pairs_in_the_right_order(rows):
    pairs = [(a > b) + (a == b) / 2 for a, bad in rows if bad for b, also_bad in rows if not also_bad]
    assert metrics.auroc(*zip(*rows, strict=True)) == (pytest.approx(np.mean(pairs)) if pairs else None)


def test_measures_of_risk():
    risks, gold = [0.9, 0.5, 0.5, 0.1, 0.7], [True, True, False, False, False]
    assert metrics.auroc(risks, gold) == 0.75
    assert metrics.calibration_error(risks, gold) == pytest.approx((0.1 + 0.1 + 0.7) / 5)
    assert metrics.precision_recall(risks, gold) == [(0.5, 1), (0.5, 0.5), (1, 0.5), (1, 0.4)]


def scored(gold, flags, contexts=None):
    items = [
        Labelled("", Case("a", str(c)), bool(bad), None)
        for bad, c in zip(gold, contexts or range(len(gold)), strict=True)
    ]
    return Scorer(items).score([[Prediction(bool(flag)) for flag in flags]])


def test_figures_that_the_data_cannot_give_are_none():
    figures = scored([1] * 4 + [0] * 6, [1, 1, 1, 0, 0, 0, 0, 0, 1, 1]).to_dict()
    assert (figures["balanced_accuracy"], figures["case_f1"]) == pytest.approx((17 / 24, 2 / 3), abs=1e-4)
    assert figures["span_f1"] is figures["auroc"] is None


def test_copies_of_a_context_do_not_narrow_an_interval():
    gold, flags = np.random.default_rng(0).integers(2, size=(2, 40)).tolist()
    once, copied = scored(gold, flags), scored(gold * 9, flags * 9, [*range(40)] * 9)
    assert once.to_dict()["intervals"] == copied.to_dict()["intervals"]


def test_a_paired_test_sees_a_small_steady_gain_and_none_between_equals():
    gold, flags = np.random.default_rng(0).integers(2, size=(2, 300)).tolist()
    worse, better = scored(gold, flags), scored(gold, gold[:20] + flags[20:])
    assert better.against(worse)["p"]["case_f1"] < 0.01
    assert worse.against(worse)["p"]["case_f1"] == 1


def test_the_length_control_finds_its_direction():
    items = [Labelled("", Case("a" * (50 - n), str(n)), n >= 20, None) for n in range(40)]
    assert Scorer(items).score([length_only(items)]).to_dict()["auroc"] > 0.95


@pytest.mark.parametrize(("count", "rate"), [(19, 0.05), (100, 0.1), (300, 0.01)])
def test_a_conformal_threshold_holds_its_rate_over_repeated_splits(count, rate):
    risks = np.random.default_rng(0).beta(0.5, 3, (3000, count + 100)).round(3)
    alarms = np.mean([(row[count:] >= conformal_threshold(row[:count].tolist(), rate)).mean() for row in risks])
    assert 0.8 * rate < alarms < 1.05 * rate


def test_too_few_cases_for_the_promise():
    with pytest.raises(InputError, match="at least 19"):
        conformal_threshold([0.1] * 18, 0.05)
