"""A context as one text, with the way back from any part of it to the caller's own passage or field."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from groundling.errors import EmptyContextError, InputError, refuse_over
from groundling.records import ContextLike, Evidence
from groundling.text.fields import fields, is_json
from groundling.text.segments import Range, sentences

LONGEST_CONTEXT = 2_000_000  # characters, for any engine
SEPARATOR = "\n\n"
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u....|u....|.)")


@dataclass(frozen=True)
class Part:
    """A sentence, row or field. Ranges are into `Context.text`."""

    start: int
    """Where it begins, with the keys that lead up to a field."""
    value: Range
    """What is quoted as evidence."""
    opens_block: bool
    """It is the first of a paragraph, table or JSON object."""
    passage: int
    path: str | None = None
    string_start: int | None = None
    """Where the contents of the JSON string that holds it begin."""


class Context:
    def __init__(self, context: ContextLike | None) -> None:
        if isinstance(context, bytes | bytearray) or not isinstance(context, Sequence | Mapping | None):
            raise InputError(f"The context must be a string, a list of passages or a record, not {_name(context)}.")
        passages = [context] if isinstance(context, str) else context or []
        self.is_record = isinstance(passages, Mapping) or not all(isinstance(p, str) for p in passages)
        self.passages: list[str] = [_as_json(passages)] if self.is_record else list(passages)
        self.text = SEPARATOR.join(self.passages)
        refuse_over(LONGEST_CONTEXT, len(self.text), "context", "characters")
        if _is_empty(passages):
            raise EmptyContextError("The context is missing or empty, so there is nothing to check the answer against.")

    @cached_property
    def _starts(self) -> list[int]:
        starts = [0]
        for passage in self.passages:
            starts.append(starts[-1] + len(passage) + len(SEPARATOR))
        return starts

    @cached_property
    def parts(self) -> list[Part]:
        """Every sentence, row and field, in order."""
        return [
            part
            for index, passage in enumerate(self.passages)
            for part in (self._fields if is_json(passage) else self._sentences)(index)
        ]

    def _sentences(self, passage: int) -> Iterator[Part]:
        previous = None
        for start, end in sentences(self.text, self._starts[passage], self._starts[passage + 1] - len(SEPARATOR)):
            opens_block = previous is None or bool(_BLANK_LINE.search(self.text, previous, start))
            yield Part(start, (start, end), opens_block, passage)
            previous = end

    def _fields(self, passage: int) -> Iterator[Part]:
        offset = self._starts[passage]
        for field in fields(self.passages[passage]):
            start, end = offset + field.value[0], offset + field.value[1]
            quoted = self.text[start] == '"'
            start, end = start + quoted, end - quoted
            pieces = list(_string_sentences(self.text[start:end], start)) if quoted else []
            string_start = start if quoted else None
            first, *rest = pieces or [(start, end)]
            yield Part(offset + field.start, first, field.opens_object, passage, field.path, string_start)
            for piece in rest:
                yield Part(piece[0], piece, False, passage, field.path, string_start)

    def evidence(self, part: Part) -> Evidence:
        start, end = part.value
        if not self.is_record:
            offset = self._starts[part.passage]
            return Evidence(self.text[start:end], part.passage, start - offset, end - offset, part.path)
        before, text = "", self.text[start:end]
        if part.string_start is not None:
            before, text = (json.loads(f'"{raw}"') for raw in (self.text[part.string_start : start], text))
        return Evidence(text, None, len(before), len(before) + len(text), part.path)


def _string_sentences(raw: str, offset: int) -> Iterator[Range]:
    """The sentences of a JSON string's contents, never cut inside an escape."""
    places: list[int] = []  # where each decoded character begins in `raw`
    done = 0
    for escape in _ESCAPE.finditer(raw):
        places += range(done, escape.start() + 1)
        done = escape.end()
    places += range(done, len(raw) + 1)
    for start, end in sentences(_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"')[0], raw)):
        yield offset + places[start], offset + places[end]


def _name(value: Any) -> str:
    return type(value).__name__


def _as_json(record: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping | Sequence) and not isinstance(value, bytes | bytearray):
            return dict(value) if isinstance(value, Mapping) else list(value)
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers
            return value.tolist()
        if hasattr(value, "isoformat") or _name(value) in ("Decimal", "UUID"):
            return str(value)
        raise TypeError(f"it holds a {_name(value)}; pass its text instead")

    try:
        return json.dumps(record, ensure_ascii=False, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The context is not a list of strings or a JSON-like record: {error}.") from error


def _is_empty(value: Any) -> bool:
    """A field counts even when its value is empty: `{"orders": []}` says that there are none."""
    if isinstance(value, str):
        return value.strip() in ("", "[]", "{}")
    if isinstance(value, Sequence):
        return all(map(_is_empty, value))
    return value is None or (isinstance(value, Mapping) and not value)
