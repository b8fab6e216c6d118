"""Reports for people to read in a terminal."""

import re
from typing import Any

import click

from groundling.records import Report

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "hallucinated": "red",
    "supported": "green",
    "plausible": "green",
    "abstained": "blue",
    "error": "magenta",
    "contradicted": "red",
    "baseless": "yellow",
}


def printable(text: str) -> str:
    """With the characters that would steer a terminal spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def render(row_id: Any, report: Report) -> str:
    """The brackets keep the marks visible where colour is off. Users' lines are indented, so none can pose as ours."""
    name = "" if row_id is None else f"  {' '.join(printable(str(row_id)).split())}"
    heading = click.style(report.verdict, fg=_COLOURS[report.verdict], bold=True)
    if report.error:
        lines = [heading + name, printable(report.error.message)]
    else:
        answer = "".join(
            click.style(f"[[{printable(text)}]]", fg=_COLOURS[span.kind], bold=True) if span else printable(text)
            for text, span in report.pieces()
        )
        notes = (click.style(f"- {printable(' '.join(note.split()))}", dim=True) for note in report.notes())
        lines = [f"{heading}  risk {report.risk:.2f}{name}", answer, *notes]
    return "\n".join(lines).replace("\n", "\n  ") + "\n"
