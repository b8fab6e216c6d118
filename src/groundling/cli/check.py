"""groundling check"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from groundling.cli.options import PATH, SHARE, detector_options, layout_options
from groundling.cli.terminal import render
from groundling.detector import Detector
from groundling.extras import require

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
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each case.")
@click.option("--out", type=PATH, help="Write results beside your columns: .jsonl, .csv, .tsv or .parquet.")
@click.option("--resume", is_flag=True, help="Keep what --out already holds, and go on from there.")
@click.option("--html", type=PATH, help="Write a report as one self-contained page.")
@click.option("--max-rate", type=SHARE, default=0.0, help="The share of hallucinated answers that still exits with 0.")
@click.option("--max-errors", type=click.IntRange(0), default=0, help="How many rows may go unchecked.")
@click.option("--ray", "on_ray", is_flag=True, help="Spread Parquet files over a Ray cluster; --out is a new folder.")
@detector_options
@layout_options
def check(
    files: tuple[Path, ...],
    answer: str | None,
    question: str | None,
    passages: tuple[str, ...],
    context_files: tuple[Path, ...],
    as_json: bool,
    out: Path | None,
    resume: bool,
    html: Path | None,
    max_rate: float,
    max_errors: int,
    on_ray: bool,
    detector: Detector,
    layout: "Layout",
) -> None:
    """Mark the words of each answer that its context does not support.

    FILES are JSONL, JSON, CSV, TSV, Parquet or xlsx, or - for standard input.

    Exit status: 0 nothing found, 1 a hallucination, 2 an error in any row or in the call.
    """
    from groundling.files.formats import to_json
    from groundling.files.job import Job
    from groundling.files.reading import read_contexts
    from groundling.records import Case, Report

    if bool(files) == (answer is not None) or (files and question is not None):
        raise click.UsageError("Give either FILES, or --answer with --context or --context-file.")
    if resume and not out:
        raise click.UsageError("--resume needs --out.")
    layout = replace(layout, context=read_contexts(passages, context_files, layout.encoding))

    def show(row_id: Any, report: Report) -> str | None:
        if as_json:
            return to_json({"id": row_id, **report.to_dict()})
        return render(row_id, report) if report.error or not (out or html) else None

    if on_ray:
        if not (files and out) or as_json or html or resume:
            raise click.UsageError("--ray takes Parquet FILES and --out, and not --json, --html or --resume.")
        require("ray", extra="ray", purpose="--ray")
        from groundling.integrations.ray import check_parquet

        tally = check_parquet(files, out, detector, layout)
    else:
        source = files if answer is None else Case(answer, layout.context, question)
        tally = Job(source, detector, layout, out, html, resume, context_files).run(show, click.echo)
    if files:
        click.echo(tally, err=True)
    sys.exit(tally.exit_status(max_rate, max_errors))
