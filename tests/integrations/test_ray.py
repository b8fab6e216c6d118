import os
import signal
from itertools import groupby

import pyarrow
import pyarrow.parquet
import pytest
import ray

from groundling.integrations.ray import Checker, group_by_context
from tests.helpers import cli

ROWS = [
    {
        "id": n,
        "contexts": [f"The bridge opened in {1970 + n % 7}."] * (n != 5),
        "answer": f"It opened in {1970 + n % 5}.",
        "model": "x",
    }
    for n in range(120)
]


@pytest.fixture(scope="module", autouse=True)
def cluster(detector):
    ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def assert_same_as_one_process(rows, detector):
    expected = [detector.check_case(row | {"context": row["contexts"]}).to_dict() for row in ROWS]
    rows = sorted(rows, key=lambda row: row["id"])
    assert [{key: row[key] for key in expected[0]} for row in rows] == expected
    assert [(row["answer"], row["input_model"]) for row in rows] == [(row["answer"], "x") for row in ROWS]


def test_the_command(tmp_path, detector):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "log.parquet")
    result = cli("check", tmp_path / "log.parquet", "--ray", "--out", tmp_path / "out", "--max-errors", 1)
    assert result.exit_code == 1, result.stderr
    assert_same_as_one_process(pyarrow.parquet.read_table(tmp_path / "out").to_pylist(), detector)


def test_rows_that_share_a_context_are_together():
    contexts = [row["contexts"] for row in group_by_context(ray.data.from_items(ROWS)).take_all()]
    assert len(list(groupby(contexts))) == 8


def test_a_killed_worker_loses_and_repeats_nothing(tmp_path, detector):
    class DiesOnce(Checker):
        def __call__(self, batch):
            if 60 in batch["id"] and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    rows = (
        ray.data.from_items(ROWS, override_num_blocks=6)
        .map_batches(DiesOnce, batch_size=10, num_cpus=1)
        .to_arrow_refs()
    )
    assert (tmp_path / "died").exists()
    assert_same_as_one_process([row for table in ray.get(rows) for row in table.to_pylist()], detector)
