"""What the detector asks of an engine."""

from dataclasses import dataclass
from typing import Protocol

from groundling.records import Span
from groundling.text.context import Context

LONGEST_ANSWER = 200_000  # characters, for any engine


@dataclass(frozen=True)
class Finding:
    """What an engine made of one answer."""

    risk: float
    spans: tuple[Span, ...]
    """At least one when `risk` reaches the threshold, else none."""
    makes_no_claim: bool
    word_risks: tuple[tuple[int, int, float], ...] = ()


class Engine(Protocol):
    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        """Read an answer against its context, or raise a `GroundlingError`. Safe to call from many threads.

        A stream gives `since`: the text before that offset is only a lead-in, and the cost must not grow with the
        context's length, even if that means a false alarm.
        """
