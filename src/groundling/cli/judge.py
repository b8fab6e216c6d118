"""groundling judge"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from groundling.cli.options import PATH, detector_options, fit_option, layout_options, output_options
from groundling.cli.output import Output
from groundling.detector import Detector
from groundling.records import Case

if TYPE_CHECKING:
    from groundling.files.shapes import Layout


@click.command()
@click.argument("files", nargs=-1, type=PATH)
@click.option("--answer", help="Judge this text rather than files.")
@click.option("--question", help="What was asked, with --answer.")
@output_options
@detector_options
@fit_option
@layout_options
def judge(
    files: tuple[Path, ...],
    answer: str | None,
    question: str | None,
    output: Output,
    detector: Detector,
    fit: str | None,
    layout: "Layout",
) -> None:
    """Score each answer from its question alone, by what a chat model knows.

    FILES and the exit status are as for check.
    """
    if bool(files) == (answer is not None) or (answer is None) != (question is None):
        raise click.UsageError("Give either FILES, or --question and --answer.")
    layout = replace(layout, judging=True)
    if fit:
        from groundling.evaluation.datasets import load_for_training
        from groundling.evaluation.fitting import fit_baseline

        fit_baseline(detector, load_for_training(fit, None, layout))
    output.run(files if answer is None else Case(answer, None, question), detector, layout)
