"""Entries from JSON Lines and from JSON documents, without holding the file in memory."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from groundling.errors import InputError, TooLongError
from groundling.files.entries import LONGEST_ENTRY, UNDECODED, Entry, HeaderTest, has_undecoded_bytes

_DECODER = json.JSONDecoder(strict=False)
_ASIDE = r"(?://|#|```)"  # begins a comment, or the fence around text copied from a chat
_PRETTY_OR_LIST = re.compile(rf"(?:\s|{_ASIDE}.*\n)*+(\[|\{{[ \t]*[\r\n])")
_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role"|content":[^{}]*"role")')
_BETWEEN_ITEMS = re.compile(rf"(?:[\s,\[\]\ufeff]|{_ASIDE}[^\n\[\]]*\n)*+")
_BETWEEN_VALUES = re.compile(rf"(?:[\s\ufeff]|{_ASIDE}[^\n\[\]]*\n)*+")


def json_entries(text: TextIO, head: str, is_header: HeaderTest) -> Iterator[Entry]:
    """`head` is how the text begins, which tells the two forms apart better than a file's name does."""
    is_document = _PRETTY_OR_LIST.match(head)
    for line, value in _document_values(text, items=not _MESSAGES.match(head)) if is_document else _line_values(text):
        if isinstance(value, InputError):
            yield Entry(line, problem=str(value))
        else:
            for row in _rows(value, is_header):
                yield Entry(line, row) if isinstance(row, dict) else Entry(line, problem="It is not a JSON object.")


def _refuse_if_long(text: str, line: int) -> None:
    if len(text) > LONGEST_ENTRY:
        raise TooLongError(f"The value at line {line} is over {LONGEST_ENTRY >> 20} MB. Save the file as JSON Lines.")


def _line_values(text: TextIO) -> Iterator[tuple[int, Any]]:
    for line, raw in enumerate(iter(partial(text.readline, LONGEST_ENTRY + 1), ""), 1):
        _refuse_if_long(raw, line)
        if has_undecoded_bytes(raw):
            yield line, InputError(UNDECODED)
        elif (raw := raw.lstrip("\ufeff").strip()) and not re.match(_ASIDE, raw):
            try:
                yield line, _DECODER.decode(raw.removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield line, InputError(f"It is not valid JSON: {str(error).replace('line 1 ', '')}.")


def _document_values(text: TextIO, *, items: bool) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or with `items` each item of a top-level list. `json.load` would read them all at once."""
    buffer, at, line, depth = "", 0, 1, 0
    while True:
        gap = (_BETWEEN_ITEMS if items else _BETWEEN_VALUES).match(buffer, at)
        assert gap
        at, line, depth = gap.end(), line + gap[0].count("\n"), depth + gap[0].count("[") - gap[0].count("]")
        try:
            value, end = _DECODER.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            _refuse_if_long(buffer := buffer[at:], line)
            if more := text.read(max(1 << 16, len(buffer))):
                buffer, at = buffer + more, 0
                continue
            if buffer not in ("", "```") or depth:
                cause = getattr(error, "msg", error) if buffer else "the list is never closed"
                yield line, InputError(f"It is not valid JSON ({cause}), so nothing from here on was read.")
            return
        yield line, InputError(UNDECODED) if has_undecoded_bytes(buffer[at:end]) else value
        at, line = end, line + buffer.count("\n", at, end)


def _rows(value: Any, is_header: HeaderTest) -> list[Any]:
    """The rows in one JSON value: itself, unless it is a list of rows under a key, or a table stored by column."""
    if isinstance(value, list):
        return [{"messages": value}] if value and isinstance(value[0], dict) and "role" in value[0] else value
    if not isinstance(value, dict) or not value:
        return [value]
    columns = list(value.values())
    if is_header(list(value)):
        by_column = len(columns) > 1 and "messages" not in value and len({type(column) for column in columns}) == 1
        if by_column and isinstance(columns[0], list) and len({len(column) for column in columns}) == 1:
            return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
        numbered = isinstance(columns[0], dict) and columns[0] and all(map(str.isdigit, columns[0]))
        if by_column and numbered and all(column.keys() == columns[0].keys() for column in columns):
            return [{name: column[index] for name, column in value.items()} for index in columns[0]]
        return [value]
    tables = [c for c in columns if isinstance(c, list) and c and isinstance(c[0], dict) and is_header(list(c[0]))]
    return [row for table in tables for row in table] or [value]
