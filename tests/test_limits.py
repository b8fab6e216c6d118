"""Each stated limit, from just above, in a process whose memory and time are capped."""

import json
import resource

import pytest

from tests.helpers import case, run, write_jsonl

OVER = {
    "2,000,000": case(context="x" * 2_000_001),
    "200,000.": case(context="the " * 200_001),
    "answer has 200,001 characters": case("x" * 200_001),
    "20,000.": case("the " * 20_001),
    "question has 2,000,001": case(question="x" * 2_000_001),
    "4,000.": case(context={"k" * 4000: 1}),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.usefixtures("detector")
def test_a_case_past_a_limit_is_refused_and_the_next_is_checked(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", [*OVER.values(), case()])
    result = run("check", log, "--json", "--device", "cpu", preexec_fn=capped, env={"OMP_NUM_THREADS": "2"})
    *refused, last = map(json.loads, result.stdout.splitlines())
    for words, row in zip(OVER, refused, strict=True):
        assert (row["error"]["code"], words in row["error"]["message"]) == ("too_long", True)
    assert last["verdict"] == "hallucinated"


@pytest.mark.parametrize(("option", "megabytes"), [((), 64), (("--answer", "Yes.", "--context-file"), 16)])
def test_a_row_or_a_context_file_past_its_limit_is_refused(tmp_path, option, megabytes):
    (path := tmp_path / "huge.jsonl").write_text(json.dumps(case("x" * (megabytes << 20))))
    result = run("check", *option, path, preexec_fn=capped, env={"OMP_NUM_THREADS": "2"})
    assert (result.returncode, f"{megabytes} MB" in result.stdout + result.stderr) == (2, True)
