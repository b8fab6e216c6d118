"""A case with its gold label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from groundling.records import Case


@dataclass(frozen=True)
class Mistake:
    """A part of an answer that is labelled as made up."""

    start: int
    end: int
    contradicted: bool | None = None
    """None where the kind is not known."""
    correction: str | None = None
    """What a faithful answer says there, where that is known."""


@dataclass(frozen=True)
class Labelled:
    id: str
    case: Case
    hallucinated: bool
    mistakes: tuple[Mistake, ...] | None
    """None where only the answer as a whole is labelled."""
    task: str = ""
    split: str = ""
    similarity: float | None = None
    """To a reference answer, where the label is a weak one."""

    @property
    def ranges(self) -> list[tuple[int, int]] | None:
        return None if self.mistakes is None else [(each.start, each.end) for each in self.mistakes]


def context_numbers(items: Sequence[Labelled]) -> NDArray[np.int64]:
    """A number from 0 for each distinct context, or question where there is none. Cases that share one are not
    independent, so they are split and resampled together."""
    numbers: dict[str, int] = {}
    keys = (repr(item.case.context or item.case.question) for item in items)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
