"""What the detector asks of a model and its engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from groundling.records import Criterion, Span, Usage
from groundling.text.context import Context

LONGEST_ANSWER = 200_000  # characters, for any engine
DEFAULT_THRESHOLD = 0.5

Task = Literal["check", "judge"]
"""Reading an answer against a context, or from its question alone."""


@dataclass(frozen=True)
class Finding:
    """What an engine made of one answer."""

    risk: float
    spans: tuple[Span, ...]
    """None unless `risk` reaches the threshold. Against a context there is then at least one."""
    makes_no_claim: bool = False
    word_risks: tuple[tuple[int, int, float], ...] = ()
    score: float | None = None
    spread: float | None = None
    criteria: tuple[Criterion, ...] = ()
    usage: Usage | None = None


NO_CLAIM = Finding(0.0, (), makes_no_claim=True)


class Engine:
    """It has the methods that its card's `tasks` name. They raise only `GroundlingError`s, and are thread-safe."""

    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        """A stream gives `since`: the text before that offset is only a lead-in, and a quick reading is wanted."""
        raise NotImplementedError

    def judge(self, answer: str, question: str, threshold: float) -> Finding:
        raise NotImplementedError


class Card(Protocol):
    """A model as data. Nothing heavy happens until `load`."""

    @property
    def threshold(self) -> float: ...
    @property
    def notes(self) -> dict[str, Any]: ...
    @property
    def tasks(self) -> tuple[Task, ...]: ...
    @property
    def concurrency(self) -> int:
        """How many cases are worth having under way at once."""

    def load(self, device: str) -> Engine: ...
    def save(self, folder: Path, task: Task, threshold: float, notes: dict[str, Any]) -> None:
        """Write a folder that works as a model on its own."""
