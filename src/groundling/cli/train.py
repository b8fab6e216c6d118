"""groundling train"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from groundling.cards import refuse_used_folder
from groundling.cli.options import PATH, chat_options, device_option, layout_options, split_option
from groundling.detector import Detector
from groundling.engine import DEFAULT_THRESHOLD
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
@chat_options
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
    chat: Any,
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
        if summaries := job.run(fine_tuning.labelled_by(Detector(teacher, **chat), items) if teacher else items):
            click.echo("\n".join(map(str, tables(summaries))))
    click.echo(f"Use it with --model {out}", err=True)


@train.command()
@click.argument("data")
@click.option("--model", required=True, metavar="baseline:NAME@MODEL", help="The baseline, and the model it looks at.")
@click.option("--out", type=PATH, required=True, help="A new folder, which then works as --model.")
@click.option("--seed", type=click.IntRange(0), default=0)
@split_option
@device_option
@chat_options
@layout_options
def baseline(
    data: str, model: str, out: Path, seed: int, split: str | None, device: str, chat: Any, layout: "Layout"
) -> None:
    """Fit one of the papers' baselines to labelled cases."""
    from groundling.evaluation.datasets import load_for_training
    from groundling.evaluation.fitting import fit_baseline

    refuse_used_folder(out)
    detector = Detector(model, device=device, **chat)
    fit_baseline(detector, load_for_training(data, split, replace(layout, judging=not detector.can("check"))), seed)
    detector.card.save(out, detector.card.tasks[0], DEFAULT_THRESHOLD, detector.card.notes)
    click.echo(f"Use it with --model {out}", err=True)


def _chat_command(method: str, summary: str) -> None:
    @train.command(method, help=summary)
    @click.argument("data", required=False)
    @click.option("--recipe", type=PATH, required=True, help="A TOML file; see recipes/.")
    @click.option("--out", type=PATH, required=True, help="A new folder, which then works as --model.")
    @click.option("--start", help="The model to begin from.  [default: the recipe's]")
    @click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Such as rl.max_steps=100.")
    @click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
    @split_option
    @layout_options
    def command(
        data: str | None,
        recipe: Path,
        out: Path,
        start: str | None,
        overrides: tuple[str, ...],
        resume: bool,
        split: str | None,
        layout: "Layout",
    ) -> None:
        from groundling.training.chat.recipe import read_recipe

        settings = read_recipe(recipe, overrides, data=data, model=start, split=split)
        require("trl", "peft", extra="train", purpose="Training")
        from groundling.training.chat.run import Run

        Run(method, settings, out, layout).train(resume=resume)
        click.echo(f"Use it with --model {out}", err=True)


_chat_command("sft", "SOPO's cold start: teach a chat model to quote unsupported spans.")
_chat_command("grpo", "The cold start, then reinforcement learning on span F1.")
_chat_command("capo", "The same, with less weight on replies that find nothing.")
_chat_command("sopo", "The same, with a teacher's Socratic feedback between attempts.")
_chat_command("hcpd", "Teach a chat model to judge answers from their questions alone.")
