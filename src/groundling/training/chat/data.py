"""The cases of a run, checked before any model loads, and split by context or question."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundling.errors import InputError
from groundling.evaluation.datasets import load_for_training
from groundling.evaluation.labelled import Labelled, context_numbers
from groundling.files.shapes import Layout
from groundling.text.context import Context
from groundling.training.chat.rewards import FAITHFUL_ABOVE
from groundling.training.corpus import Corpus
from groundling.training.examples import settled

WRITTEN_PREFIX = "written:"
_MOST_VALIDATION = 0.2
_FEWEST_GROUPS = 5


def load_cases(source: str, split: str | None, layout: Layout, seed: int) -> list[Labelled]:
    if source.startswith(WRITTEN_PREFIX):
        name = source.replace(":", "_")
        items = settled(Corpus().groups(name, "train"), name, seed)
    else:
        items = load_for_training(source, split, layout)
    for item in items:
        try:
            if layout.judging and not item.case.question:
                raise InputError("It has no question.")
            if not layout.judging and Context(item.case.context) and item.mistakes is None:
                raise InputError("It is hallucinated but has no spans, and the reward is span F1.")
        except InputError as error:
            raise InputError(f"The case {item.id} cannot be trained on. {error}") from error
    if any(item.similarity is not None and (item.similarity <= FAITHFUL_ABOVE) != item.hallucinated for item in items):
        items = [replace(item, similarity=None) for item in items]  # the column means something else
    return [item for item in items if item.case.answer.strip()]


@dataclass(frozen=True)
class Parts:
    validation: list[Labelled]
    cold_start: list[Labelled]
    rest: list[Labelled]

    @classmethod
    def of(cls, items: Sequence[Labelled], validation: int, cold_start_share: float, seed: int) -> "Parts":
        numbers = context_numbers(items).astype(int)
        if len(sizes := np.bincount(numbers)) < _FEWEST_GROUPS:
            raise InputError(
                f"Training needs {_FEWEST_GROUPS} or more contexts or questions, and there are {len(sizes)}."
            )
        order = random.Random(seed).sample(range(len(sizes)), len(sizes))
        held = 1 + int(np.searchsorted(sizes[order].cumsum(), min(validation, _MOST_VALIDATION * len(items))))
        edges = (held, held + round((len(order) - held) * cold_start_share))
        sides = np.searchsorted(edges, np.argsort(order)[numbers], "right")
        return cls(*([item for item, side in zip(items, sides, strict=True) if side == part] for part in range(3)))
