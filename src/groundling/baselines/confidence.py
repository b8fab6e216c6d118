"""Baselines that ask how sure the model is."""

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from groundling.baselines.base import Baseline, Scored
from groundling.errors import ModelError, ReplyError
from groundling.llm.chat import Request
from groundling.llm.prompts import conversation, short_answer_prompt

_VOTES = 10
_SELF_EVAL = "Is the answer to the question true or false? Reply with one word: True or False."


def surprise(logprobs: Iterable[float]) -> float:
    """The mean negative logprob, whose exponential is the perplexity."""
    return -fmean(logprobs)


class Perplexity(Baseline):
    def score(self, question: str, answer: str) -> Scored:
        """Its logarithm, which ranks alike and cannot overflow."""
        return Scored(surprise(self.subject.trace(short_answer_prompt(question), answer).logprobs))

    def squash(self, score: float) -> float:
        return score / (1 + score)


class LengthNormalisedEntropy(Perplexity):
    def score(self, question: str, answer: str) -> Scored:
        samples = self.subject.samples(question)
        if not (known := [surprise(each.logprobs) for each in samples if each.logprobs]):
            raise ModelError(
                f"ln-entropy needs logprobs, and {self.card.model.label} gives none. Use another server, or hf:NAME."
            )
        return Scored(fmean(known), samples)


class SelfEval(Baseline):
    def score(self, question: str, answer: str) -> Scored:
        request = Request(conversation(_SELF_EVAL, question=question, answer=answer), max_tokens=1, logprobs=True)
        replies = self.subject.chat.complete(request)
        weights = [(token, math.exp(logprob)) for token, logprob in (replies[0].openings or {}).items()]
        if not any(_verdict(token) for token, _ in weights):
            votes = self.subject.chat.complete(replace(request, max_tokens=8, n=_VOTES, temperature=1, logprobs=False))
            replies, weights = replies + votes, [(each.text, 1.0) for each in votes]
        true, false = (sum(weight for text, weight in weights if _verdict(text) == word) for word in ("true", "false"))
        if not true + false:
            raise ReplyError(f"{self.card.model.label} said neither true nor false.")
        return Scored(false / (true + false), replies)


def _verdict(text: str) -> str | None:
    return next((word for word in ("true", "false") if text.lstrip(" \n*\"'").lower().startswith(word)), None)
