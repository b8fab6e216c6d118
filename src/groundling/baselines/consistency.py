"""Baselines that sample other answers to the question, and ask how far they agree."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy.special import expit
from scipy.stats import entropy

from groundling.baselines.base import Baseline, Scored
from groundling.baselines.confidence import surprise
from groundling.baselines.encoders import bert_score, nli
from groundling.baselines.subject import Array
from groundling.errors import ReplyError
from groundling.llm.chat import Reply
from groundling.text.rouge import rouge_l
from groundling.text.segments import sentences

_EIGEN_FLOOR = 0.001


def lexical_score(texts: Sequence[str]) -> float:
    return 1 - fmean(rouge_l(*pair) for pair in combinations(texts, 2))


def eigen_score(states: Array) -> float:
    return float(np.log10(np.linalg.eigvalsh(np.cov(states) + _EIGEN_FLOOR * np.eye(len(states)))).mean())


def semantic_entropy(texts: Sequence[str], masses: Array, entails: Callable[[list[str], list[str]], Array]) -> float:
    """Each text joins the first cluster whose first member it entails both ways."""
    left, totals = list(dict.fromkeys(texts)), []
    while left:
        first, *members = left
        if members:
            members = np.array(members, object)[entails([first] * len(members), members)].tolist()
        if members:
            members = np.array(members, object)[entails(members, [first] * len(members))].tolist()
        totals.append(masses[[text == first or text in members for text in texts]].sum())
        left = [text for text in left[1:] if text not in members]
    return float(entropy(totals))


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)]


class _Sampling(Baseline):
    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        raise NotImplementedError

    def score(self, question: str, answer: str) -> Scored:
        samples = self.subject.samples(question)
        if len(spoken := [each for each in samples if each.text.strip()]) < 2:
            raise ReplyError(f"{self.card.name} needs two or more samples with text in them, and has {len(spoken)}.")
        return Scored(self.compare(question, answer, spoken), samples)


class LexicalSimilarity(_Sampling):
    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        return lexical_score([each.text for each in samples])


class EigenScore(_Sampling):
    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        states = self.subject.states([(question, each.text) for each in samples])
        return eigen_score(states[:, states.shape[1] // 2])

    def squash(self, score: float) -> float:
        return float(expit(score))


class _WithNli(_Sampling):
    def prepare(self) -> None:
        super().prepare()
        self._nli = nli(self.device)


class SemanticEntropy(_WithNli):
    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        def entails(premises: list[str], hypotheses: list[str]) -> Array:
            found: Array = self._nli.chances(premises, hypotheses).argmax(1) == self._nli.classes["entailment"]
            return found

        masses = np.array([math.exp(-surprise(each.logprobs or [0])) for each in samples])  # without any, frequencies
        return semantic_entropy([f"{question} {each.text.strip()}" for each in samples], masses, entails)

    def squash(self, score: float) -> float:
        return 1 - math.exp(-score)


class SelfCheckNli(_WithNli):
    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        premises, hypotheses = zip(
            *((each.text, claim) for each in samples for claim in _sentences(answer)), strict=True
        )
        return float(self._nli.chances(premises, hypotheses)[:, self._nli.classes["contradiction"]].mean())


class SelfCheck(_Sampling):
    def prepare(self) -> None:
        super().prepare()
        self._bert = bert_score(self.device)

    def compare(self, question: str, answer: str, samples: list[Reply]) -> float:
        claims, others = _sentences(answer), [_sentences(each.text) for each in samples]
        texts = list(dict.fromkeys(text for each in (claims, *others) for text in each))
        tokens = dict(zip(texts, self._bert.embed(texts), strict=True))
        return 1 - fmean(
            max(self._bert.f1(tokens[claim], tokens[text]) for text in other) for claim in claims for other in others
        )
