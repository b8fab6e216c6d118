"""Options that several commands share."""

import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from groundling.detector import DEFAULT_BAND, Detector

Command = Callable[..., None]
PATH = click.Path(path_type=Path, allow_dash=True)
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
model_option = click.option("--model", default="fast", show_default=True, help="fast, accurate, or a model's folder.")
device_option = click.option("--device", default="auto", show_default=True, help="cpu, cuda or cuda:N.")


def detector_options(command: Command) -> Command:
    """Gives the command a `detector`."""

    @model_option
    @click.option("--escalate", metavar="MODEL", help="A second model, for cases whose risk is near the threshold.")
    @band_option
    @click.option("--threshold", type=float, help="Flag from this risk up.  [default: the model's own]")
    @device_option
    @wraps(command)
    def with_detector(
        model: str, escalate: str | None, band: float, threshold: float | None, device: str, **rest: Any
    ) -> None:
        command(detector=Detector(model, escalate, threshold, device, band=band), **rest)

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
