"""groundling train"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from groundling.cli.options import PATH, layout_options, split_option
from groundling.detector import Detector
from groundling.extras import require

if TYPE_CHECKING:
    from groundling.files.shapes import Layout


@click.group()
def train() -> None:
    """Train a detector."""


@train.command()
@click.argument("data", required=False)
@click.option("--out", type=PATH, required=True, help="A new folder, which then works as --model.")
@click.option("--start", help="The model to begin from.  [default: fast, or the recipe's]")
@click.option("--from-scratch", is_flag=True, help="Take only the shape of --start, and train a new adapter.")
@click.option("--teacher", metavar="MODEL", help="Label DATA with this stronger model. DATA then needs no labels.")
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), default=1e-4, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--recipe", type=PATH, help="Instead of DATA: a TOML file of phases over named sets.")
@click.option("--public", type=PATH, help="The folder of public sets that the recipe names.")
@click.option("--phase", "phases", multiple=True, help="Run only this phase of the recipe.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@split_option
@layout_options
def tagger(
    data: str | None,
    out: Path,
    start: str | None,
    from_scratch: bool,
    teacher: str | None,
    epochs: int,
    learning_rate: float,
    seed: int,
    recipe: Path | None,
    public: Path | None,
    phases: tuple[str, ...],
    resume: bool,
    split: str | None,
    layout: "Layout",
) -> None:
    """Fine-tune the tagger on your own cases, or rebuild it from a recipe."""
    if bool(data) == bool(recipe):
        raise click.UsageError("Give either DATA or --recipe.")
    require("accelerate", extra="train", purpose="Training")
    from groundling.evaluation.datasets import load
    from groundling.evaluation.tables import tables
    from groundling.training import fine_tuning, recipes
    from groundling.training.fit import Settings

    if recipe:
        recipes.run_recipe(recipe, out, public, start, phases, resume=resume)
    elif data:
        items = load(data, split, layout, unlabelled=False if teacher else None, default_split="train")
        settings = Settings(learning_rate, seed=seed)
        job = fine_tuning.FineTuning(start or "fast", out, epochs, settings, from_scratch=from_scratch, resume=resume)
        if summaries := job.run(fine_tuning.labelled_by(Detector(teacher), items) if teacher else items):
            click.echo("\n".join(map(str, tables(summaries))))
    click.echo(f"Use it with --model {out}", err=True)
