"""Fine-tune a tagger on a user's cases, without its forgetting the rest."""

import random
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from groundling.detector import Detector
from groundling.errors import InputError, ModelError
from groundling.evaluation.comparison import Comparison
from groundling.evaluation.labelled import Labelled, Mistake, context_numbers
from groundling.evaluation.predictions import predict
from groundling.progress import progress
from groundling.tagger.catalog import find_model
from groundling.tagger.engine import Tagger
from groundling.text.context import Context
from groundling.training.batches import Sample
from groundling.training.corpus import GENERATED, Corpus
from groundling.training.examples import Answer, grouped
from groundling.training.fit import Settings, fit, plan_batches, start_accelerator
from groundling.training.tagger_workspace import TaggerWorkspace

_HELD_OUT = 0.2
_FEWEST_CONTEXTS = 5
_GENERAL_SETS = ("written_everyday", "written_short", "written_noclaim", GENERATED)
_GENERAL_SHARE = 0.3  # tokens of general data for each token of the user's
_HOLD = 0.6  # how much of the general data's labels come from the starting model


def labelled_by(teacher: Detector, items: Sequence[Labelled]) -> list[Labelled]:
    """The cases with the teacher's spans as their labels, less those that it cannot check."""
    labelled, failures = [], []
    reports = progress(teacher.check_many(item.case for item in items), len(items), label="Labelling")
    for item, report in zip(items, reports, strict=True):
        if report.error:
            failures.append(report.error.message)
        else:
            mistakes = tuple(Mistake(span.start, span.end, span.kind == "contradicted") for span in report.spans)
            labelled.append(replace(item, hallucinated=bool(mistakes), mistakes=mistakes))
    if failures:
        note = f"{teacher.model} could not label {len(failures)} of the {len(items)} cases. The first: {failures[0]}"
        if not labelled:
            raise ModelError(note)
        print(note, file=sys.stderr)
    return labelled


@dataclass(frozen=True)
class FineTuning:
    start: str
    out: Path
    epochs: int
    settings: Settings
    from_scratch: bool = False
    resume: bool = False

    def run(self, items: Sequence[Labelled]) -> list[dict[str, Any]] | None:
        """Train, and give the figures before and after on contexts that were held out (in the main process)."""
        before, rng = Detector(self.start), random.Random(self.settings.seed)
        card, teacher = find_model(self.start), before.load()
        assert isinstance(teacher, Tagger)
        _refuse_unusable(items, teacher)
        contexts = context_numbers(items).tolist()
        if (count := len(set(contexts))) < _FEWEST_CONTEXTS:
            raise InputError(f"Training needs cases from at least {_FEWEST_CONTEXTS} contexts, and there are {count}.")
        held = set(rng.sample(range(count), round(count * _HELD_OUT)))
        kept, held_out = ([i for i, n in zip(items, contexts, strict=True) if (n in held) == side] for side in (0, 1))
        own = [Sample(group) for group in grouped((item.case.context, Answer.of(item)) for item in kept)]
        corpus = Corpus()
        room = max(_GENERAL_SHARE * sum(sample.size() for sample in own), 2 * self.settings.batch_tokens)
        plan = plan_batches((own + _general(corpus, room, rng) for _ in range(self.epochs)), self.settings)

        workspace = TaggerWorkspace(self.out, start_accelerator())
        workspace.open((self.start, self.from_scratch, self.settings, plan), resume=self.resume)
        start = workspace.untrained(card, self.settings.seed) if self.from_scratch else card
        trained = workspace.step(start, "trained")
        fit(start, trained, plan, teacher, self.settings, workspace.accelerator)
        facts = {"start": None if self.from_scratch else self.start, "cases": len(kept), "epochs": self.epochs}
        workspace.keep(trained, {"training": facts | asdict(self.settings)})
        if not workspace.accelerator.is_main_process:
            return None
        runs = {"before": [predict(before, held_out)], "after": [predict(Detector(self.out), held_out)]}
        return Comparison(held_out, runs=runs).summaries()


def _refuse_unusable(items: Sequence[Labelled], tagger: Tagger) -> None:
    for item in items:
        try:
            tagger.inquiry(item.case.answer, Context(item.case.context), "")
        except InputError as error:
            raise InputError(f"The case {item.id} cannot be trained on: {error}") from error


def _general(corpus: Corpus, room: float, rng: random.Random) -> list[Sample]:
    pool = [Sample(group, _HOLD) for name in _GENERAL_SETS for group in corpus.sample(name, 0.5, rng)]
    rng.shuffle(pool)
    return [sample for sample in pool if (room := room - sample.size()) > 0]
