"""Check logs that outgrow one machine, with Ray Data."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import pyarrow
import ray

from groundling.cards import refuse_used_folder
from groundling.detector import Detector
from groundling.errors import InputError
from groundling.files.checking import Tally, check_rows
from groundling.files.entries import Entry
from groundling.files.formats import context_key, our_names, own_name
from groundling.files.parquet import REPORT_TYPES
from groundling.files.reading import Row, entry_rows
from groundling.files.shapes import Layout
from groundling.records import Case

_KEY = "groundling_context_key"
_BATCH_ROWS = 256


def _rows(table: pyarrow.Table, layout: Layout) -> list[Row]:
    """A row's `line` is its place in the batch."""
    entries = (Entry(index, columns) for index, columns in enumerate(table.to_pylist()))
    return [row for entry in entries for row in entry_rows(entry, layout, "", "")]


def _table(batch: pyarrow.Table | Mapping[str, Any]) -> pyarrow.Table:
    if isinstance(batch, pyarrow.Table):
        return batch
    return pyarrow.table(
        {name: [getattr(cell, "tolist", lambda c=cell: c)() for cell in cells] for name, cells in batch.items()}
    )


class Checker:
    """For `Dataset.map_batches`: each worker loads the model once, and gives back its rows with ours beside them."""

    def __init__(self, detector: Detector | None = None, layout: Layout | None = None) -> None:
        self._detector, self._layout = detector or Detector(), layout or Layout()
        self._detector.load()

    def __call__(self, batch: pyarrow.Table | Mapping[str, Any]) -> pyarrow.Table:
        table = _table(batch)
        table = table.select([name for name in table.column_names if name != _KEY])
        checked = list(check_rows(self._detector, _rows(table, self._layout)))
        ours = our_names(self._detector, "check")
        names = [name if name == "id" else own_name(name, table.column_names, ours) for name in table.column_names]
        table = table.rename_columns(names).take(pyarrow.array([row.line for row, _ in checked], pyarrow.int64()))
        ids = pyarrow.array([str(row.id) or None for row, _ in checked], pyarrow.string())
        table, results = table.append_column("case_id", ids), [report.to_dict() for _, report in checked]
        for name in ours[1:]:
            kind = pyarrow.field(REPORT_TYPES[name]).type
            table = table.append_column(name, pyarrow.array([each.get(name) for each in results], kind))
        return table


def group_by_context(dataset: Any, layout: Layout | None = None) -> Any:
    """Sort a dataset so that rows which share a context reach `Checker` together, and it is encoded once."""

    def add_key(table: pyarrow.Table) -> pyarrow.Table:
        contexts = {
            row.line: row.case.context for row in _rows(table, layout or Layout()) if isinstance(row.case, Case)
        }
        keys = [context_key(contexts.get(i)) for i in range(len(table))]
        return table.append_column(_KEY, pyarrow.array(keys, pyarrow.string()))

    return dataset.map_batches(add_key, batch_format="pyarrow", batch_size=_BATCH_ROWS).sort(_KEY)


def check_parquet(paths: Sequence[Path], out: Path, detector: Detector, layout: Layout) -> Tally:
    """On the cluster in RAY_ADDRESS, or else a local one. Every node must see the paths."""
    refuse_used_folder(out)
    for path in paths:
        if not (path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet")):
            raise InputError(f"--ray reads Parquet files, or folders of them, and {path} is neither.")
    if not ray.is_initialized():
        ray.init(include_dashboard=False, log_to_driver=False)
    dataset = ray.data.read_parquet([str(path.absolute()) for path in paths])
    if not dataset.count():
        raise InputError("There are no rows to check.")
    entry_rows(Entry(1, dataset.take(1)[0], in_cells=True), layout, str(paths[0]), 1)  # a missing column fails here
    # Sorted first, so that no worker holds a core which the sort is waiting for.
    dataset = group_by_context(dataset, layout).materialize()
    dataset.map_batches(
        Checker,
        fn_constructor_args=(detector, layout),
        batch_format="pyarrow",
        batch_size=_BATCH_ROWS,
        num_cpus=1,
        num_gpus=int(detector.device.startswith("cuda")),
    ).write_parquet(str(out.absolute()))
    tally = Tally()
    for batch in ray.data.read_parquet(str(out.absolute())).select_columns(["verdict"]).iter_batches():
        tally.verdicts.update(batch["verdict"])
    return tally
