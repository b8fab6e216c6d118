"""What a model or a control said of each case, in a form that can be saved and scored again."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundling.detector import Detector, is_unsure
from groundling.engine import Task
from groundling.errors import InputError
from groundling.evaluation.labelled import Labelled, context_numbers
from groundling.evaluation.metrics import Ranges, auroc
from groundling.files.formats import to_json
from groundling.files.reading import read_entries
from groundling.files.shapes import Layout, literal
from groundling.progress import progress

FAILED_RISK = 0.5


@dataclass(frozen=True)
class Prediction:
    flagged: bool
    risk: float | None = None
    """None from a model that gives no score."""
    spans: Ranges | None = None
    """None from a model that gives no spans."""
    failed: bool = False
    seconds: float | None = None


def task_for(detector: Detector, items: Sequence[Labelled]) -> Task:
    """Cases are judged if the model does nothing else, or if it can and none of them has a context."""
    has_contexts = any(item.case.context for item in items)
    return "check" if detector.can("check") and (has_contexts or not detector.can("judge")) else "judge"


def predict(detector: Detector, items: Sequence[Labelled]) -> list[Prediction]:
    """A case that fails counts as not flagged."""
    detector.load()
    task = task_for(detector, items)
    predictions, last = [], time.perf_counter()
    for report in progress(detector.run_many(task, (item.case for item in items)), len(items), label=detector.model):
        seconds, last = time.perf_counter() - last, time.perf_counter()
        spans, risk = [(span.start, span.end) for span in report.spans], FAILED_RISK if report.error else report.risk
        flagged = report.verdict == "hallucinated"
        placed = spans if spans or not flagged else None
        predictions.append(Prediction(flagged, risk, placed, bool(report.error), round(seconds, 5)))
    return predictions


def save(predictions: Sequence[Prediction], items: Sequence[Labelled], path: Path) -> None:
    """Ids, offsets and scores, and none of the cases' text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ({"id": item.id, **asdict(each)} for item, each in zip(items, predictions, strict=True))
    path.write_text("".join(f"{to_json(row)}\n" for row in rows), encoding="utf-8")


def read_saved(path: Path, items: Sequence[Labelled]) -> list[Prediction]:
    """From `save`, from `check --out`, or from another detector as `id`, `pred`, and `score` or `pred_spans`."""
    by_id: dict[str, list[Prediction]] = {}
    for entry in read_entries(path, Layout(answer_column="id")):
        try:
            by_id.setdefault(str(entry.columns["id"]), []).append(_parsed(entry.columns))
        except (KeyError, TypeError, ValueError) as error:
            cause = entry.problem or "It needs `id` and one of `flagged`, `verdict` or `pred`."
            raise InputError(f"{path}, line {entry.line}: {cause}") from error
    try:
        return [by_id[item.id].pop(0) for item in items]
    except (KeyError, IndexError) as error:
        missing = next((item.id for item in items if item.id not in by_id), "one that repeats")
        raise InputError(f"{path} has no prediction for the id {missing}.") from error


def _parsed(row: Mapping[str, Any]) -> Prediction:
    flagged = row["verdict"] == "hallucinated" if "verdict" in row else bool(int(row.get("flagged", row.get("pred"))))
    failed = row.get("verdict") == "error" or row.get("failed") is True
    risk = FAILED_RISK if failed else row.get("risk", row.get("score"))
    spans = row.get("spans", row.get("pred_spans"))
    if spans is not None:
        spans = literal(spans) if isinstance(spans, str) else spans
        spans = [(span["start"], span["end"]) if isinstance(span, Mapping) else (span[0], span[1]) for span in spans]
    return Prediction(flagged, None if risk is None else float(risk), spans, failed, row.get("seconds"))


def _whole(item: Labelled, flagged: bool, risk: float) -> Prediction:
    return Prediction(flagged, risk, [(0, len(item.case.answer))] * flagged)


def flag_everything(items: Sequence[Labelled]) -> list[Prediction]:
    return [_whole(item, True, 1.0) for item in items]


def length_only(items: Sequence[Labelled]) -> list[Prediction]:
    """An answer's length as its risk. The direction and the cut come from the other half of the contexts."""
    lengths = np.array([len(item.case.answer) for item in items])
    gold, halves = np.array([item.hallucinated for item in items]), context_numbers(items) % 2
    risks, flags = np.full(len(items), 0.5), np.zeros(len(items), bool)
    for half in (halves == 0, halves == 1):
        if (area := auroc(lengths[~half], gold[~half])) is not None:
            scores = lengths if area >= 0.5 else -lengths
            risks[half] = np.searchsorted(np.sort(scores[~half]), scores[half]) / (~half).sum()
            flags[half] = risks[half] >= 1 - gold[~half].mean()
    return list(map(_whole, items, flags.tolist(), risks.tolist()))


def escalated(
    first: Sequence[Prediction], second: Sequence[Prediction], threshold: float, band: float
) -> Iterator[tuple[Prediction, bool]]:
    """What `Detector(escalate=…)` would say, from both models' predictions, and whether it would hand over."""
    for one, two in zip(first, second, strict=True):
        handed_over = one.failed or is_unsure(one.risk or 0, threshold, band)
        seconds = (one.seconds or 0) + (two.seconds or 0) * handed_over
        yield replace(two if handed_over else one, seconds=seconds), handed_over
