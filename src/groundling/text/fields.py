"""Find where each value of a JSON text stands, which `json` does not tell."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from groundling.errors import refuse_over
from groundling.text.segments import Range

_LONGEST_PATH = 4000  # every field under a key repeats it
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|\[\s*\]|\{\s*\}|[\[\]{},]|[^\s\[\]{},]+')


@dataclass(frozen=True)
class Field:
    path: str
    """A JSON Pointer."""
    start: int
    """Where the brackets and keys that lead up to the value begin."""
    keys: tuple[str, ...]
    """The keys between there and the value."""
    value: Range
    """A string with its quotes, a number, a constant, or an empty list or object."""
    opens_object: bool


def fields(text: str) -> Iterator[Field]:
    """The leaves of a valid JSON text, in order."""
    steps: list[int | str] = []
    keys: list[str] = []
    start, opens_object = None, True
    for token in _TOKEN.finditer(text):
        if token[0] in ("]", "}"):
            steps.pop()
        elif token[0] == ",":
            if isinstance(steps[-1], int):
                steps[-1] += 1
        else:
            start = token.start() if start is None else start
            if token[0] in ("[", "{"):
                steps.append(0 if token[0] == "[" else "")
                opens_object = opens_object or token[0] == "{"
            elif token["colon"]:
                keys.append(json.loads(token["string"]))
                steps[-1] = keys[-1].replace("~", "~0").replace("/", "~1")
            else:
                path = "".join(f"/{step}" for step in steps)
                refuse_over(_LONGEST_PATH, len(path), "path to a JSON field", "characters")
                yield Field(path, start, tuple(keys), token.span(), opens_object)
                start, keys, opens_object = None, [], False


def is_json(text: str) -> bool:
    """The text is a JSON object or list."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
