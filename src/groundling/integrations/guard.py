"""What the frameworks' guards and metrics share."""

from collections.abc import Sequence
from typing import Any, Literal

from groundling.detector import Detector
from groundling.errors import InputError
from groundling.files import chats
from groundling.records import Case, Report

OnError = Literal["block", "allow"]


class Guard:
    """Checks a reply against the conversation before it, and decides whether to stop it."""

    def __init__(self, detector: Detector, on_error: OnError) -> None:
        if on_error not in ("block", "allow"):
            raise InputError(f"on_error must be 'block' or 'allow', not {on_error!r}.")
        self._detector, self._on_error = detector, on_error

    def check(self, reply: str, messages: Sequence[Any]) -> Report:
        return self._detector.check_case(Case(reply, *chats.sources(messages)))

    def blocks(self, report: Report) -> bool:
        return self._on_error == "block" if report.error else not report.passed


def score(report: Report) -> float:
    """For frameworks in which higher is better."""
    return 0.0 if report.risk is None else round(1 - report.risk, 4)
