"""Span and case F1 as RAGTruth defines them, and measures of risk. Hallucinated is the positive class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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


def _covered(ranges: Ranges) -> int:
    """How many characters lie in at least one range."""
    count = reach = 0
    for start, end in sorted(ranges):
        count += max(0, end - max(start, reach))
        reach = max(reach, end)
    return count


def span_overlap(predicted: Ranges, gold: Ranges) -> Overlap:
    """The characters of one answer. Ranges are half-open, and may overlap each other."""
    ours, theirs = _covered(predicted), _covered(gold)
    return Overlap(ours + theirs - _covered([*predicted, *gold]) if ours and theirs else 0, ours, theirs)


def span_scores(predicted: Iterable[Ranges], gold: Iterable[Ranges]) -> Overlap:
    """Characters summed over all answers: F1s of single answers or tasks are never averaged."""
    return sum((span_overlap(*pair) for pair in zip(predicted, gold, strict=True)), Overlap())


def case_scores(predicted: Iterable[bool], gold: Iterable[bool]) -> Overlap:
    """Whole answers, each flagged or not."""
    pairs = zip(predicted, gold, strict=True)
    return sum((Overlap(int(ours and theirs), int(ours), int(theirs)) for ours, theirs in pairs), Overlap())


class Risks:
    """Risks beside their labels, ranked once so that a bootstrap can give each case any weight cheaply."""

    def __init__(self, risks: ArrayLike, gold: ArrayLike) -> None:
        levels, ranks = np.unique(np.asarray(risks, float), return_inverse=True)
        self._levels, self._cells = levels, 2 * ranks + np.asarray(gold, bool)

    def counts(self, weights: ArrayLike | None = None) -> "Counts":
        return Counts(self._levels, *np.bincount(self._cells, weights, 2 * len(self._levels)).reshape(-1, 2).T)


@dataclass(frozen=True)
class Counts:
    """How many cases of each class have each distinct risk, from the lowest."""

    levels: NDArray[Any]
    faithful: NDArray[Any]
    hallucinated: NDArray[Any]

    def auroc(self) -> float | None:
        """The chance that a hallucinated case has a higher risk than a faithful one. Ties count half."""
        pairs = self.faithful.sum() * self.hallucinated.sum()
        return (
            float((self.hallucinated * (self.faithful.cumsum() - self.faithful / 2)).sum() / pairs) if pairs else None
        )

    def reliability(self, bins: int = 10) -> list[tuple[float, float, int]]:
        """For each band of risk that has cases: their mean risk, the share that are hallucinated, and how many."""
        bands, cases = np.minimum((self.levels * bins).astype(int), bins - 1), self.faithful + self.hallucinated
        sums = zip(*(np.bincount(bands, each) for each in (self.levels * cases, self.hallucinated, cases)), strict=True)
        return [(float(risk / count), float(bad / count), int(count)) for risk, bad, count in sums if count]

    def calibration_error(self) -> float:
        """The expected gap between a risk and the share of such cases that are hallucinated."""
        bands = self.reliability()
        return _ratio(sum(abs(risk - share) * count for risk, share, count in bands), sum(band[2] for band in bands))


def auroc(risks: ArrayLike, gold: ArrayLike) -> float | None:
    return Risks(risks, gold).counts().auroc()


def calibration_error(risks: ArrayLike, gold: ArrayLike) -> float:
    return Risks(risks, gold).counts().calibration_error()


def precision_recall(risks: ArrayLike, gold: ArrayLike) -> list[tuple[float, float]]:
    """(recall, precision) at each distinct threshold, from the highest."""
    risks, gold = np.asarray(risks), np.asarray(gold, bool)
    order = np.argsort(-risks)
    ends = np.flatnonzero(np.diff(risks[order], append=-np.inf))
    hits = np.cumsum(gold[order])[ends]
    return list(zip((hits / max(gold.sum(), 1)).tolist(), (hits / (ends + 1)).tolist(), strict=True))
