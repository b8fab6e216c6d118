"""How a result is written as a line of JSON or CSV, and read back."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from groundling.detector import Detector
from groundling.engine import Task
from groundling.files.entries import LONGEST_ENTRY
from groundling.files.reading import Row
from groundling.records import Report
from groundling.tagger.catalog import Model

OURS = ("id", "verdict", "passed", "risk", "spans", "model", "threshold", "error")
_JUDGED = ("score", "spread", "weighted_score", "criteria")
_NOT_TEXT = ("risk", "spans", "threshold", "error", *_JUDGED, "usage")
_OVERFLOW = "other_columns"
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FORMULA = re.compile(r"(?![-+]?\d[\d.,]*$)[\t\r]|(?![-+]?\d[\d.,]*$)\s*[=+\-@]")


def _plain(item: Any) -> Any:
    return item.hex() if isinstance(item, bytes) else dict(item) if isinstance(item, Mapping) else str(item)


_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def to_json(value: Any) -> str:
    """Strict JSON on one line: NaN is null, bytes are hexadecimal, and a date or a decimal is text."""
    try:
        text = _STRICT.encode(value)
    except ValueError:  # it holds a NaN or an infinity, which is rare
        text = _STRICT.encode(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))
    # Escape what a terminal or a line splitter would act on, and what UTF-8 cannot hold.
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def context_key(context: Any) -> str:
    """A short name that equal contexts share."""
    return hashlib.blake2b(to_json(context).encode(), digest_size=12).hexdigest()


def our_names(detector: Detector, task: Task) -> tuple[str, ...]:
    """The columns of a run's results. Taggers alone need fewer."""
    only_taggers = all(isinstance(each.card, Model) for each in detector.chain)
    return (*OURS, *(_JUDGED if task == "judge" else ()), *(() if only_taggers else ("usage",)))


def own_name(name: str, names: Container[str], ours: Sequence[str]) -> str:
    """For one of the user's columns, `names`. One that has a name of ours gets `input_` before it."""
    renamed = name
    while renamed in ours or (renamed != name and renamed in names):
        renamed = f"input_{renamed}"
    return renamed


def own_columns(row: Row, ours: Sequence[str]) -> dict[str, Any]:
    kept = ((name, value) for name, value in row.columns.items() if not (name == "id" and value == row.id))
    return {own_name(name, row.columns, ours): value for name, value in kept}


def result(row: Row, report: Report, ours: Sequence[str]) -> dict[str, Any]:
    return {"id": row.id, **own_columns(row, ours), **dict.fromkeys(ours[1:]), **report.to_dict()}


class JsonLines:
    def header(self) -> bytes:
        return b""

    def encode(self, record: Mapping[str, Any]) -> bytes:
        return f"{to_json(record)}\n".encode()

    def records(self, file: BinaryIO) -> Iterator[bytes]:
        """The whole records from here on. A run that was killed may have left half of the last."""
        return (line for line in file if line.endswith(b"\n"))

    def decode(self, raw: bytes) -> Mapping[str, Any]:
        return dict(json.loads(raw))


class Csv:
    """For spreadsheets: with a byte-order mark, and with an apostrophe before text that would run as a formula."""

    def __init__(self, columns: Iterable[str], ours: Sequence[str], delimiter: str, *, complete: bool) -> None:
        """Unless `columns` is `complete`, later ones go together into one more column."""
        self._names = ["id", *columns, *([] if complete else [_OVERFLOW]), *ours[1:]]
        self._ours = ours
        self._delimiter = delimiter

    def _line(self, cells: Iterable[Any]) -> bytes:
        def safe(cell: Any) -> str:
            text = "" if cell is None else to_json(cell) if isinstance(cell, bool | list | Mapping) else str(cell)
            return f"'{text}" if isinstance(cell, str) and _FORMULA.match(text) else text

        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(map(safe, cells))
        return line.getvalue().encode(errors="backslashreplace")

    def header(self) -> bytes:
        return "\ufeff".encode() + self._line(self._names)

    def encode(self, record: Mapping[str, Any]) -> bytes:
        later = {name: value for name, value in record.items() if name not in self._names}
        return self._line(record.get(name, later or None if name == _OVERFLOW else None) for name in self._names)

    def records(self, file: BinaryIO) -> Iterator[bytes]:
        lines, quotes = [], 0
        for line in file:
            lines.append(line)
            quotes += line.count(b'"')
            if quotes % 2 == 0 and line.endswith(b"\n"):
                yield b"".join(lines)
                lines = []

    def decode(self, raw: bytes) -> Mapping[str, Any]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ENTRY))
        [cells] = csv.reader(io.StringIO(raw.decode(), newline=""), delimiter=self._delimiter)
        record = dict(zip(self._names, cells, strict=True))
        return record | {name: json.loads(record[name] or "null") for name in self._ours if name in _NOT_TEXT}
