"""Fit a baseline to labelled cases."""

from collections.abc import Sequence
from dataclasses import replace

from groundling.baselines.catalog import BaselineCard
from groundling.detector import Detector
from groundling.errors import InputError
from groundling.evaluation.labelled import Labelled, context_numbers
from groundling.text.context import Context


def is_fittable(detector: Detector) -> bool:
    return isinstance(detector.card, BaselineCard) and detector.card.name != "lettucedetect"


def refuse_overlap(known: Sequence[Labelled], tested: Sequence[Labelled]) -> None:
    numbers = context_numbers([*known, *tested])
    if shared := set(numbers[: len(known)]) & set(numbers[len(known) :]):
        raise InputError(
            f"{len(shared)} questions or contexts are in both --fit and DATA, which would flatter the figures."
        )


def fit_baseline(detector: Detector, items: Sequence[Labelled], seed: int = 0) -> None:
    """The detector, which must not have been used yet, then holds what was learnt."""
    card = detector.card
    if not (isinstance(card, BaselineCard) and is_fittable(detector)):
        raise InputError(f"{detector.model} is not a baseline that can be fitted. Name one, such as baseline:saplma.")
    if "judge" in card.tasks and (blank := next((item for item in items if not item.case.question), None)):
        raise InputError(f"The case {blank.id} has no question.")
    contexts = [Context(item.case.context).text if "check" in card.tasks else "" for item in items]
    baseline = card.baseline(detector.device)
    from groundling.baselines.base import Example  # only now that its extra is known to be there

    examples = [
        Example(item.case.question or "", item.case.answer, item.hallucinated, context, item.ranges)
        for item, context in zip(items, contexts, strict=True)
    ]
    detector.card = replace(card, fitted=baseline.fit(examples, seed), notes={"training": {"cases": len(items)}})
