"""Options that several commands share."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from groundling.cli.output import Output
from groundling.detector import DEFAULT_BAND, Detector
from groundling.llm.chat import PRESETS

Command = Callable[..., None]
PATH = click.Path(path_type=Path, allow_dash=True)
_CHAT = ("preset", "samples", "temperature", "cache")
_LAYOUT = ("answer_column", "context_column", "question_column", "id_column", "encoding")


class _Share(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(share := super().convert(value, param, ctx)):  # it would pass every comparison as a gate
            self.fail("it must be a number from 0 to 1.", param, ctx)
        return share


SHARE = _Share(0, 1)
RATE = _Share(0, 1, min_open=True, max_open=True)
band_option = click.option(
    "--band", type=SHARE, default=DEFAULT_BAND, show_default=True, help="How near the threshold."
)
split_option = click.option("--split", help="Only rows with this `split`; on the hub, only files of that name.")
model_option = click.option(
    "--model",
    default="fast",
    show_default=True,
    help="fast, accurate, openai:NAME, hf:NAME, baseline:NAME or a folder.",
)
fit_option = click.option("--fit", metavar="DATA", help="Labelled cases on which to fit a baseline first.")
device_option = click.option("--device", default="auto", show_default=True, help="cpu, cuda or cuda:N.")
judge_option = click.option("--judge", "judging", is_flag=True, help="Use no contexts: judge from the questions alone.")


def chat_options(command: Command) -> Command:
    """Gives the command `chat`: more arguments for a `Detector`."""

    @click.option("--preset", type=click.Choice(PRESETS), help="paper: the reasoner and the judge as published.")
    @click.option("--samples", type=int, help="Exactly this many replies of a chat model for each case.")
    @click.option("--temperature", type=float, help="For a chat model.  [default: the engine's own]")
    @click.option("--cache", type=PATH, help="A folder for a chat model's replies, so that a rerun costs nothing.")
    @wraps(command)
    def with_chat(**options: Any) -> None:
        command(chat={name: options.pop(name) for name in _CHAT}, **options)

    return with_chat


def detector_options(command: Command) -> Command:
    """Gives the command a `detector`."""

    @model_option
    @click.option("--escalate", metavar="MODEL", help="A second model, for cases whose risk is near the threshold.")
    @band_option
    @click.option("--threshold", type=float, help="Flag from this risk up.  [default: the model's own]")
    @device_option
    @chat_options
    @wraps(command)
    def with_detector(
        model: str, escalate: str | None, band: float, threshold: float | None, device: str, chat: Any, **rest: Any
    ) -> None:
        command(detector=Detector(model, escalate, threshold, device, band=band, **chat), **rest)

    return with_detector


def layout_options(command: Command) -> Command:
    """Gives the command a `layout`."""

    @click.option("--answer-column", metavar="NAME", help="The column of answers, if its name is unusual.")
    @click.option("--context-column", metavar="NAME", help="The column of contexts, likewise.")
    @click.option("--question-column", metavar="NAME", help="The column of questions, likewise.")
    @click.option("--id-column", metavar="NAME", help="The column of ids, likewise.")
    @click.option("--encoding", metavar="NAME", help="Of text files, if not UTF-8, UTF-16 or Windows-1252.")
    @wraps(command)
    def with_layout(**options: Any) -> None:
        from groundling.files.shapes import Layout

        layout = Layout(**{name: options.pop(name) for name in _LAYOUT})
        command(layout=layout, **options)

    return with_layout


def output_options(command: Command) -> Command:
    """Gives the command an `output`."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each case.")
    @click.option("--out", type=PATH, help="Write results beside your columns: .jsonl, .csv, .tsv or .parquet.")
    @click.option("--resume", is_flag=True, help="Keep what --out already holds, and go on from there.")
    @click.option("--html", type=PATH, help="Write a report as one self-contained page.")
    @click.option(
        "--max-rate", type=SHARE, default=0.0, help="The share of hallucinated answers that still exits with 0."
    )
    @click.option("--max-errors", type=click.IntRange(0), default=0, help="How many rows may go unchecked.")
    @wraps(command)
    def with_output(**options: Any) -> None:
        output = Output(**{field.name: options.pop(field.name) for field in fields(Output)})
        if output.resume and not output.out:
            raise click.UsageError("--resume needs --out.")
        command(output=output, **options)

    return with_output
