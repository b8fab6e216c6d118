"""Turn a journal of results into Parquet, a batch at a time."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from arro3 import io
from arro3.core import DataType, Field, Schema

from groundling.files.formats import to_json
from groundling.files.reading import is_rereadable

_TEXT, _WHOLE, _REAL = DataType.string(), DataType.int64(), DataType.float64()


def _struct(**fields: DataType) -> DataType:
    return DataType.struct([Field(name, kind) for name, kind in fields.items()])


_EVIDENCE = _struct(text=_TEXT, passage=_WHOLE, start=_WHOLE, end=_WHOLE, path=_TEXT)
_SPAN = _struct(start=_WHOLE, end=_WHOLE, text=_TEXT, risk=_REAL, kind=_TEXT, evidence=_EVIDENCE, reason=_TEXT)
_CRITERION = _struct(name=_TEXT, general=_TEXT, weight=_REAL, reason=_TEXT, score=_WHOLE)
REPORT_TYPES = {
    "verdict": _TEXT,
    "passed": DataType.bool(),
    "risk": _REAL,
    "spans": DataType.list(Field("item", _SPAN)),
    "model": _TEXT,
    "threshold": _REAL,
    "error": _struct(code=_TEXT, message=_TEXT, line=_WHOLE),
    "score": _REAL,
    "spread": _REAL,
    "weighted_score": _REAL,
    "criteria": DataType.list(Field("item", _CRITERION)),
    "usage": _struct(prompt_tokens=_WHOLE, completion_tokens=_WHOLE, replies=_WHOLE),
}
_SIMPLE_TYPES = {
    frozenset({"bool"}): DataType.bool(),
    frozenset({"int"}): _WHOLE,
    frozenset({"float"}): _REAL,
    frozenset({"int", "float"}): _REAL,
    frozenset({"strings"}): DataType.list(Field("item", _TEXT)),
}


def _kind(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "strings"
    return "huge" if isinstance(value, int) and abs(value) >= 2**63 else type(value).__name__


def _records(journal: Path) -> Iterator[dict[str, Any]]:
    with journal.open("rb") as lines:
        yield from map(json.loads, lines)


def _stored_types(inputs: Sequence[Path], ours: Sequence[str]) -> dict[str, DataType]:
    """The times, decimals, bytes and records of a lone Parquet input, whose types JSON does not carry."""
    if len(inputs) != 1 or inputs[0].suffix.lower() != ".parquet" or not is_rereadable(inputs[0]):
        return {}
    schema = io.read_parquet(inputs[0]).schema
    tests: tuple[Any, ...] = (DataType.is_timestamp, DataType.is_date, DataType.is_decimal, DataType.is_binary)
    tests += (DataType.is_struct, DataType.is_list)
    pairs = zip(schema.names, schema.types, strict=True)
    return {name: kind for name, kind in pairs if name not in ours and any(test(kind) for test in tests)}


def write_parquet(journal: Path, path: Path, ours: Sequence[str], inputs: Sequence[Path]) -> None:
    """A column whose values have no one simple type becomes JSON text."""
    kinds: dict[str, set[str]] = {}
    for record in _records(journal):
        for name, value in record.items():
            kinds.setdefault(name, set()).update(() if value is None else [_kind(value)])
    types = {name: _SIMPLE_TYPES.get(frozenset(seen), _TEXT) for name, seen in kinds.items() if name not in ours[1:]}
    types |= _stored_types(inputs, ours) | {name: REPORT_TYPES[name] for name in ours[1:]}
    texts = [name for name, kind in types.items() if kind == _TEXT]
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        typed, draft = Path(folder, "typed.jsonl"), Path(folder, path.name)
        with typed.open("w", encoding="utf-8", errors="replace") as file:
            for record in _records(journal):
                record |= {
                    name: to_json(record[name]) for name in texts if not isinstance(record.get(name), str | None)
                }
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
        schema = Schema([Field(name, kind) for name, kind in types.items()])
        io.write_parquet(
            io.read_json(typed, schema, batch_size=256), draft, compression="snappy", max_row_group_size=2048
        )
        draft.replace(path)
