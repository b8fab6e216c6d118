"""Check the rows of a file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from groundling.detector import Detector
from groundling.errors import InputError
from groundling.files.reading import Row
from groundling.records import Report


def check_rows(detector: Detector, rows: Iterable[Row]) -> Iterator[tuple[Row, Report]]:
    """Each result comes before the next row is asked for, as a live pipe needs."""
    detector.load()  # a missing model is the run's fault, not each row's
    for row in rows:
        report = detector.failed(row.case) if isinstance(row.case, InputError) else detector.check_case(row.case)
        if report.error and row.file:
            message = f"{row.file}, line {row.line}: {report.error.message}"
            report = replace(report, error=replace(report.error, message=message, line=row.line))
        yield row, report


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
        rest = "".join(f", {counts[name]:,} {name}" for name in ("supported", "abstained") if counts[name])
        errors = f"; {counts['error']:,} could not be checked" if counts["error"] else ""
        return f"{counts['hallucinated']:,} of {self.checked:,} hallucinated ({self.rate:.1%}){rest}{errors}."
