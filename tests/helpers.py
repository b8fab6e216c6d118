"""Cases and tools that several test files use."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the data and reference code in ../shared")

CONTEXT = "The bridge opened in 1974. It is 210 metres long."
QUESTION = "When did it open?"
WRONG, RIGHT = "It opened in 1932.", "It opened in 1974."
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = [sys.executable, "-m", "groundling"]
TWO_PROCESSES = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--nproc-per-node=2",
    "--local-addr=127.0.0.1",
]


def case(answer=WRONG, **more):
    return {"context": CONTEXT, "question": QUESTION, "answer": answer, **more}


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def cli(*arguments, stdin=None):
    """The command line, in this process, so that the model is loaded once."""
    from click.testing import CliRunner

    from groundling.cli import main

    return CliRunner().invoke(main, [str(argument) for argument in arguments], stdin)


def run(*arguments, env=None, **options):
    """The command line, as a user runs it."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)


@contextmanager
def serving(*arguments, env=None):
    """A real server on loopback. Gives its address and its process."""
    command = [*COMMAND, "serve", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))), process
        finally:
            process.terminate()


def filler(words, seed=0):
    """Paragraphs about nothing that any test asks about."""
    rng = random.Random(seed)
    who = ["The baker", "A tired courier", "Our neighbour", "The night nurse", "Her cousin", "An old sailor"]
    did = ["painted", "borrowed", "mended", "photographed", "forgot", "admired", "sold"]
    what = ["a wicker basket", "the garden gate", "a brass kettle", "several lanterns", "the blue curtains"]
    when = ["before breakfast", "during the storm", "after the concert", "without any help", "on a whim"]
    sentences = [f"{' '.join(map(rng.choice, (who, did, what, when)))}." for _ in range(words // 8)]
    return "\n\n".join(" ".join(sentences[first : first + 6]) for first in range(0, len(sentences), 6))
