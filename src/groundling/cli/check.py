"""groundling check"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from groundling.cli.options import PATH, detector_options, layout_options, output_options
from groundling.cli.output import Output
from groundling.detector import Detector
from groundling.extras import require
from groundling.records import Case

if TYPE_CHECKING:
    from groundling.files.shapes import Layout


@click.command()
@click.argument("files", nargs=-1, type=PATH)
@click.option("--answer", help="Check this text rather than files.")
@click.option("--question", help="What was asked, with --answer.")
@click.option("--context", "passages", multiple=True, help="A passage. With FILES, it is added to every row.")
@click.option(
    "--context-file", "context_files", multiple=True, type=PATH, help="The same, from text, Markdown or JSON."
)
@click.option("--ray", "on_ray", is_flag=True, help="Spread Parquet files over a Ray cluster; --out is a new folder.")
@output_options
@detector_options
@layout_options
def check(
    files: tuple[Path, ...],
    answer: str | None,
    question: str | None,
    passages: tuple[str, ...],
    context_files: tuple[Path, ...],
    on_ray: bool,
    output: Output,
    detector: Detector,
    layout: "Layout",
) -> None:
    """Mark the words of each answer that its context does not support.

    FILES are JSONL, JSON, CSV, TSV, Parquet or xlsx, or - for standard input.

    Exit status: 0 nothing found, 1 a hallucination, 2 an error in any row or in the call.
    """
    from groundling.files.reading import read_contexts

    if bool(files) == (answer is not None) or (files and question is not None):
        raise click.UsageError("Give either FILES, or --answer with --context or --context-file.")
    layout = replace(layout, context=read_contexts(passages, context_files, layout.encoding))
    if not on_ray:
        output.run(files if answer is None else Case(answer, layout.context, question), detector, layout, context_files)
    if not (files and output.out) or output.as_json or output.html or output.resume:
        raise click.UsageError("--ray takes Parquet FILES and --out, and not --json, --html or --resume.")
    require("ray", extra="ray", purpose="--ray")
    from groundling.integrations.ray import check_parquet

    output.end(check_parquet(files, output.out, detector, layout))
