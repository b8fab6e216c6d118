"""Check the rows of a file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from groundling.concurrency import in_order
from groundling.detector import Detector
from groundling.engine import Task
from groundling.errors import InputError
from groundling.files.reading import Row
from groundling.records import Report


def check_rows(
    detector: Detector, rows: Iterable[Row], task: Task = "check", *, live: bool = False
) -> Iterator[tuple[Row, Report]]:
    """With `live`, a result does not wait for later rows, as a pipe needs."""

    def check(row: Row) -> tuple[Row, Report]:
        report = detector.failed(row.case) if isinstance(row.case, InputError) else detector.run_case(task, row.case)
        if report.error and row.file:
            message = f"{row.file}, line {row.line}: {report.error.message}"
            report = replace(report, error=replace(report.error, message=message, line=row.line))
        return row, report

    detector.load()  # a missing model is the run's fault, not each row's
    return in_order(check, rows, detector.concurrency, live=live)


@dataclass
class Tally:
    """How many rows got each verdict."""

    verdicts: Counter[str] = field(default_factory=Counter)

    @property
    def checked(self) -> int:
        return self.verdicts.total() - self.verdicts["error"]

    @property
    def rate(self) -> float:
        """The share of the checked rows that are hallucinated."""
        return self.verdicts["hallucinated"] / max(self.checked, 1)

    def exit_status(self, max_rate: float, max_errors: int) -> int:
        if self.verdicts["error"] > max_errors or not self.checked:
            return 2
        return int(self.rate > max_rate)

    def __str__(self) -> str:
        counts = self.verdicts
        rest = "".join(f", {counts[name]:,} {name}" for name in ("supported", "plausible", "abstained") if counts[name])
        errors = f"; {counts['error']:,} could not be checked" if counts["error"] else ""
        return f"{counts['hallucinated']:,} of {self.checked:,} hallucinated ({self.rate:.1%}){rest}{errors}."
