"""Turn groups into what the network reads and what it should say, through the engine's own preparation."""

import random
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from groundling.errors import InputError
from groundling.tagger.architecture import Floats, Ints
from groundling.tagger.engine import Tagger
from groundling.tagger.network import AnswerInput
from groundling.tagger.tokens import answer_input, context_input
from groundling.tagger.windows import answer_windows
from groundling.text.context import Context
from groundling.training.examples import Answer, Group, augment, thin

UNKNOWN = -1.0
_THINNED_SHARE = 0.15


@dataclass(frozen=True)
class Sample:
    """A group, and how much of its token labels come from the teacher rather than from the data."""

    group: Group
    teacher_share: float = 0.0

    def size(self) -> int:
        """Roughly, in tokens."""
        context = min(len(str(self.group.context)) // (4 if isinstance(self.group.context, str) else 3), 2048)
        return context + sum(len(answer.text) // 5 + len(answer.question) // 4 + 4 for answer in self.group.answers)


@dataclass
class Batch:
    contexts: list[Ints] = field(default_factory=list)
    answers: list[list[AnswerInput]] = field(default_factory=list)
    token_targets: list[Floats] = field(default_factory=list)
    """For each answer, (tokens, 2): unsupported; contradicted. UNKNOWN outside the answer."""
    places: list[slice] = field(default_factory=list)
    answer_targets: list[tuple[float, float, float]] = field(default_factory=list)
    """For each answer: hallucinated; the weight of that; makes no claim."""

    def loss(self, logits: Tensor) -> Tensor:
        """Summed over the batch. An answer counts through each token and through its worst one."""

        def known(scores: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
            losses = functional.binary_cross_entropy_with_logits(scores, targets.clamp(min=0), reduction="none")
            return (losses * (targets != UNKNOWN) * weights).sum()

        sizes = [len(targets) for targets in self.token_targets]
        unsupported, contradicted = logits.new_tensor(np.concatenate(self.token_targets)).unbind(1)
        hallucinated, verdict_weights, abstains = logits.new_tensor(self.answer_targets).unbind(1)
        # Without this, long answers would drown out short ones.
        weights = np.repeat([max(1, (60 / (place.stop - place.start)) ** 0.5) for place in self.places], sizes)
        own = [whole[place] for whole, place in zip(torch.split(logits, sizes), self.places, strict=True)]
        return (
            known(logits[:, 0], unsupported, logits.new_tensor(weights))
            + known(torch.stack([each[:, 0].max() for each in own]), hallucinated, verdict_weights)
            + 0.2 * known(logits[:, 1], contradicted)
            + 2 * known(torch.stack([each[:, 2].mean() for each in own]), abstains)
        )


def _token_labels(answer: Answer, token_ranges: Ints) -> Floats:
    labels = np.full((len(token_ranges), 2), UNKNOWN, np.float32)
    if answer.mistakes or not answer.hallucinated:
        labels[:, 0] = 0
    for mistake in answer.mistakes:
        hit = (token_ranges[:, 1] > mistake.start) & (token_ranges[:, 0] < mistake.end)
        labels[hit] = 1, UNKNOWN if mistake.contradicted is None else mistake.contradicted
    return labels


def make_batch(samples: list[Sample], teacher: Tagger, others: list[str], rng: random.Random) -> Batch:
    """Every tagger shares one tokenizer, so the teacher also prepares the cases. `others` are unrelated passages."""
    batch = Batch()
    for sample in samples:
        group = augment(sample.group, others, rng)
        thinned = sample.teacher_share > 0 and rng.random() < _THINNED_SHARE
        context = Context(thin(group.context, rng) if thinned else group.context)
        for answer in group.answers:
            _add(batch, answer, context, teacher, 1.0 if thinned else sample.teacher_share, labelled=not thinned)
    return batch


def _add(batch: Batch, answer: Answer, context: Context, teacher: Tagger, share: float, *, labelled: bool) -> None:
    try:
        inquiry = teacher.inquiry(answer.text, context, answer.question)
    except InputError:  # what would not be served is not trained on
        return
    if not inquiry:
        return
    all_labels, pieces = _token_labels(answer, inquiry.token_ranges), list(answer_windows(inquiry.claims))
    for start, claims in pieces:
        window, piece = inquiry.window(claims), slice(start, claims[-1].tokens.stop)
        labels = all_labels[piece].copy()
        placed = bool((labels[:, 0] != UNKNOWN).all())
        verdict = float(labels[:, 0].max()) if placed else 1.0 if len(pieces) == 1 else UNKNOWN
        if share:
            soft = teacher.reader.read(window, inquiry.question, inquiry.answer[piece]).risks
            labels[:, 0] = (1 - share) * labels[:, 0] + share * soft if placed else soft
        ids, roles, place = answer_input(window.ids, inquiry.question, inquiry.answer[piece], teacher.reader.fold)
        if not batch.contexts or not np.array_equal(batch.contexts[-1][1:-1], window.ids):
            batch.contexts.append(context_input(window.ids))
            batch.answers.append([])
        batch.answers[-1].append((ids, roles))
        batch.token_targets.append(np.pad(labels, ((place.start, 1), (0, 0)), constant_values=UNKNOWN))
        batch.places.append(place)
        abstains = UNKNOWN if answer.abstains is None else float(answer.abstains and not answer.hallucinated)
        batch.answer_targets.append((verdict, 2 if placed else 6, abstains) if labelled else (UNKNOWN, 0, UNKNOWN))
