"""One run over files: read, check, and write every output as the rows finish."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from groundling.detector import Detector
from groundling.engine import Task
from groundling.files.checking import Tally, check_rows
from groundling.files.formats import our_names, own_columns
from groundling.files.html import html_report
from groundling.files.reading import STDIN, Row, is_rereadable, read_rows
from groundling.files.results import Results, refuse_overwriting
from groundling.files.shapes import Layout
from groundling.progress import progress
from groundling.records import Case, Report


@dataclass(frozen=True)
class Job:
    source: Sequence[Path] | Case
    detector: Detector
    layout: Layout
    out: Path | None = None
    html: Path | None = None
    resume: bool = False
    context_files: Sequence[Path] = ()

    @property
    def _files(self) -> Sequence[Path]:
        return () if isinstance(self.source, Case) else self.source

    def _rows(self) -> Iterator[Row]:
        if isinstance(self.source, Case):
            return iter([Row(None, "", 0, self.source, vars(self.source))])
        return read_rows(self.source, self.layout)

    def run(self, show: Callable[[Any, Report], str | None], echo: Callable[[str], None]) -> Tally:
        """`show` gives the text to `echo` for a result, if any."""
        task: Task = "judge" if self.layout.judging else "check"
        self.detector.require(task)
        ours = our_names(self.detector, task)
        # A first pass over files finds their faults before any work, their length and their columns. Pipes get none.
        rereadable = all(map(is_rereadable, self._files))
        columns: dict[str, None] = {}
        rows, total = self._rows(), 0
        for row in self._rows() if rereadable else (first := [next(rows)]):
            total += 1
            columns |= dict.fromkeys(own_columns(row, ours))
        rows = rows if rereadable else chain(first, rows)
        results = self.out and Results(self.out, columns, ours, complete=rereadable, inputs=self._files)
        inputs = [Path("/dev/stdin") if path == STDIN else path for path in (*self._files, *self.context_files)]
        refuse_overwriting([*(results.paths() if results else ()), *filter(None, [self.html])], inputs)
        tally = Tally()
        with ExitStack() as stack:
            title = ", ".join("Standard input" if path == STDIN else path.name for path in self._files) or "One answer"
            page = self.html and stack.enter_context(html_report(self.html, title, task))

            def record(row: Row, report: Report) -> None:
                tally.verdicts[report.verdict] += 1
                if page:
                    page.write(row, report)
                if (text := show(row.id, report)) is not None:
                    with tqdm.external_write_mode() if sys.stdout.isatty() else ExitStack():
                        echo(text)

            for row, report in results.finished(rows, self.detector) if results and self.resume else ():
                record(row, report)
            if results:
                self.detector.load()  # if this fails, earlier results stay where they are
                stack.enter_context(results.writing())
            checked = check_rows(self.detector, rows, task, live=not rereadable)
            for row, report in progress(checked, total if rereadable else None, tally.verdicts.total()):
                if results:
                    results.write(row, report)
                record(row, report)
        return tally
