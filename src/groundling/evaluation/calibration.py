"""A threshold that holds a chosen false-alarm rate, by split conformal prediction."""

import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from groundling.cards import refuse_used_folder
from groundling.detector import Detector
from groundling.errors import InputError
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.predictions import predict, task_for

_RISK_STEP = 1e-4  # risks are rounded to this


def _rank(count: int, rate: float) -> int:
    """A new faithful case lies above the risk of this rank with a chance of at most `rate`."""
    exact = Fraction(str(rate))
    if (rank := math.ceil((count + 1) * (1 - exact))) > count:
        needed = math.ceil(1 / exact) - 1
        raise InputError(f"A false-alarm rate of {rate} needs at least {needed} faithful cases, and there are {count}.")
    return rank


def conformal_threshold(faithful_risks: Sequence[float], rate: float) -> float:
    rank = _rank(len(faithful_risks), rate)
    threshold = round(sorted(faithful_risks)[rank - 1] + _RISK_STEP, 4)
    if threshold > 1:
        raise InputError(f"No threshold holds a rate of {rate}: too many faithful cases have the highest risk.")
    return threshold


def calibrate(detector: Detector, items: Sequence[Labelled], rate: float, out: Path) -> dict[str, Any]:
    """Write a model that holds `rate`. A tagger's has its own copy of the weights, so an upgrade cannot void that."""
    refuse_used_folder(out)
    _rank(sum(not item.hallucinated for item in items), rate)  # refuse before the work, not after
    checked = [
        (each.risk or 0, item) for item, each in zip(items, predict(detector, items), strict=True) if not each.failed
    ]
    faithful, hallucinated = ([risk for risk, item in checked if item.hallucinated == bad] for bad in (False, True))
    threshold = conformal_threshold(faithful, rate)
    facts = {
        "false_alarms": rate,
        "threshold": threshold,
        "faithful_cases": len(faithful),
        "hallucinated_cases": len(hallucinated),
        "unchecked_cases": len(items) - len(checked),
        "recall": round(sum(risk >= threshold for risk in hallucinated) / len(hallucinated), 4)
        if hallucinated
        else None,
    }
    detector.card.save(out, task_for(detector, items), threshold, detector.card.notes | {"calibration": facts})
    return facts
