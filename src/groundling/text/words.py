"""From the risks of an answer's tokens to runs of whole words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from groundling.text.segments import WORD

_PUNCTUATION = regex.compile(r"[\p{P}`|]+")
Ints = NDArray[np.int64]


def overlapping(token_ranges: Ints, ranges: Ints) -> Ints:
    """For each range of the answer, the first token that overlaps it and the one after the last."""
    firsts = np.searchsorted(token_ranges[:, 1], ranges[:, 0], "right")
    return np.stack((firsts, np.searchsorted(token_ranges[:, 0], ranges[:, 1], "left")), 1)


@dataclass(frozen=True)
class Words:
    """The words and signs of an answer. Each has the highest risk among its tokens."""

    answer: str
    token_ranges: Ints
    ranges: Ints
    risks: NDArray[np.float64]
    can_be_wrong: NDArray[np.bool_]
    """False for punctuation, which a span may hold but not begin or end with."""

    @classmethod
    def of(cls, answer: str, token_ranges: Ints, token_risks: NDArray[Any], since: int = 0) -> "Words":
        """Those from the offset `since` on."""
        found = list(WORD.finditer(answer, since))
        ranges = np.array([word.span() for word in found])
        listed = token_risks.tolist()
        risks = [max(listed[first:end], default=0) for first, end in overlapping(token_ranges, ranges).tolist()]
        can_be_wrong = np.array([not _PUNCTUATION.fullmatch(word[0]) for word in found])
        return cls(answer, token_ranges, ranges, np.round(risks, 4), can_be_wrong | ~can_be_wrong.any())

    @property
    def risk(self) -> float:
        """The answer's: that of its most doubtful word."""
        return float(self.risks[self.can_be_wrong].max())

    def listed(self) -> tuple[tuple[int, int, float], ...]:
        """Each word's start, end and risk."""
        return tuple(zip(*self.ranges.T.tolist(), self.risks.tolist(), strict=True))

    def flagged(self, threshold: float, spread: float = 1) -> list[tuple[int, int, float]]:
        """Each span's start, end and risk. It takes in neighbours whose risk is `spread` of the threshold."""
        edges = np.flatnonzero(np.diff(self.risks >= threshold * spread, prepend=False, append=False))
        found = []
        for first, end in edges.reshape(-1, 2):
            words = first + np.flatnonzero(self.can_be_wrong[first:end])
            if (risk := float(self.risks[words].max(initial=0))) >= threshold:
                found.append((int(self.ranges[words[0], 0]), int(self.ranges[words[-1], 1]), risk))
        return found

    def tokens(self, start: int, end: int) -> slice:
        return slice(*overlapping(self.token_ranges, np.array([[start, end]]))[0].tolist())
