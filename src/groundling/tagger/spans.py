"""From the risks of tokens to spans of whole words."""

from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from groundling.records import Span
from groundling.tagger.architecture import Floats, Ints
from groundling.tagger.document import Document
from groundling.tagger.evidence import find_evidence
from groundling.tagger.reader import Reading
from groundling.tagger.search import terms
from groundling.text.segments import WORD, sentences

_PUNCTUATION = regex.compile(r"[\p{P}`|]+")
_SPREAD = 0.85  # a span takes in neighbours whose risk is this share of the threshold


def _overlapping(token_ranges: Ints, ranges: Ints) -> Ints:
    """For each range of the answer, the first token that overlaps it and the one after the last."""
    firsts = np.searchsorted(token_ranges[:, 1], ranges[:, 0], "right")
    return np.stack((firsts, np.searchsorted(token_ranges[:, 0], ranges[:, 1], "left")), 1)


@dataclass(frozen=True)
class Words:
    """The words and signs of an answer. Each has the highest risk among its tokens."""

    answer: str
    token_ranges: Ints
    ranges: Ints
    risks: NDArray[np.float64]
    can_be_wrong: NDArray[np.bool_]
    """False for punctuation, which a span may hold but not begin or end with."""

    @classmethod
    def of(cls, answer: str, token_ranges: Ints, token_risks: Floats, since: int) -> "Words":
        """Those from the offset `since` on."""
        found = list(WORD.finditer(answer, since))
        ranges = np.array([word.span() for word in found])
        listed = token_risks.tolist()
        risks = [max(listed[first:end], default=0) for first, end in _overlapping(token_ranges, ranges).tolist()]
        can_be_wrong = np.array([not _PUNCTUATION.fullmatch(word[0]) for word in found])
        return cls(answer, token_ranges, ranges, np.round(risks, 4), can_be_wrong | ~can_be_wrong.any())

    @property
    def risk(self) -> float:
        """The answer's: that of its most doubtful word."""
        return float(self.risks[self.can_be_wrong].max())

    def flagged(self, threshold: float) -> list[tuple[int, int, float]]:
        """Each span's start, end and risk."""
        edges = np.flatnonzero(np.diff(self.risks >= threshold * _SPREAD, prepend=False, append=False))
        found = []
        for first, end in edges.reshape(-1, 2):
            words = first + np.flatnonzero(self.can_be_wrong[first:end])
            if (risk := float(self.risks[words].max(initial=0))) >= threshold:
                found.append((int(self.ranges[words[0], 0]), int(self.ranges[words[-1], 1]), risk))
        return found

    def tokens(self, start: int, end: int) -> slice:
        return slice(*_overlapping(self.token_ranges, np.array([[start, end]]))[0].tolist())


def find_spans(words: Words, reading: Reading, document: Document, threshold: float) -> tuple[Span, ...]:
    answer, spans = words.answer, []
    claims = np.array(list(sentences(answer)))
    for start, end, risk in words.flagged(threshold):
        first, stop = _overlapping(claims, np.array([[start, end]]))[0]
        opens, closes = claims[first, 0], claims[stop - 1, 1]
        tokens = words.tokens(start, end)
        about = terms(f"{answer[opens:start]} {answer[end:closes]}")
        evidence = find_evidence(reading, document, tokens, words.tokens(opens, closes), about)
        if reading.logits[tokens, 1].mean() >= 0:
            spans.append(Span(start, end, answer[start:end], risk, "contradicted", evidence))
        else:
            related = terms(answer[opens:closes]) & terms(f"{evidence.path or ''} {evidence.text}")
            spans.append(Span(start, end, answer[start:end], risk, "baseless", evidence if related else None))
    return tuple(spans)
