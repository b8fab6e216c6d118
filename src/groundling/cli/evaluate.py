"""groundling eval"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from groundling.cli.options import (
    PATH,
    band_option,
    chat_options,
    device_option,
    fit_option,
    judge_option,
    layout_options,
    split_option,
)
from groundling.cli.terminal import printable
from groundling.detector import Detector

if TYPE_CHECKING:
    from groundling.files.shapes import Layout

_GATED = (
    "case_f1",
    "case_precision",
    "case_recall",
    "span_f1",
    "span_precision",
    "span_recall",
    "auroc",
    "balanced_accuracy",
)


def _floors(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    floors = {}
    for text in texts:
        name, _equals, value = text.rpartition("=")
        if (name := name or _GATED[0]) not in _GATED or not value.replace(".", "", 1).isdecimal() or float(value) > 1:
            raise click.BadParameter(f"write it as FIGURE=0.7, with one of {', '.join(_GATED)}.")
        floors[name] = float(value)
    return floors


@click.command("eval")
@click.argument("data")
@click.option("--model", "models", multiple=True, help="May be repeated.  [default: fast, unless --predictions]")
@click.option("--predictions", "saved", multiple=True, type=PATH, help="Saved predictions to score. May be repeated.")
@click.option("--escalate", metavar="MODEL", help="Also score the first model handing over to this one.")
@band_option
@click.option("--threshold", type=float, help="For each --model.  [default: the model's own]")
@chat_options
@judge_option
@fit_option
@split_option
@click.option("--repeats", type=click.IntRange(1), default=1, help="Average over this many runs of each model.")
@click.option("--splits", type=click.IntRange(0), default=0, help="Average over this many random quarters of the data.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option(
    "--fail-under", "floors", multiple=True, callback=_floors, metavar="[FIGURE=]VALUE", help="A release gate."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each model.")
@click.option("--html", type=PATH, help="Write the tables, plots and worst misses as one page.")
@click.option("--save", type=PATH, help="The folder for predictions.  [default: in the cache]")
@device_option
@layout_options
def evaluate(
    data: str,
    models: tuple[str, ...],
    saved: tuple[Path, ...],
    escalate: str | None,
    band: float,
    threshold: float | None,
    chat: Any,
    judging: bool,
    fit: str | None,
    split: str | None,
    repeats: int,
    splits: int,
    seed: int,
    floors: dict[str, float],
    as_json: bool,
    html: Path | None,
    save: Path | None,
    device: str,
    layout: "Layout",
) -> None:
    """Measure models on labelled cases, with intervals and controls.

    DATA is a file, a folder, or hub:OWNER/NAME.
    """
    from groundling.evaluation.comparison import Comparison, shortfalls
    from groundling.evaluation.datasets import load, load_for_training
    from groundling.evaluation.fitting import fit_baseline, is_fittable, refuse_overlap
    from groundling.evaluation.page import write_page
    from groundling.evaluation.tables import tables
    from groundling.files.formats import to_json
    from groundling.files.results import refuse_overwriting
    from groundling.tagger.store import cache_root

    if repeats > 1 and chat["cache"]:
        raise click.UsageError("With --cache, each of the --repeats would get the same replies.")
    refuse_overwriting([html] if html else [], [Path(data), *saved])
    detectors = [
        Detector(name, None, threshold, device, **chat) for name in models or ["fast"] * bool(escalate or not saved)
    ]
    detectors += [Detector(escalate, device=device, **chat)] if escalate else []
    layout = replace(layout, judging=judging or not all(each.can("check") for each in detectors))
    comparison = Comparison(load(data, split, layout), splits, seed)
    if fit:
        refuse_overlap(known := load_for_training(fit, None, layout), comparison.items)
        for detector in list(filter(is_fittable, detectors)) or detectors:
            fit_baseline(detector, known, seed)
    for path in saved:
        comparison.add_saved(path)
    for detector in {each.model: each for each in detectors}.values():
        comparison.run(detector, repeats)
        try:
            path = comparison.save(detector.model, save or cache_root() / "predictions", Path(data).stem)
            click.echo(f"Predictions are in {path}", err=True)
        except OSError as error:  # the figures are still worth having
            click.echo(f"Predictions were not saved: {error}", err=True)
    if escalate:
        comparison.add_escalation(detectors[0], detectors[-1], band)
    summaries = comparison.summaries()
    click.echo("\n".join(map(to_json, summaries)) if as_json else printable("\n".join(map(str, tables(summaries)))))
    if html:
        write_page(html, f"Evaluation on {Path(data).name}", comparison, summaries)
    if reasons := shortfalls(summaries, floors):
        click.echo("\n".join(reasons), err=True)
        sys.exit(1)
