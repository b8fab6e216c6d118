"""groundling candidates"""

from pathlib import Path
from typing import Any

import click

from groundling.cli.options import PATH, SHARE
from groundling.errors import InputError
from groundling.extras import require


@click.command()
@click.argument("questions", type=PATH)
@click.option("--out", type=PATH, required=True, help="A new JSONL file, for 'train hcpd' and 'eval --split test'.")
@click.option("--generator", metavar="MODEL", help="The chat model whose answers are to be labelled.")
@click.option("--labels", help="rouge, bleurt, bleurt:NAME, or a chat model.  [default: bleurt]")
@click.option("--samples", type=click.IntRange(1), help="Answers to each training question.  [default: 9]")
@click.option("--max-tokens", type=click.IntRange(1), help="Of an answer.  [default: 64]")
@click.option("--instruction", help="For the generator.  [default: to answer in few words]")
@click.option("--test-share", type=SHARE, help="Of the questions.  [default: 0.25]")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the split.")
@click.option("--cache", help="A folder for the models' replies, so that a rerun costs nothing.")
def candidates(questions: Path, out: Path, seed: int, cache: str | None, **settings: Any) -> None:
    """Make weakly labelled answers from a file of questions and their references."""
    if out.exists():
        raise InputError(f"{out} is already there. Give --out a new file.")
    require("rouge_score", extra="train", purpose="Making candidates")
    from groundling.training.chat.candidates import read_questions, write_candidates
    from groundling.training.chat.recipe import Candidates

    chosen = Candidates(**{name: value for name, value in settings.items() if value is not None})
    write_candidates(read_questions(questions), out, chosen, seed, cache)
