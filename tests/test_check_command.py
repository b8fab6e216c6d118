import csv
import json
import subprocess
from datetime import datetime

import pyarrow
import pyarrow.parquet
import pytest

from groundling import Detector
from tests.helpers import COMMAND, CONTEXT, RIGHT, WRONG, case, cli, json_lines, run, write_jsonl


@pytest.fixture
def log(tmp_path):
    rows = [case(id="x", model="gpt", note='=HYPERLINK("a")\nb'), case(RIGHT, score=-1.5), case(context=" ")]
    return write_jsonl(tmp_path / "log.jsonl", rows)


@pytest.mark.parametrize(
    ("answer", "context", "status"), [(RIGHT, CONTEXT, 0), ("", CONTEXT, 0), (WRONG, CONTEXT, 1), (WRONG, "", 2)]
)
def test_exit_status_on_flags(answer, context, status):
    assert cli("check", "--answer", answer, "--context", context).exit_code == status


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 2),
        (["--max-errors", 1], 1),
        (["--max-errors", 1, "--max-rate", 0.5], 0),
        (["--max-errors", 1, "--max-rate", "nan"], 2),
    ],
)
def test_exit_status_on_a_log(log, flags, status):
    assert cli("check", log, *flags).exit_code == status


@pytest.mark.parametrize(
    "arguments", [[], ["missing.jsonl"], ["--answer", "A", "--model", "no"], ["--answer", "A", "--resume"]]
)
def test_a_bad_call_is_status_2_with_no_traceback(arguments):
    result = cli("check", *arguments)
    assert (result.exit_code, "Error: " in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_json_lines_in_order_with_an_error_for_the_bad_row(log, detector):
    first, second, third = json_lines(run("check", log, "--json").stdout)
    assert first == {"id": "x", **detector.check_case(case()).to_dict()}
    assert (second["id"], second["verdict"]) == (2, "supported")
    assert (third["verdict"], third["error"]["code"], third["error"]["line"]) == ("error", "empty_context", 3)


def test_the_terminal_shows_marks_and_is_not_steered_by_the_text():
    shown = cli("check", "--answer", f"{WRONG}\x1b]0;title\x07\r", "--context", CONTEXT).stdout
    assert "[[1932" in shown
    assert not set("\x1b\x07\r") & set(shown)


def test_a_live_pipe_gets_each_result_before_the_next_row():
    with subprocess.Popen(
        [*COMMAND, "check", "-", "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for answer, verdict in ((WRONG, "hallucinated"), (RIGHT, "supported")):
            print(json.dumps(case(answer)), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["verdict"] == verdict


def test_a_context_file_serves_every_row(tmp_path):
    (tmp_path / "a.md").write_text(CONTEXT)
    result = run("check", "-", "--context-file", tmp_path / "a.md", "--json", input=f"Answer\n{WRONG}\n{RIGHT}\n")
    assert [row["verdict"] for row in json_lines(result.stdout)] == ["hallucinated", "supported"]


def test_results_keep_the_users_columns(log, tmp_path):
    for suffix in ("jsonl", "csv", "parquet"):
        cli("check", log, "--out", tmp_path / f"out.{suffix}")
    lines = json_lines((tmp_path / "out.jsonl").read_text())
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        sheet = list(csv.DictReader(file))
    for rows in (lines, table, sheet):
        assert [row["verdict"] for row in rows] == ["hallucinated", "supported", "error"]
        assert (rows[0]["id"], rows[0]["answer"], rows[0]["input_model"], rows[0]["model"]) == (
            "x",
            WRONG,
            "gpt",
            "fast",
        )
        assert float(rows[1]["score"]) == -1.5
    assert table[0]["spans"] == lines[0]["spans"] == json.loads(sheet[0]["spans"])
    assert sheet[0]["note"] == "'" + lines[0]["note"]
    assert not list(tmp_path.glob("*partial*"))


def test_parquet_columns_keep_their_types(tmp_path):
    row = case(at=datetime(2027, 1, 2, 3, 4), tags=[1, 2], user={"age": 3}, raw=b"\xff\x00")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "in.parquet")
    cli("check", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")
    assert row.items() <= pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()[0].items()


@pytest.mark.parametrize("flag", ["--out", "--html"])
def test_the_input_is_never_overwritten(log, tmp_path, flag):
    before = log.read_bytes()
    (tmp_path / "link.jsonl").hardlink_to(log)
    assert "would overwrite" in cli("check", log, flag, tmp_path / "link.jsonl").stderr
    with log.open() as stdin:
        assert "would overwrite" in run("check", "-", flag, log, stdin=stdin).stderr
    assert log.read_bytes() == before


def test_earlier_results_are_set_aside(log, tmp_path):
    (tmp_path / "out.csv").write_text("precious")
    cli("check", log, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.previous.csv").read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "journal"), [("o.jsonl", "o.jsonl"), ("o.csv", "o.csv"), ("o.parquet", "o.parquet.partial.jsonl")]
)
def test_a_killed_run_goes_on_where_it_stopped(tmp_path, monkeypatch, name, journal):
    log = write_jsonl(tmp_path / "log.jsonl", [case(f'It opened in {1950 + n}.\n"Yes."') for n in range(60)])
    with subprocess.Popen(
        [*COMMAND, "check", log, "--json", "--out", tmp_path / name], stdout=subprocess.PIPE
    ) as process:
        for _ in range(5):
            process.stdout.readline()
        process.kill()
    with (tmp_path / journal).open("ab") as file:
        file.write(b'"half a row')
    whole = cli("check", log, "--json", "--out", tmp_path / f"whole-{name}")

    checked, check = [], Detector.run_case
    monkeypatch.setattr(Detector, "run_case", lambda *given: (checked.append(1), check(*given))[1])
    resumed = cli("check", log, "--json", "--out", tmp_path / name, "--resume")
    assert 0 < len(checked) <= 55
    assert (resumed.stdout, resumed.exit_code) == (whole.stdout, 1)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


def test_resuming_refuses_other_input_or_settings(log, tmp_path):
    cli("check", log, "--out", out := tmp_path / "out.jsonl")
    before = out.read_bytes()
    assert "threshold 0.5" in cli("check", log, "--out", out, "--resume", "--threshold", 0.7).stderr
    log.write_text(log.read_text().replace("1932", "1933"))
    assert "result 1 is not for line 1" in cli("check", log, "--out", out, "--resume").stderr
    assert out.read_bytes() == before
