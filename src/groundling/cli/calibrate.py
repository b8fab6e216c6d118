"""groundling calibrate"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from groundling.cli.options import (
    PATH,
    RATE,
    chat_options,
    device_option,
    judge_option,
    layout_options,
    model_option,
    split_option,
)
from groundling.detector import Detector

if TYPE_CHECKING:
    from groundling.files.shapes import Layout


@click.command()
@click.argument("data")
@click.option("--false-alarms", "rate", type=RATE, default=0.05, show_default=True, help="Of faithful answers flagged.")
@click.option("--out", type=PATH, required=True, help="A new folder, which then works as --model.")
@click.option("--all-faithful", is_flag=True, help="DATA has no labels, and every answer in it is right.")
@model_option
@chat_options
@judge_option
@split_option
@device_option
@layout_options
def calibrate(
    data: str,
    rate: float,
    out: Path,
    all_faithful: bool,
    model: str,
    chat: Any,
    judging: bool,
    split: str | None,
    device: str,
    layout: "Layout",
) -> None:
    """Make a model whose threshold holds a false-alarm rate on cases like yours."""
    from groundling.evaluation import calibration, datasets

    detector = Detector(model, device=device, **chat)
    layout = replace(layout, judging=judging or not detector.can("check"))
    items = datasets.load(data, split, layout, unlabelled=False if all_faithful else None, default_split="train")
    facts = calibration.calibrate(detector, items, rate, out)
    click.echo(
        f"Threshold {facts['threshold']} holds false alarms to {rate * 100:g}% "
        f"({facts['faithful_cases']} faithful cases)."
    )
    if facts["recall"] is None:
        click.echo("Recall is unknown: add hallucinated cases to measure it.")
    else:
        click.echo(f"Recall at it is {facts['recall']:.0%} ({facts['hallucinated_cases']} hallucinated cases).")
    if facts["unchecked_cases"]:
        click.echo(f"{facts['unchecked_cases']} cases could not be checked, and were left out.")
    click.echo(f"Use it with --model {out}")
