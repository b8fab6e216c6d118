"""Read cases from files of any format and shape, one row at a time."""

import codecs
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from groundling.errors import InputError
from groundling.files.entries import Entry, has_undecoded_bytes
from groundling.files.json_entries import json_entries
from groundling.files.shapes import ColumnError, Layout, as_passages
from groundling.files.table_entries import csv_entries, parquet_entries, xlsx_entries
from groundling.records import Case

STDIN = Path("-")
RAGTRUTH_SOURCES = "source_info.jsonl"
_HEAD_BYTES = 1 << 18
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LONGEST_CONTEXT_FILE = 16 << 20


@dataclass(frozen=True)
class Row:
    """One case of a file, or the reason why a row gives none."""

    id: Any
    file: str
    line: int
    case: Case | InputError
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The user's own, untouched."""


def _encoding(head: bytes, given: str | None) -> str:
    if given:
        try:
            return codecs.lookup(given).name
        except LookupError as error:
            raise InputError(f"There is no encoding named {given!r}.") from error
    import chardet

    found = chardet.detect(head, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)  # plain text so far says nothing of what follows


@contextmanager
def _opened(path: Path) -> Iterator["io.BufferedReader[io.FileIO]"]:
    """Errors in the block come out as an `InputError` that names the file."""
    try:
        source = sys.stdin.fileno() if path == STDIN else path
        with io.BufferedReader(io.FileIO(source, closefd=path != STDIN), _HEAD_BYTES) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (InputError, UnicodeError) as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{_name(path)}: {error}") from error


def _name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_entries(path: Path, layout: Layout) -> Iterator[Entry]:
    """The format is told from the first bytes, since names lie and pipes have none."""
    with _opened(path) as file, ExitStack() as stack:
        head = file.peek(_HEAD_BYTES)
        if head.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise InputError("It is an old or encrypted Excel file, or gzip. Save it as xlsx or CSV, or unpack it.")
        if head.startswith((b"PAR1", b"PK\x03\x04")):
            if not is_rereadable(path):  # both keep their index at the end
                path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "piped"
                with path.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            is_parquet = head.startswith(b"PAR1")
            yield from (
                parquet_entries(path)
                if is_parquet
                else xlsx_entries(stack.enter_context(path.open("rb")), layout.is_header)
            )
            return
        encoding = _encoding(head, layout.encoding)
        opening = head.decode(encoding, "replace").lstrip("\ufeff")
        looks_like_json = opening.lstrip()[:1] in ("{", "[") and path.suffix.lower() not in (".csv", ".tsv")
        is_json = looks_like_json or path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        text = io.TextIOWrapper(file, encoding, "surrogateescape", newline=None if is_json else "")
        yield from (json_entries if is_json else csv_entries)(text, opening, layout.is_header)


def is_rereadable(path: Path) -> bool:
    return path != STDIN and path.is_file()


def entry_rows(entry: Entry, layout: Layout, file: str, default_id: Any) -> list[Row]:
    """The cases in one entry. A bad entry gives one row that says why."""
    row_id = default_id
    try:
        if entry.problem:
            raise InputError(entry.problem)
        own_id = layout.id(entry.columns)
        row_id = default_id if own_id is None else own_id
        cases = layout.cases(entry.columns, in_cells=entry.in_cells)
    except InputError as error:
        if isinstance(error, ColumnError) and entry.in_cells:
            raise ColumnError(f"{file}: {error}") from error
        return [Row(row_id, file, entry.line, error, entry.columns)]
    return [Row(f"{row_id}{part}" if part else row_id, file, entry.line, case, entry.columns) for part, case in cases]


def read_rows(paths: Sequence[Path], layout: Layout | None = None) -> Iterator[Row]:
    """The cases of each file in turn. A row with no id gets its number, after the file's name if there are several."""
    layout = layout or Layout()
    paths = [p for p in paths if not (p.name == RAGTRUTH_SOURCES and p.with_name("response.jsonl") in paths)]
    for path in paths:
        number = 0
        for number, entry in enumerate(joined_entries(path, layout), 1):
            yield from entry_rows(entry, layout, _name(path), number if len(paths) == 1 else f"{path}:{number}")
        if not number:
            raise InputError(f"{_name(path)} has no rows to check.")


def joined_entries(path: Path, layout: Layout) -> Iterator[Entry]:
    sources = _ragtruth_sources(path)
    for entry in read_entries(path, layout):
        source = sources.get(str(entry.columns.get("source_id")))
        yield Entry(entry.line, {**source, **entry.columns}) if source else entry


def _ragtruth_sources(path: Path) -> dict[str, dict[str, Any]]:
    """RAGTruth keeps its contexts in a second file, beside the responses."""
    beside = path.parent / RAGTRUTH_SOURCES
    if not (path.name.startswith("response") and beside.is_file()):
        return {}
    rows = (entry.columns for entry in read_entries(beside, Layout()) if "source_info" in entry.columns)
    return {str(row.get("source_id")): {key: row.get(key) for key in ("task_type", "source_info")} for row in rows}


def read_contexts(passages: Sequence[str], paths: Sequence[Path], encoding: str | None = None) -> Any:
    """Passages and files as one context, or None if there are neither. A lone record stays a record."""
    parts = [*passages, *(_read_context(path, encoding) for path in paths)]
    if len(parts) == 1:
        return parts[0]
    return [passage for part in parts for passage in as_passages(part)] if parts else None


def _read_context(path: Path, encoding: str | None) -> Any:
    """A text or Markdown file as one passage; a .json file as the passages or the record that it holds."""
    with _opened(path) as file:
        raw = file.read(_LONGEST_CONTEXT_FILE + 1)
        if len(raw) > _LONGEST_CONTEXT_FILE:
            raise InputError(f"It is over {_LONGEST_CONTEXT_FILE >> 20} MB, far past the limit for a context.")
        text = raw.decode(_encoding(raw, encoding), "surrogateescape")
        if raw.startswith((b"%PDF", b"PK\x03\x04")) or "\0" in text or has_undecoded_bytes(text):
            raise InputError("It is not plain text in a known encoding. Save it as UTF-8 text, or give --encoding.")
        try:
            return json.loads(text) if path.suffix.lower() == ".json" else text
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not valid JSON: {error}.") from error
