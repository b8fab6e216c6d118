"""Train a tagger from a recipe: phases, each some epochs over a mix of named sets."""

import random
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from groundling.errors import InputError
from groundling.tagger.catalog import find_model
from groundling.tagger.engine import Tagger
from groundling.training.batches import Sample
from groundling.training.corpus import GENERATED, Corpus
from groundling.training.fit import Settings, fit, plan_batches, start_accelerator
from groundling.training.tagger_workspace import TaggerWorkspace

PREVIOUS = "previous"


@dataclass(frozen=True)
class Phase:
    name: str
    epochs: list[str]
    """The name of each epoch's mix."""
    settings: Settings
    teacher: str = PREVIOUS
    """A model, or "previous" for the one that the phase starts from."""
    teacher_share: float = 0.0


def _plan(phase: Phase, mixes: dict[str, dict[str, float]], corpus: Corpus) -> list[list[Sample]]:
    rng = random.Random(phase.settings.seed)
    epochs = (
        [
            Sample(group, 0.0 if name == GENERATED else phase.teacher_share)  # a program's labels need no softening
            for name, weight in mixes[mix].items()
            for group in corpus.sample(name, weight, rng)
        ]
        for mix in phase.epochs
    )
    return plan_batches(epochs, phase.settings)


def run_recipe(
    path: Path,
    out: Path,
    public: Path | None,
    start: str | None = None,
    only: Sequence[str] = (),
    *,
    resume: bool = False,
) -> None:
    """Without `start`, the first phase begins with a new adapter shaped like the recipe's `like`."""
    try:
        recipe = tomllib.loads(path.read_text("utf-8"))
        phases = {
            name: Phase(name, **table | {"settings": Settings(**table.get("settings", {}))})
            for name, table in recipe["phases"].items()
        }
        chosen, corpus = [phases[name] for name in only or phases], Corpus(public)
        model = find_model(start or recipe["like"])
        plans = [_plan(phase, recipe["mixes"], corpus) for phase in chosen]
    except (tomllib.TOMLDecodeError, KeyError, TypeError) as error:
        raise InputError(f"The recipe {path} cannot be used: {error!r}.") from error
    teachers = [None if phase.teacher == PREVIOUS else find_model(phase.teacher) for phase in chosen]
    workspace = TaggerWorkspace(out, start_accelerator())
    workspace.open((recipe, start, only), resume=resume)
    previous, model = model, model if start else workspace.untrained(model, chosen[0].settings.seed)
    for phase, plan, teacher in zip(chosen, plans, teachers, strict=True):
        trained = workspace.step(model, f"after-{phase.name}")
        fit(model, trained, plan, Tagger(teacher or previous), phase.settings, workspace.accelerator)
        previous = model = trained
    workspace.keep(model, {"training": {"recipe": path.name, "start": start, "phases": [p.name for p in chosen]}})
