"""Entries from CSV, TSV, xlsx and Parquet."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from groundling.errors import InputError
from groundling.files.entries import LONGEST_ENTRY, UNDECODED, Entry, HeaderTest, has_undecoded_bytes

_DELIMITERS = ",\t;|"
_TITLE_ROWS = 30  # how far down a header is looked for
Cells = tuple[int, list[Any] | str]  # a line, and its cells or why it has none


def _names(cells: list[Any] | str) -> list[str]:
    return [] if isinstance(cells, str) else ["" if cell is None else str(cell).strip() for cell in cells]


def _header(rows: list[Cells], is_header: HeaderTest) -> int | None:
    """Which row is the header. A title can be the word "Answer" too, so the widest likely row wins."""
    likely = [index for index, (_, cells) in enumerate(rows) if is_header(_names(cells))]
    return next((i for i in likely if sum(map(bool, _names(rows[i][1]))) > 1), likely[0] if likely else None)


def _entries(rows: Iterator[Cells], is_header: HeaderTest) -> Iterator[Entry]:
    """Without a likely header the widest early row stands in, so that an error can list the columns found."""
    top = list(islice(rows, _TITLE_ROWS))
    at = _header(top, is_header)
    if at is None:
        at = max(range(len(top)), key=lambda index: sum(map(bool, _names(top[index][1]))), default=-1)
    header = _names(top[at][1]) if top else []
    names = [name and (name if name not in header[:i] else f"{name} ({i + 1})") for i, name in enumerate(header)]
    for line, cells in chain(top[at + 1 :], rows):
        texts = _names(cells)
        if isinstance(cells, str):
            yield Entry(line, problem=cells)
        elif any(texts[len(names) :]):
            yield Entry(
                line, problem=f"It has {len(cells)} cells, but the header has {len(names)}. Is a quote missing?"
            )
        elif any(map(has_undecoded_bytes, texts)):
            yield Entry(line, problem=UNDECODED)
        elif any(texts) and texts not in (header, ["```"]):
            padded = zip(names, chain(cells, [None] * len(names)), strict=False)
            columns = {name or f"column {i + 1}": cell for i, (name, cell) in enumerate(padded) if name or cell}
            yield Entry(line, columns, in_cells=True)


def _csv_rows(lines: Iterable[str], delimiter: str, *, spaced: bool = False) -> Iterator[Cells]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, list(next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            yield line, f"Its quotes do not match ({error}); reading went on after line {reader.line_num}."


def csv_entries(text: TextIO, head: str, is_header: HeaderTest) -> Iterator[Entry]:
    """The delimiter is the one that makes a header appear."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ENTRY))

    def fit(delimiter: str) -> tuple[bool, int, list[Any] | str]:
        top = list(islice(_csv_rows(io.StringIO(head, newline=""), delimiter), _TITLE_ROWS))
        at = _header([(line, [name.strip('"') for name in _names(cells)]) for line, cells in top], is_header)
        cells = top[at or 0][1] if top else []
        return at is not None, len(_names(cells)), cells

    delimiter = max(_DELIMITERS, key=lambda each: fit(each)[:2])
    header = fit(delimiter)[2]
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    return _entries(_csv_rows(text, delimiter, spaced=spaced), is_header)


def _sheet_rows(values: Any, formulas: Any) -> Iterator[Cells]:
    """Text that begins with "=" is often saved as a formula with no value, and must not read as an empty cell."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers state a wrong size
    for line, pair in enumerate(zip(values.values, formulas.values, strict=True), 1):
        yield line, [_cell(formula if value is None else value) for value, formula in zip(*pair, strict=True)]


def _cell(value: Any) -> Any:
    from openpyxl.utils.escape import unescape

    return unescape(value) if isinstance(value, str) else "" if value is None else value


def xlsx_entries(file: BinaryIO, is_header: HeaderTest) -> Iterator[Entry]:
    """From every visible sheet that has a header, or else from the first."""
    import openpyxl

    try:
        books = [openpyxl.load_workbook(file, read_only=True, data_only=flag).worksheets for flag in (True, False)]
        sheets = [pair for pair in zip(*books, strict=True) if pair[0].sheet_state == "visible"]
        tables = [p for p in sheets if _header(list(islice(_sheet_rows(*p), _TITLE_ROWS)), is_header) is not None]
        for pair in tables or sheets[:1]:
            yield from _entries(_sheet_rows(*pair), is_header)
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl itself
        raise InputError(f"It is not a readable xlsx workbook ({error}).") from error


def parquet_entries(path: Path) -> Iterator[Entry]:
    from arro3.io import read_parquet

    try:
        batches = read_parquet(path, batch_size=256)
        names = batches.schema.names
        rows = (row for batch in batches for row in zip(*(batch[name].to_pylist() for name in names), strict=True))
        for line, row in enumerate(rows, 1):
            yield Entry(line, dict(zip(names, row, strict=True)))
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a damaged file makes the reader panic, which is not an Exception
        raise InputError(f"It is not a readable Parquet file ({error}).") from error
