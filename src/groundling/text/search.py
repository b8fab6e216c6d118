"""Rank the chunks of a long context by the words that they share with a claim."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from groundling.text.context import Context, Part

_TERM = regex.compile(r"\d+(?:[.,]\d+)*|\p{Lu}?\p{Ll}+|\p{L}+")
_STEM = 5  # letters; a crude stemmer that is enough to rank by
_STOP_WORDS = frozenset(
    _TERM.findall(
        """a an the and or but if of to in on at by for with from as is are was were be been has have had do does did it
        its this that these those there they their he she his her you your we our i not no can will would may also than
        then which who what when where how so such about s t"""
    )
)


def terms(text: str) -> set[str]:
    """The stems of the content words, and each pair of neighbours among them."""
    words = (word.lower() for word in _TERM.findall(text))
    stems = [
        w.replace(",", "") if w[0].isdigit() else w.removesuffix("s")[:_STEM] for w in words if w not in _STOP_WORDS
    ]
    return {*stems, *map(" ".join, pairwise(stems))}


class Index:
    def __init__(self, chunks: Iterable[str]) -> None:
        postings = defaultdict(list)
        self._count = 0
        for chunk in chunks:
            for term in terms(chunk):
                postings[term].append(self._count)
            self._count += 1
        self._postings = dict(postings)

    def scores(self, query: set[str]) -> NDArray[np.float32]:
        """For each chunk, the rarity of the query's terms that it holds, summed."""
        scores = np.zeros(self._count, np.float32)
        for term in sorted(query & self._postings.keys()):  # a fixed order keeps the sum's rounding the same
            scores[self._postings[term]] += self._weight(term)
        return scores

    def full_score(self, query: set[str]) -> float:
        """What a chunk that held every term would score."""
        return sum(map(self._weight, sorted(query)))

    def _weight(self, term: str) -> float:
        return math.log1p(self._count / len(self._postings.get(term, [0]))) * (0.5 if " " in term else 1)


def nearest_part(context: Context, text: str) -> Part:
    """The sentence, row or field that shares most with a text."""
    index = Index(f"{part.path or ''} {context.text[slice(*part.value)]}" for part in context.parts)
    return context.parts[int(index.scores(terms(text)).argmax())]
