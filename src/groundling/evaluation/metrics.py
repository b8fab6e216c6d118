"""Span and case F1 as RAGTruth defines them, and measures of risk. Hallucinated is the positive class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Ranges = Sequence[tuple[int, int]]
FIGURES = (
    "span_precision",
    "span_recall",
    "span_f1",
    "case_precision",
    "case_recall",
    "case_f1",
    "false_alarms",
    "balanced_accuracy",
    "auroc",
    "calibration_error",
)


def _ratio(part: float, whole: float) -> float:
    """A zero denominator gives 0."""
    return part / whole if whole else 0.0


@dataclass(frozen=True)
class Overlap:
    """How many things were predicted, how many are gold, and how many are both."""

    both: int = 0
    predicted: int = 0
    gold: int = 0

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(self.both + other.both, self.predicted + other.predicted, self.gold + other.gold)

    @property
    def precision(self) -> float:
        return _ratio(self.both, self.predicted)

    @property
    def recall(self) -> float:
        return _ratio(self.both, self.gold)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.both, self.predicted + self.gold)


def covered(ranges: Ranges) -> set[int]:
    return {at for start, end in ranges for at in range(start, end)}


def span_overlap(predicted: Ranges, gold: Ranges) -> Overlap:
    """The characters of one answer. Ranges are half-open, and may overlap each other."""
    ours, theirs = covered(predicted), covered(gold)
    return Overlap(len(ours & theirs), len(ours), len(theirs))


def span_scores(predicted: Iterable[Ranges], gold: Iterable[Ranges]) -> Overlap:
    """Characters summed over all answers: F1s of single answers or tasks are never averaged."""
    return sum((span_overlap(*pair) for pair in zip(predicted, gold, strict=True)), Overlap())


def case_scores(predicted: Iterable[bool], gold: Iterable[bool]) -> Overlap:
    """Whole answers, each flagged or not."""
    pairs = zip(predicted, gold, strict=True)
    return sum((Overlap(int(ours and theirs), int(ours), int(theirs)) for ours, theirs in pairs), Overlap())


def auroc(risks: ArrayLike, gold: ArrayLike) -> float | None:
    """The chance that a hallucinated case has a higher risk than a faithful one. Ties count half."""
    risks, gold = np.asarray(risks), np.asarray(gold, bool)
    if gold.all() or not gold.any():
        return None
    faithful = np.sort(risks[~gold])
    below, up_to = (np.searchsorted(faithful, risks[gold], side) for side in ("left", "right"))
    return float((below + up_to).mean() / 2 / len(faithful))


def reliability(risks: ArrayLike, gold: ArrayLike, bins: int = 10) -> list[tuple[float, float, int]]:
    """For each band of risk that has cases: their mean risk, the share that are hallucinated, and how many."""
    risks = np.asarray(risks, float)
    bands = np.minimum((risks * bins).astype(int), bins - 1)
    sums = zip(*(np.bincount(bands, weights) for weights in (risks, np.asarray(gold, float), None)), strict=True)
    return [(float(risk / count), float(bad / count), int(count)) for risk, bad, count in sums if count]


def calibration_error(risks: ArrayLike, gold: ArrayLike) -> float:
    """The expected gap between a risk and the share of such cases that are hallucinated."""
    bands = reliability(risks, gold)
    return _ratio(sum(abs(risk - share) * count for risk, share, count in bands), sum(band[2] for band in bands))


def precision_recall(risks: ArrayLike, gold: ArrayLike) -> list[tuple[float, float]]:
    """(recall, precision) at each distinct threshold, from the highest."""
    risks, gold = np.asarray(risks), np.asarray(gold, bool)
    order = np.argsort(-risks)
    ends = np.flatnonzero(np.diff(risks[order], append=-np.inf))
    hits = np.cumsum(gold[order])[ends]
    return list(zip((hits / max(gold.sum(), 1)).tolist(), (hits / (ends + 1)).tolist(), strict=True))
