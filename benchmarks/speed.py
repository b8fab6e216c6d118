"""Speed beside LettuceDetect, in one run: python -m benchmarks.speed [SECTION ...].

LettuceDetect runs its own code on the same backbone with an untrained head, which takes as long as a trained one.
"""

import asyncio
import csv
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from benchmarks.data import ragtruth
from benchmarks.limit import floor, int8_rate
from benchmarks.long_context import bury, other_texts
from groundling import Case, Detector
from groundling.files.reading import read_rows
from groundling.hardware import cores
from groundling.tagger.catalog import find_model
from groundling.text.context import Context
from tests.chat_server import completion, marking, scripted_server
from tests.helpers import serving

GROUNDLING = [sys.executable, "-m", "groundling"]
# A child's peak memory starts from its parent's, so a small process does the starting.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def process(*command: Any) -> tuple[float, float]:
    """A command's seconds and peak megabytes."""
    took, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)]).split()
    return float(took), float(peak)


def pairs(count: int, seed: int) -> list[tuple[Case, Case]]:
    """Two answers to each of some random RAGTruth test contexts."""
    by_context: dict[str, list[Case]] = {}
    for item in ragtruth("test"):
        by_context.setdefault(str(item.case.context), []).append(item.case)
    rng = random.Random(seed)
    return [tuple(rng.sample(cases, 2)) for cases in rng.sample(list(by_context.values()), count)]


def peer(model: str) -> Callable[[Case], Any]:
    import transformers
    from lettucedetect import HallucinationDetector

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    detector = HallucinationDetector(method="transformer", model_path=find_model(model).base.repo, device="cpu")
    return lambda case: detector.predict(Context(case.context).passages, case.answer, case.question or None, "spans")


def calls() -> None:
    for model, count in (("fast", 24), ("accurate", 10)):
        ours, theirs, (warm_up, *cases) = (
            Detector(model, device="cpu").check_case,
            peer(model),
            pairs(count + 1, seed=2),
        )
        ours(warm_up[0])
        theirs(warm_up[0])
        rows = []
        for first, second in cases:  # in turn, so that the machine's moods fall on both
            peer_seconds = seconds(theirs, first), seconds(theirs, second)
            time.sleep(0.25)  # torch's threads spin for a while after their work
            rows.append((*peer_seconds, seconds(ours, first), seconds(ours, second)))
        peer_new, peer_seen, new, seen = (1000 * statistics.mean(column) for column in zip(*rows, strict=True))
        least_new, least_seen = (
            1000 * statistics.mean(each) for each in zip(*(floor(model, *pair) for pair in cases), strict=True)
        )
        print(f"{model}, the int8 matrix products alone: {least_new:.0f} ms new, {least_seen:.0f} ms seen before")
        print(f"{model}, new context: {new:.0f} ms against {peer_new:.0f} ms, {peer_new / new:.1f} times")
        print(f"{model}, context seen before: {seen:.0f} ms against {peer_seen:.0f} ms, {peer_seen / seen:.1f} times")


def start_up() -> None:
    Detector().load()
    one_line = [*GROUNDLING, "check", "--answer", "It opened in 1932.", "--context", "The bridge opened in 1974."]
    commands = {"import": [sys.executable, "-c", "import groundling"], "--help": [*GROUNDLING, "--help"]}
    for name, command in (commands | {"one-line check, cold": one_line}).items():
        took, peak = map(statistics.median, zip(*(process(*command) for _ in range(5)), strict=True))
        print(f"{name}: {took:.2f} s, {peak:.0f} MB")


def sizes() -> None:
    theirs, texts, rng = peer("fast"), other_texts(), random.Random(0)
    checks = {model: Detector(model, device="cpu").check_case for model in ("fast", "accurate")}
    short = Case("It opened in 1974.", "The bridge opened in 1974.")
    for name, check in (checks | {"the base peer": theirs}).items():
        times = [seconds(check, replace(short, context=f"{short.context} It has {n} piers.")) for n in range(21)]
        print(f"one line, {name}: {1000 * statistics.median(times):.0f} ms")
    for words in (3_000, 30_000):
        right, wrong = (
            bury(replace(short, answer=f"The bridge opened in {y}."), texts, words, 0.5, rng) for y in (1974, 1932)
        )
        for name, check in checks.items():
            print(f"{words} words, {name}: {seconds(check, right):.2f} s right, {seconds(check, wrong):.2f} s wrong")
        took = seconds(theirs, replace(wrong, context=wrong.context.split("\n\n")))
        print(f"{words} words, the base peer: {took:.1f} s")


def write_cases(path: Path, cases: Iterable[Case]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(vars(case)) + "\n" for case in cases)
    return path


async def over_http(url: str, cases: list[Case]) -> tuple[float, float]:
    """Seconds for 32 clients to send the cases, and the slowest /health meanwhile."""
    async with httpx.AsyncClient(base_url=url, timeout=600) as client:
        todo, waits = iter(enumerate(cases)), []

        async def send() -> None:
            for number, case in todo:
                assert (await client.post("/v1/check", json=vars(case) | {"id": number})).json()["id"] == number

        began, clients = time.perf_counter(), asyncio.gather(*(send() for _ in range(32)))
        while not (await asyncio.wait([clients], timeout=0.25))[0]:
            asked = time.perf_counter()
            await client.get("/health")
            waits.append(time.perf_counter() - asked)
        await clients
        return time.perf_counter() - began, max(waits)


def interfaces() -> None:
    for model, contexts in (("fast", 48), ("accurate", 24)):
        print(f"{model}, on {2 * contexts} cases:")
        _interfaces(model, [case for pair in pairs(contexts, seed=1) for case in pair])


def _interfaces(model: str, cases: list[Case]) -> None:
    detector, half = Detector(model, device="cpu"), len(cases) // 2
    detector.check("Ready.", "Ready.")
    took, healths = dict.fromkeys(("check_many", "HTTP, 32 clients"), 0.0), []
    with serving("--model", model) as (url, _):
        for part in (cases[:half], cases[half:]):  # in turn again
            took["check_many"] += seconds(list, detector.check_many(part))
            http, health = asyncio.run(over_http(url, part))
            took["HTTP, 32 clients"] += http
            healths.append(health)
    with tempfile.TemporaryDirectory() as folder:
        took["command line, with start-up"] = process(
            *GROUNDLING, "check", write_cases(Path(folder, "a.jsonl"), cases), "--model", model
        )[0]
    for name, total in took.items():
        print(f"{name}: {len(cases) / total:.1f} cases a second, {took['check_many'] / total:.2f} of check_many")
    print(f"slowest /health under that load: {1000 * max(healths):.0f} ms")
    began = time.perf_counter()
    reports = [r for c in cases[:10] for r in detector.stream(re.findall(r"\S+\s*", c.answer), c.context, c.question)]
    print(f"stream: {1000 * (time.perf_counter() - began) / len(reports):.0f} ms a sentence")


def memory() -> None:
    """Every row is read, tokenised and written. To save an hour, only 1,000 have an answer for the network."""

    def cases(count: int) -> Iterable[Case]:
        for n in range(count):
            context = f"Order {n} left the Leeds depot on Monday. " + "It was packed with care and weighed twice. " * 4
            yield Case("" if n % (count // 1000) else f"Order {n} left on Friday.", context)

    with tempfile.TemporaryDirectory() as folder:
        for count in (1_000, 100_000):
            log = write_cases(Path(folder, f"{count}.jsonl"), cases(count))
            took, peak = process(
                *GROUNDLING, "check", log, "--out", log.with_suffix(".parquet"), "--html", log.with_suffix(".html")
            )
            print(f"{count} rows to Parquet and HTML: {took:.0f} s, {peak:.0f} MB")


def large_files() -> None:
    """What surrounds the model, at 100,000 rows."""
    rng, count = random.Random(0), 100_000
    rows = [
        {
            "id": n,
            "context": f"Order {n // 2} left on Monday. " * 8,
            "answer": f"Order {n // 2} left on Friday.",
            "hallucinated": rng.random() < 0.3,
        }
        for n in range(count)
    ]
    with tempfile.TemporaryDirectory() as folder:
        lines, table, saved = (Path(folder, name) for name in ("a.jsonl", "a.csv", "saved.jsonl"))
        lines.write_text("".join(f"{json.dumps(row | {'spans': [[6, 9]] * row['hallucinated']})}\n" for row in rows))
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        for path in (lines, table):
            print(f"reading {count} rows of {path.suffix}: {seconds(list, read_rows([path])):.1f} s")
        risks = (round(rng.random() * 0.7 + 0.3 * row["hallucinated"], 4) for row in rows)
        predictions = (
            {"id": n, "flagged": r >= 0.5, "risk": r, "spans": [[6, 12]] * (r >= 0.5)} for n, r in enumerate(risks)
        )
        saved.write_text("".join(f"{json.dumps(each)}\n" for each in predictions))
        took, peak = process(*GROUNDLING, "eval", lines, "--predictions", saved, "--html", Path(folder, "a.html"))
        print(f"eval of {count} saved predictions, with its page: {took:.0f} s, {peak:.0f} MB")


def chat() -> None:
    """Our own cost around a chat model. A server that takes 50 ms for each of 8 requests allows 160 a second."""
    cases = [case for pair in pairs(200, seed=3) for case in pair]
    with (
        scripted_server(lambda body: time.sleep(0.05) or completion(marking(), prompt_tokens=0)) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        os.environ["OPENAI_BASE_URL"] = server.url
        detector, model = Detector("openai:scripted"), ("--model", "openai:scripted")
        one = statistics.median(seconds(detector.check_case, case) for case in cases[:20])
        took = {"check_many": seconds(list, detector.check_many(cases))}
        took["command line, with start-up"] = process(
            *GROUNDLING, "check", write_cases(Path(folder, "a.jsonl"), cases), *model
        )[0]
        with serving(*model) as (url, _):
            took["HTTP, 32 clients"] = asyncio.run(over_http(url, cases))[0]
    print(f"reasoner, one call: {1000 * one - 50:.0f} ms over the server's own time")
    for name, total in took.items():
        print(f"reasoner, {name}: {len(cases) / total:.0f} cases a second")


SECTIONS = {section.__name__: section for section in (calls, start_up, sizes, interfaces, memory, large_files, chat)}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{cores()} cores, {int8_rate() / 1e9:.0f} billion int8 operations a second")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
