"""Figures with bootstrap intervals, and paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundling.evaluation.labelled import Labelled, context_numbers
from groundling.evaluation.metrics import FIGURES, Overlap, Risks, span_overlap
from groundling.evaluation.predictions import Prediction

Cases = NDArray[np.int64]  # indices
Runs = Sequence[Sequence[Prediction]]
RESAMPLES = 1000
_TEST_SHARE = 0.25  # of the contexts in a random split, as in the HCPD paper
_SPAN_WORDS = {"1-2 words": (1, 2), "3-10 words": (3, 10), "over 10 words": (11, float("inf"))}


class _Outcomes:
    """One run's predictions on some cases beside their labels, as arrays."""

    def __init__(self, items: Sequence[Labelled], predictions: Sequence[Prediction], contexts: Cases) -> None:
        gold, risks = np.array([item.hallucinated for item in items]), np.array([p.risk for p in predictions], float)
        flagged = np.array([each.flagged for each in predictions])
        self._members = np.unique(contexts, return_inverse=True)[1]
        self.contexts = int(self._members.max()) + 1
        columns = (*np.array(list(map(_characters, items, predictions))).T, gold & flagged, flagged, gold, ~gold)
        self._sums = np.array([np.bincount(self._members, column) for column in columns])
        self._risks = None if np.isnan(risks).any() else Risks(risks, gold)
        self._are_chances = risks.min() >= 0 and risks.max() <= 1

    def figures(self, times: Cases) -> list[float]:
        """With each context counted so many times. In the order of FIGURES; NaN where one is not defined."""
        *characters, found, flagged, wrong, faithful = (self._sums @ times).tolist()
        spans, whole = Overlap(*characters), Overlap(found, flagged, wrong)
        false_alarms = (flagged - found) / faithful if faithful else np.nan
        balanced = (whole.recall + 1 - false_alarms) / 2 if wrong else np.nan
        counts = self._risks.counts(times[self._members]) if self._risks else None
        area = counts.auroc() if counts else None
        error = counts.calibration_error() if counts and self._are_chances else np.nan
        values = (spans.precision, spans.recall, spans.f1, whole.precision, whole.recall, whole.f1)
        return [*values, false_alarms, balanced, np.nan if area is None else area, error]


def _characters(item: Labelled, prediction: Prediction) -> tuple[float, float, float]:
    """Span figures need every case's spans: leaving out those that lack them would leave only faithful ones."""
    if (gold := item.ranges) is None or prediction.spans is None:
        return np.nan, np.nan, np.nan
    overlap = span_overlap(prediction.spans, gold)
    return overlap.both, overlap.predicted, overlap.gold


@dataclass(frozen=True)
class Scores:
    values: NDArray[np.float64]
    """In the order of FIGURES."""
    draws: NDArray[np.float64]
    """(RESAMPLES, figures). Every model of a `Scorer` gets the same resamples, so these pair up."""

    def to_dict(self) -> dict[str, Any]:
        """Fractions, and 95% intervals."""
        intervals = {}
        for name, value, draws in zip(FIGURES, self.values, self.draws.T, strict=True):
            if not (np.isnan(value) or np.isnan(draws).all()):
                intervals[name] = np.nanpercentile(draws, (2.5, 97.5)).round(4).tolist()
        values = {
            name: None if np.isnan(v) else round(float(v), 4) for name, v in zip(FIGURES, self.values, strict=True)
        }
        return {**values, "intervals": intervals}

    def against(self, other: "Scores") -> dict[str, Any]:
        """Ours minus the other's, with two-sided p-values from the paired resamples."""
        gap = Scores(self.values - other.values, self.draws - other.draws)
        result, tails = gap.to_dict(), np.minimum((gap.draws <= 0).sum(0), (gap.draws >= 0).sum(0))
        p_values = np.minimum(1, 2 * (tails + 1) / ((~np.isnan(gap.draws)).sum(0) + 1)).round(4).tolist()
        return result | {
            "p": {name: p for name, p in zip(FIGURES, p_values, strict=True) if name in result["intervals"]}
        }


class Scorer:
    def __init__(self, items: Sequence[Labelled], splits: int = 0, seed: int = 0) -> None:
        """With `splits`, figures are averaged over that many random test parts."""
        self.items, self._seed = items, seed
        self._contexts = context_numbers(items)
        count, rng = self._contexts.max() + 1, np.random.default_rng(seed)
        chosen = (rng.permutation(count)[: max(1, round(count * _TEST_SHARE))] for _ in range(splits))
        self._parts = [np.flatnonzero(np.isin(self._contexts, each)) for each in chosen] or [np.arange(len(items))]

    def score(self, runs: Runs, task: str | None = None) -> Scores:
        """Averaged over runs. A resample takes whole contexts, from each run and part in turn."""
        wanted = np.array([task in (None, item.task) for item in self.items])
        parts = [part[wanted[part]] for part in self._parts if wanted[part].any()]
        trials = [
            _Outcomes([self.items[i] for i in cases], [run[i] for i in cases], self._contexts[cases])
            for run in runs
            for cases in parts
        ]
        if not trials:
            return Scores(np.full(len(FIGURES), np.nan), np.full((1, len(FIGURES)), np.nan))
        rng = np.random.default_rng(self._seed)
        draws = [
            each.figures(np.bincount(rng.integers(each.contexts, size=each.contexts), minlength=each.contexts))
            for each in islice(cycle(trials), RESAMPLES)
        ]
        return Scores(np.mean([each.figures(np.ones(each.contexts, int)) for each in trials], axis=0), np.array(draws))

    def summaries(self, models: Mapping[str, Runs], controls: Mapping[str, Runs]) -> list[dict[str, Any]]:
        """One JSON-ready object for each model."""
        scores = {name: self.score(runs) for name, runs in models.items()}
        beside = {name: self.score(runs).to_dict() for name, runs in controls.items()}
        tasks, summaries = sorted({item.task for item in self.items}), []
        for name, runs in models.items():
            by_task = {task: self.score(runs, task).to_dict() for task in tasks} if len(tasks) > 1 else {}
            balanced = [each["balanced_accuracy"] for each in by_task.values()]
            seconds = [each.seconds for run in runs for each in run if each.seconds is not None]
            summaries.append(
                {
                    "model": name,
                    "cases": len(self.items),
                    "errors": max(sum(each.failed for each in run) for run in runs),
                    **scores[name].to_dict(),
                    "mean_task_balanced_accuracy": float(np.mean(balanced))
                    if balanced and None not in balanced
                    else None,
                    "seconds_per_case": round(float(np.mean(seconds)), 4) if seconds else None,
                    "by_task": by_task,
                    "span_recall_by_length": self._recall_by_length(runs),
                    "controls": beside,
                    "against": {other: scores[name].against(scores[other]) for other in models if other != name},
                }
            )
        return summaries

    def _recall_by_length(self, runs: Runs) -> dict[str, float]:
        totals = dict.fromkeys(_SPAN_WORDS, Overlap())
        for item, each in (pair for run in runs for pair in zip(self.items, run, strict=True)):
            for mistake in item.mistakes or () if each.spans is not None else ():
                words = len(item.case.answer[mistake.start : mistake.end].split())
                for name, (least, most) in _SPAN_WORDS.items():
                    if least <= words <= most:
                        totals[name] += span_overlap(each.spans or (), [(mistake.start, mistake.end)])
        return {name: round(total.recall, 4) for name, total in totals.items() if total.gold}
