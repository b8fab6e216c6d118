"""RAGTruth, in its own two files."""

from pathlib import Path
from typing import Any

from groundling.files.reading import RAGTRUTH_SOURCES, read_entries
from groundling.files.shapes import Layout


def sources(folder: Path) -> dict[str, tuple[Any, str]]:
    """Source id -> context, question."""
    layout, found = Layout(), {}
    for entry in read_entries(folder / RAGTRUTH_SOURCES, layout):
        [(_, case)] = layout.cases({"answer": "", "source_info": entry.columns["source_info"]})
        found[entry.columns["source_id"]] = case.context, case.question or ""
    return found
