"""A tokenised context, and the windows in which a long one is read."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from groundling.tagger.architecture import Ints
from groundling.tagger.reader import Window
from groundling.tagger.tokens import NEWLINE, Tokens
from groundling.text.context import Context
from groundling.text.search import Index

WHOLE_TOKENS = 2048  # a context up to this long is one window
_CHUNK_TOKENS = 64
_LONGEST_CHUNK = 256
_FOCUS_TOKENS = 1024
_SWEEP_TOKENS = 768
_RIVALS = 3  # chunks for each claim
_RIVAL_SHARE = 0.6  # of the best chunk's score
_ON_TOPIC, _NEAR_TOPIC = 0.4, 0.3  # of the best chunk's match with the whole answer
_MOST_OF_A_CLAIM = 0.5


class Document:
    """A long context is cut into chunks of a few sentences, rows or fields; a window is some chunks in their order."""

    def __init__(
        self, context: Context, tokens: Tokens, english_words: set[str], number_spellings: dict[str, list[str]]
    ) -> None:
        self.context = context
        self.tokens = tokens
        self.english_words = english_words
        self.number_spellings = number_spellings
        self.is_long = len(tokens) > WHOLE_TOKENS
        self._part_starts = tokens.containing([part.start for part in context.parts])

    def whole(self) -> Window:
        return Window(self.tokens.ids, np.arange(len(self.tokens)))

    def parts_at(self, tokens: Ints) -> Ints:
        """The index in `context.parts` of each token."""
        return (np.searchsorted(self._part_starts, tokens, "right") - 1).clip(min=0)

    def chunks_at(self, tokens: Ints) -> Ints:
        return np.searchsorted(self._edges, tokens, "right") - 1

    @cached_property
    def _block_starts(self) -> Ints:
        return self._part_starts[[part.opens_block for part in self.context.parts]]

    @cached_property
    def _edges(self) -> Ints:
        """Each chunk's first token, and the end."""
        starts = [0]
        for part, start in zip(self.context.parts[1:], self._part_starts[1:].tolist(), strict=True):
            if start - starts[-1] >= (1 if part.opens_block else _CHUNK_TOKENS):
                starts.append(start)
        end = len(self.tokens)
        return np.array([*(at for a, b in pairwise([*starts, end]) for at in range(a, b, _LONGEST_CHUNK)), end])

    @cached_property
    def _block_heads(self) -> Ints:
        """For each chunk, the one that opens its block: a table's header, an object's name, a paragraph's subject."""
        opens = np.isin(self._edges[:-1], self._block_starts)
        return np.maximum.accumulate(np.arange(len(opens)) * opens)

    @cached_property
    def index(self) -> Index:
        firsts, offsets = self._edges[:-1], self.tokens.offsets
        chunks = zip(self.parts_at(firsts), offsets[firsts, 0], offsets[self._edges[1:] - 1, 1], strict=True)
        return Index(f"{self.context.parts[part].path or ''} {self.context.text[a:b]}" for part, a, b in chunks)

    def relevant(self, claims: list[set[str]], topic: set[str]) -> list[int]:
        """Chunks worth reading, best first, given the terms of each claim and of the question and answer together.

        Unrelated text sways the network, and the sweep can still find what is left out, so this is sparing.
        """
        # A chunk whose neighbours match too is more likely the source than one that shares words by chance.
        scores = self.index.scores(topic)
        prior = np.sqrt(scores * np.convolve(scores, [0.25, 0.5, 1, 0.5, 0.25])[2:-2])
        prior /= max(prior.max(), 1e-6)
        ranks = np.where(prior >= _ON_TOPIC, prior, 0)
        for claim in claims:
            scores = self.index.scores(claim)
            convincing = (prior >= _NEAR_TOPIC) | (scores >= self.index.full_score(claim) * _MOST_OF_A_CLAIM)
            weighed = scores * (0.25 + prior) * convincing
            best = np.argsort(-weighed, kind="stable")[:_RIVALS]
            share = weighed[best] / max(weighed.max(), 1e-6)
            ranks[best] = np.maximum(ranks[best], np.where(share >= _RIVAL_SHARE, 1 + share + prior[best], 0))
        ranked = np.argsort(-ranks, kind="stable")
        chosen = ranked[: max(1, np.count_nonzero(ranks > 1))].tolist()
        heads = self._block_heads
        beside = [
            other
            for step in (-1, 1, -2, 2)
            for chunk in chosen
            if 0 <= (other := chunk + step) < len(heads) and heads[other] == heads[chunk]
        ]
        return [*chosen, *heads[chosen].tolist(), *beside, *ranked[: np.count_nonzero(ranks)].tolist()]

    def window(self, chunks: Iterable[int], budget: int = _FOCUS_TOKENS) -> Window:
        """As many of the chunks as fit, taken in the order given and laid out in the context's."""
        taken: set[int] = set()
        for chunk in chunks:
            size = self._edges[chunk + 1] - self._edges[chunk] + 2
            if chunk not in taken and (size <= budget or not taken):
                taken.add(chunk)
                budget -= size
        ids: list[int] = []
        sources: list[int] = []
        for chunk in sorted(taken):
            start, end = self._edges[chunk : chunk + 2]
            while chunk + 1 not in taken and end > start + 1 and self.tokens.ids[end - 1] == NEWLINE:
                end -= 1  # it led to text that is left out
            if sources and chunk - 1 not in taken:
                ids += [NEWLINE] * 2
                sources += sources[-1:] * 2
            ids += self.tokens.ids[start:end].tolist()
            sources += range(start, end)
        return Window(np.array(ids), np.array(sources))

    def sweep(self) -> Iterator[slice]:
        """Runs of chunks that cover the context."""
        firsts = np.flatnonzero(np.diff(self._edges[:-1] // _SWEEP_TOKENS, prepend=-1)).tolist()
        for first, end in pairwise([*firsts, len(self._edges) - 1]):
            yield slice(first, end)
