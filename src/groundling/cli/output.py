"""Where the results of `check` and `judge` go."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from groundling.cli.terminal import render
from groundling.detector import Detector
from groundling.records import Case, Report

if TYPE_CHECKING:
    from groundling.files.checking import Tally
    from groundling.files.shapes import Layout


@dataclass(frozen=True)
class Output:
    as_json: bool
    out: Path | None
    resume: bool
    html: Path | None
    max_rate: float
    max_errors: int

    def run(
        self, source: Sequence[Path] | Case, detector: Detector, layout: "Layout", context_files: Sequence[Path] = ()
    ) -> NoReturn:
        from groundling.files.formats import to_json
        from groundling.files.job import Job

        def show(row_id: Any, report: Report) -> str | None:
            if self.as_json:
                return to_json({"id": row_id, **report.to_dict()})
            return render(row_id, report) if report.error or not (self.out or self.html) else None

        job = Job(source, detector, layout, self.out, self.html, self.resume, context_files)
        self.end(job.run(show, click.echo), summary=not isinstance(source, Case))

    def end(self, tally: "Tally", *, summary: bool = True) -> NoReturn:
        if summary:
            click.echo(tally, err=True)
        sys.exit(tally.exit_status(self.max_rate, self.max_errors))
