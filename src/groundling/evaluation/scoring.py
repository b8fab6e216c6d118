"""Figures with bootstrap intervals, and paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundling.evaluation.labelled import Labelled, context_numbers
from groundling.evaluation.metrics import FIGURES, Overlap, auroc, calibration_error, span_overlap
from groundling.evaluation.predictions import Prediction

Cases = NDArray[np.int64]  # indices
Runs = Sequence[Sequence[Prediction]]
RESAMPLES = 1000
_TEST_SHARE = 0.25  # of the contexts in a random split, as in the HCPD paper
_SPAN_WORDS = {"1-2 words": (1, 2), "3-10 words": (3, 10), "over 10 words": (11, float("inf"))}


class _Outcomes:
    """One run's predictions beside the labels, as arrays."""

    def __init__(self, items: Sequence[Labelled], predictions: Sequence[Prediction]) -> None:
        self.gold = np.array([item.hallucinated for item in items])
        self.flagged = np.array([each.flagged for each in predictions])
        self.risks = np.array([each.risk for each in predictions], float)
        # Span figures need every case's spans: leaving out those that lack them would leave only faithful ones.
        self.characters = np.full((len(items), 3), np.nan)
        for index, (item, each) in enumerate(zip(items, predictions, strict=True)):
            if item.ranges is not None and each.spans is not None:
                self.characters[index] = astuple(span_overlap(each.spans, item.ranges))

    def figures(self, cases: Cases) -> list[float]:
        """In the order of FIGURES; NaN where one is not defined."""
        gold, flagged, risks = self.gold[cases], self.flagged[cases], self.risks[cases]
        spans = Overlap(*self.characters[cases].sum(0))
        whole = Overlap(int((gold & flagged).sum()), int(flagged.sum()), int(gold.sum()))
        false_alarms = flagged[~gold].mean() if not gold.all() else np.nan
        balanced = (whole.recall + 1 - false_alarms) / 2 if gold.any() else np.nan
        scored = not np.isnan(risks).any()
        area = auroc(risks, gold) if scored else None
        error = calibration_error(risks, gold) if scored and risks.min() >= 0 and risks.max() <= 1 else np.nan
        values = (spans.precision, spans.recall, spans.f1, whole.precision, whole.recall, whole.f1)
        return [*values, false_alarms, balanced, np.nan if area is None else area, error]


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
        outcomes = [_Outcomes(self.items, run) for run in runs]
        trials = [(each, part[wanted[part]]) for each in outcomes for part in self._parts if wanted[part].any()]
        if not trials:
            return Scores(np.full(len(FIGURES), np.nan), np.full((1, len(FIGURES)), np.nan))
        members = [np.unique(self._contexts[cases], return_inverse=True)[1] for _, cases in trials]
        rng, draws = np.random.default_rng(self._seed), []
        for index in np.arange(RESAMPLES) % len(trials):
            (each, cases), count = trials[index], members[index].max() + 1
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            draws.append(each.figures(np.repeat(cases, times[members[index]])))
        return Scores(np.mean([each.figures(cases) for each, cases in trials], axis=0), np.array(draws))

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
