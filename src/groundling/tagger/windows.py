"""Read an answer of any length against a context of any length, in linear time.

A short context is read whole. From a long one, the chunks that share words with the answer are gathered into one
window, so that a sentence can rest on far passages and unrelated ones stay out. Support can also be a paraphrase that
shares no words, so any sentence still in doubt is then read against every window of the context. A window that seems
to support it does not clear it, since among hundreds one will by chance: it names the chunks that it relied on, and the
sentence is judged again with those added.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from groundling.tagger.architecture import Floats, Ints
from groundling.tagger.document import WHOLE_TOKENS, Document
from groundling.tagger.reader import Reader, Reading, Window
from groundling.text.search import terms

_ANSWER_TOKENS = 512  # the longest answer that is read in one piece
_PIECE_TOKENS = 320
_LEAD_TOKENS = 96  # of earlier sentences, so that a piece's pronouns have something to refer to
_DOUBT = 0.5  # fixed, so that a risk does not depend on the threshold
_CLEARED = 0.25  # added text moves a risk a little either way, so only plain support overturns a doubt
_SWEPT_TOKENS = 384
_LEADS_PER_CLAIM = 2
_CACHED_TOKENS = 4096


@dataclass(frozen=True)
class Claim:
    """A sentence or line of the answer."""

    text: str
    tokens: slice


def answer_windows(claims: list[Claim]) -> Iterator[tuple[int, list[Claim]]]:
    """The claims in runs, each with the token at which its reading starts."""
    room = _PIECE_TOKENS if claims[-1].tokens.stop > _ANSWER_TOKENS else _ANSWER_TOKENS
    first = 0
    for end in range(1, len(claims) + 1):
        start = claims[first].tokens.start
        if end == len(claims) or claims[end].tokens.stop - start > room:
            lead = first
            while lead and start - claims[lead - 1].tokens.start <= _LEAD_TOKENS:
                lead -= 1
            yield claims[lead].tokens.start, claims[first:end]
            first = end


@dataclass(frozen=True)
class Inquiry:
    """One answer being read against one document."""

    reader: Reader
    document: Document
    question: Ints
    question_text: str
    answer: Ints
    token_ranges: Ints
    """(tokens, 2): what each token of `answer` stands for in the caller's text."""
    claims: list[Claim]

    def read(self, *, quick: bool) -> Reading:
        pieces = list(answer_windows(self.claims))
        reading = Reading.join([self._read_piece(start, claims) for start, claims in pieces])
        if not self.document.is_long or (quick and not self._fits_cache):
            return reading
        risks = reading.risks
        leads = self._sweep([claim for claim in self.claims if risks[claim.tokens].max() >= _DOUBT], risks)
        for start, claims in pieces:
            if chunks := [chunk for claim in claims for chunk in leads.get(claim.tokens.start, [])]:
                second, offset = self._read_piece(start, claims, chunks), claims[0].tokens.start
                for claim in claims:
                    again = second[claim.tokens.start - offset : claim.tokens.stop - offset]
                    if claim.tokens.start in leads and again.risks.max() < _CLEARED:
                        reading[claim.tokens] = again
        return reading

    @property
    def _fits_cache(self) -> bool:
        return len(self.document.tokens) <= _CACHED_TOKENS

    def _scores(self, text: str) -> Floats:
        return self.document.index.scores(terms(text))

    def window(self, claims: list[Claim], extra_chunks: Sequence[int] = ()) -> Window:
        """What some claims are read against."""
        if not self.document.is_long:
            return self.document.whole()
        each = [terms(claim.text) for claim in claims]
        focus = self.document.window(self.document.relevant(each, terms(self.question_text).union(*each)))
        if not extra_chunks:
            return focus
        return self.document.window([*extra_chunks, *self.document.chunks_at(focus.sources).tolist()], WHOLE_TOKENS)

    def _read_piece(self, start: int, claims: list[Claim], extra_chunks: Sequence[int] = ()) -> Reading:
        window = self.window(claims, extra_chunks)
        reading = self.reader.read(window, self.question, self.answer[start : claims[-1].tokens.stop])
        return reading[claims[0].tokens.start - start :]

    def _sweep(self, doubted: list[Claim], risks: Floats) -> dict[int, list[int]]:
        """For each claim (by its first token) that some window seems to support, the chunks to judge it again with."""
        if not doubted:
            return {}
        runs = list(self.document.sweep())
        fit = np.array([np.maximum.reduceat(self._scores(c.text), [run.start for run in runs]) for c in doubted])
        found: dict[int, list[tuple[float, list[int]]]] = {}
        for run, scores in zip(runs, fit.T, strict=True):
            # One pass for each window keeps the time linear. If the claims do not all fit, the likeliest go.
            order = np.argsort(-scores, kind="stable")
            sizes = np.cumsum([doubted[i].tokens.stop - doubted[i].tokens.start for i in order])
            packed = [doubted[i] for i in sorted(order[: max(1, np.count_nonzero(sizes <= _SWEPT_TOKENS))])]
            window = self.document.window(range(run.start, run.stop), 2 * WHOLE_TOKENS)
            answer = np.concatenate([self.answer[claim.tokens] for claim in packed])
            reading = self.reader.read(window, self.question, answer, keep=self._fits_cache)
            for claim in packed:
                in_doubt = risks[claim.tokens] >= _DOUBT
                own, reading = reading[: len(in_doubt)], reading[len(in_doubt) :]
                if (risk := float(own.risks[in_doubt].mean())) < _DOUBT:
                    votes = np.bincount(self.document.chunks_at(own.looks_at.ravel()), own.attention.ravel())
                    chunks = np.argsort(-votes, kind="stable")[: min(2, np.count_nonzero(votes))].tolist()
                    found.setdefault(claim.tokens.start, []).append((risk, chunks))
        return {
            start: [chunk for _, chunks in sorted(leads)[:_LEADS_PER_CLAIM] for chunk in chunks]
            for start, leads in found.items()
        }
