"""Fit a model's `logit_scale` to its predictions: python -m benchmarks.probability MODEL DEV_FILE PREDICTIONS."""

import sys
from pathlib import Path

import numpy as np

from groundling.evaluation.datasets import load
from groundling.evaluation.labelled import context_numbers
from groundling.evaluation.metrics import calibration_error
from groundling.evaluation.predictions import read_saved
from groundling.tagger.catalog import find_model


def fit_scale(logits: np.ndarray, gold: np.ndarray) -> float:
    """The scale with the least log loss. It has no offset, so the verdicts at 0.5 stay as they were trained."""
    signed = np.where(gold, logits, -logits)
    return float(min(np.arange(0.2, 1.5, 0.01), key=lambda scale: np.logaddexp(0, -scale * signed).sum()))


def main(model: str, data: str, predictions: str) -> None:
    items = load(data)
    rows = zip(items, read_saved(Path(predictions), items), context_numbers(items) % 2, strict=True)
    kept = [(each.risk, item.hallucinated, half) for item, each, half in rows if not each.failed]
    risks, gold, half = map(np.array, zip(*kept, strict=True))
    risks = risks.clip(5e-5, 1 - 5e-5)
    logits = np.log(risks / (1 - risks)) / find_model(model).logit_scale
    from_other_half = np.array([fit_scale(logits[half != side], gold[half != side]) for side in (0, 1)])[half]
    before, after = (calibration_error(1 / (1 + np.exp(-logits * scale)), gold) for scale in (1, from_other_half))
    print(f"{model}: {len(kept)} cases, {gold.mean():.0%} hallucinated; logit_scale {fit_scale(logits, gold):.2f}")
    print(f"calibration error {before:.3f} unscaled, {after:.3f} with the scale fitted on the other half's contexts")


if __name__ == "__main__":
    main(*sys.argv[1:])
