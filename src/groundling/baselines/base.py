"""What the baselines share: a score becomes a risk, and labelled cases are split to fit and to tune on."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from groundling.baselines.catalog import BASELINES, BaselineCard
from groundling.baselines.subject import Array, Pair, Subject
from groundling.concurrency import in_order
from groundling.engine import NO_CLAIM, Engine, Finding
from groundling.errors import InputError
from groundling.llm.chat import Reply, total_usage
from groundling.records import Span
from groundling.text.segments import Range
from groundling.text.words import Words

Arrays = dict[str, Array]
_TUNING_SHARE = 0.2
_FEWEST_OF_A_KIND = 10


@dataclass(frozen=True)
class Example:
    question: str
    answer: str
    hallucinated: bool
    context: str = ""
    mistakes: Sequence[Range] | None = None


class Scored(NamedTuple):
    value: float
    """As the method defines it. Higher is more likely made up."""
    replies: Sequence[Reply] = ()


def pairs(examples: Sequence[Example]) -> list[Pair]:
    return [(each.question, each.answer) for each in examples]


def labels(examples: Sequence[Example]) -> Array:
    return np.array([each.hallucinated for each in examples])


class Baseline(Engine):
    def __init__(self, card: BaselineCard, device: str) -> None:
        self.card, self.device = card, device
        self.fitted: Mapping[str, Array] = card.fitted
        self.prepare()

    def prepare(self) -> None:
        """Load what is needed, so that a missing model fails the run and not each case."""
        self.subject = Subject(self.card.model, self.card.method, self.device)

    def score(self, question: str, answer: str) -> Scored:
        raise NotImplementedError

    def squash(self, score: float) -> float:
        """To between 0 and 1, in the same order, for use before any fitting."""
        return score

    def learn(self, training: Sequence[Example], tuning: Sequence[Example]) -> Arrays:
        raise NotImplementedError

    def judge(self, answer: str, question: str, threshold: float) -> Finding:
        if not answer.strip():
            return NO_CLAIM
        value, replies = self.score(question, answer)
        risk = expit(self.fitted["line"] @ (value, 1)) if "line" in self.fitted else self.squash(value)
        return Finding(round(float(np.clip(risk, 0, 1)), 4), (), usage=total_usage(replies) if replies else None)

    def fit(self, examples: Sequence[Example], seed: int = 0) -> Arrays:
        """What the method learns, if anything, and a logistic line that puts its two classes either side of 0.5."""
        entry, tuning = BASELINES[self.card.name], [each for each in examples if each.answer.strip()]
        if min(np.bincount(labels(tuning).astype(int), minlength=2)) < _FEWEST_OF_A_KIND:
            raise InputError(f"Fitting needs at least {_FEWEST_OF_A_KIND} hallucinated cases, and as many others.")
        self.fitted = {}
        if entry.learns:
            training, tuning = _split(tuning, seed)
            self.fitted = self.learn(training, tuning)
        if entry.task == "check":
            return dict(self.fitted)
        scores = np.array(list(in_order(lambda pair: self.score(*pair).value, pairs(tuning), self.card.concurrency)))
        scale = scores.std() or 1
        line = LogisticRegression(class_weight="balanced").fit(scores[:, None] / scale, labels(tuning))
        return {**self.fitted, "line": np.array([line.coef_[0, 0] / scale, line.intercept_[0]])}


def _split(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """By context or question, with both classes on each side."""
    keys, rng = list(dict.fromkeys(each.context or each.question for each in examples)), random.Random(seed)
    for _ in range(20):
        held = set(rng.sample(keys, round(len(keys) * _TUNING_SHARE)))
        training, tuning = ([e for e in examples if ((e.context or e.question) in held) == side] for side in (0, 1))
        if len(set(labels(training))) == len(set(labels(tuning))) == 2:
            return training, tuning
    raise InputError(f"The cases come from only {len(keys)} questions or contexts, too few to set some aside.")


def token_finding(answer: str, ranges: Array, risks: Array, threshold: float, since: int | None) -> Finding:
    """For the baselines that mark tokens. They do not tell kinds apart, so every span is called baseless."""
    words = Words.of(answer, ranges, risks, since or 0)
    spans = (Span(start, end, answer[start:end], risk, "baseless") for start, end, risk in words.flagged(threshold))
    return Finding(words.risk, tuple(spans), word_risks=words.listed())
