"""The card that makes a folder a model: its engine, its threshold and its format's version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from groundling.errors import InputError, ModelError

CARD = "groundling.json"
FORMAT = 1
_ENGINES = ("tagger", "reasoner", "judge", "baseline")


@contextmanager
def reading_card(folder: Path) -> Iterator[dict[str, Any]]:
    """A missing field or file in the block is reported as damage."""
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format"] > FORMAT or card["engine"] not in _ENGINES:
            raise ModelError(f"{folder} was written by a newer groundling. Upgrade to use it.")
        yield card
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"The model in {folder} is damaged: {error!r}.") from error


def write_card(folder: Path, engine: str, fields: Mapping[str, Any]) -> None:
    """Write this last: a folder with a card is a whole model."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CARD).write_text(json.dumps({"format": FORMAT, "engine": engine, **fields}, indent=2) + "\n")


def written_at(folder: Path) -> int:
    return (folder / CARD).stat().st_mtime_ns


def refuse_used_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is already there. Give --out a new folder.")
