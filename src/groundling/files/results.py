"""The results file: written row by row, so that a killed run loses nothing and can go on."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from groundling.detector import Detector
from groundling.errors import InputError
from groundling.files.formats import Csv, JsonLines, result
from groundling.files.reading import Row
from groundling.records import Case, Report

SUFFIXES = (".jsonl", ".csv", ".tsv", ".parquet")


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Also when they are one file under two names, as through a link or a shell's `<`."""
    seen = list(inputs)
    for path in outputs:
        for other in seen:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise InputError(
                    f"Writing {path} would overwrite {other}, which this run also uses. Choose another name."
                )
        seen.append(path)


class Results:
    def __init__(
        self, path: Path, columns: Iterable[str], ours: Sequence[str], *, complete: bool, inputs: Sequence[Path] = ()
    ) -> None:
        """`columns` are the user's, and `complete` says that no row has others."""
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(f"--out must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}, not {path.name!r}.")
        self._path, self._ours, self._inputs = path, ours, inputs
        # A Parquet file cannot be read until it is closed, so its rows wait in a journal.
        self.journal = path.with_name(f"{path.name}.partial.jsonl") if suffix == ".parquet" else path
        delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix)
        self._format = Csv(columns, ours, delimiter, complete=complete) if delimiter else JsonLines()
        self._kept_bytes = 0

    def paths(self) -> set[Path]:
        """Every file that may be written."""
        return {*self._backups(), *self._backups().values()}

    def _backups(self) -> dict[Path, Path]:
        """Where results that are already there go, rather than being lost."""
        return {path: path.with_suffix(f".previous{path.suffix}") for path in (self._path, self.journal)}

    def finished(self, rows: Iterator[Row], detector: Detector) -> Iterator[tuple[Row, Report]]:
        """The results that an earlier run left, taking their rows off `rows`. Each must be that row's own."""
        if not self.journal.exists():
            return
        with self.journal.open("rb") as file:
            header = self._format.header()
            if (found := file.read(len(header))) != header:
                if header.startswith(found):
                    return
                raise self._mismatch("its columns differ")
            self._kept_bytes = len(header)
            for number, raw in enumerate(self._format.records(file), 1):
                if (row := next(rows, None)) is None:
                    raise self._mismatch("it has more rows than the input")
                try:
                    record = self._format.decode(raw)
                    answer = row.case.answer if isinstance(row.case, Case) else ""
                    report = Report.from_dict({name: record[name] for name in self._ours}, answer)
                except (ValueError, KeyError, TypeError, csv.Error) as error:
                    raise self._mismatch(f"result {number} cannot be read") from error
                if self._format.encode(result(row, report, self._ours)) != raw:
                    raise self._mismatch(f"result {number} is not for line {row.line} of {row.file}")
                if (report.model, report.threshold) not in [(each.model, each.threshold) for each in detector.chain]:
                    raise self._mismatch(f"it was made with model {report.model} at threshold {report.threshold}")
                self._kept_bytes += len(raw)
                yield row, report

    def _mismatch(self, reason: str) -> InputError:
        return InputError(f"Cannot resume from {self.journal}: {reason}. Leave out --resume to start again.")

    @contextmanager
    def writing(self) -> Iterator["Results"]:
        """Opens the file after the results that `finished` gave, or afresh."""
        for path, backup in self._backups().items():
            if path.is_file() and path.stat().st_size and not (self._kept_bytes and path == self.journal):
                path.replace(backup)
                print(f"{path} was already there; it is now {backup}.", file=sys.stderr)
        self.journal.parent.mkdir(parents=True, exist_ok=True)
        with self.journal.open("ab", buffering=0) as self._file:
            self._file.truncate(self._kept_bytes)
            self._append(b"" if self._kept_bytes else self._format.header())
            yield self
        if self.journal != self._path:
            from groundling.files.parquet import write_parquet

            write_parquet(self.journal, self._path, self._ours, self._inputs)
            self.journal.unlink()

    def write(self, row: Row, report: Report) -> None:
        self._append(self._format.encode(result(row, report, self._ours)))

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            kept = "The finished rows are kept: make room, and run the same command with --resume."
            raise OSError(f"Cannot write {self.journal}: {error.strerror}. {kept}") from error
