"""Run or load several models' predictions on one data set, and score them side by side."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from groundling.detector import Detector
from groundling.errors import InputError
from groundling.evaluation import predictions
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.predictions import Prediction
from groundling.evaluation.scoring import Scorer

_BANDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.45, 1.0)


@dataclass
class Comparison:
    items: Sequence[Labelled]
    splits: int = 0
    seed: int = 0
    runs: dict[str, list[list[Prediction]]] = field(default_factory=dict)
    _curves: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._scorer = Scorer(self.items, self.splits, self.seed)

    def run(self, detector: Detector, repeats: int = 1) -> None:
        self.runs[detector.model] = [predictions.predict(detector, self.items) for _ in range(repeats)]
        if all(each.failed for each in self.runs[detector.model][0]):
            error = detector.run_case(predictions.task_for(detector, self.items), self.items[0].case).error
            raise InputError(f"{detector.model} could check none of the cases. The first: {error and error.message}")

    def add_saved(self, path: Path) -> None:
        self.runs[str(path) if path.stem in self.runs else path.stem] = [predictions.read_saved(path, self.items)]

    def add_escalation(self, first: Detector, second: Detector, band: float) -> None:
        """Both must have been run. Adds the pair as a model, with its accuracy against the share escalated."""

        def combined(width: float) -> tuple[list[list[Prediction]], float]:
            pairs = zip(self.runs[first.model], self.runs[second.model], strict=True)
            runs = [list(predictions.escalated(one, two, first.threshold, width)) for one, two in pairs]
            return [[each for each, _ in run] for run in runs], sum(over for _, over in runs[0]) / len(self.items)

        name = f"{first.model} + {second.model}"
        self.runs[name], self._curves[name] = combined(band)[0], []
        for width in sorted({*_BANDS, band}):
            runs, share = combined(width)
            self._curves[name].append({"band": width, "share": round(share, 4), **self._scorer.score(runs).to_dict()})

    def save(self, name: str, folder: Path, prefix: str) -> Path:
        """The first run's predictions, under a name that is not taken."""
        stem = re.sub(r"[^\w.-]+", "_", f"{prefix}-{Path(name).name}")
        names = (folder / f"{stem}{f'-{count}' if count else ''}.jsonl" for count in range(10**6))
        path = next(path for path in names if not path.exists())
        predictions.save(self.runs[name][0], self.items, path)
        return path

    def summaries(self) -> list[dict[str, Any]]:
        controls = {
            "flag everything": [predictions.flag_everything(self.items)],
            "length only": [predictions.length_only(self.items)],
        }
        found = self._scorer.summaries(self.runs, controls)
        return [each | {"escalation": self._curves.get(each["model"])} for each in found]


def shortfalls(summaries: Sequence[Mapping[str, Any]], floors: Mapping[str, float]) -> list[str]:
    """Why a release gate fails. A case that was not checked fails it, and so does a figure that is not defined."""
    reasons = []
    for each in summaries if floors else ():
        reasons += [f"{each['model']}: {each['errors']} cases could not be checked"] * bool(each["errors"])
        for name, floor in floors.items():
            if each[name] is None or each[name] < floor:
                value = "not defined on this data" if each[name] is None else f"{each[name]}, under {floor}"
                reasons.append(f"{each['model']}: {name} is {value}")
    return reasons
