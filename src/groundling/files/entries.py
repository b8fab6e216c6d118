"""What every file format gives: entries, each a row's columns or the reason why it has none."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

LONGEST_ENTRY = 64 << 20  # characters
HeaderTest = Callable[[list[str]], bool]

_UNDECODED = re.compile("[\udc80-\udcff]")
UNDECODED = "It holds bytes that are not in the file's encoding. Save the file as UTF-8, or give --encoding."


@dataclass(frozen=True)
class Entry:
    line: int
    """Where it begins, from 1: a line, or in a sheet or Parquet file a row."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    in_cells: bool = False
    """It comes from a table, whose lists and records are written out as text."""


def has_undecoded_bytes(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))
