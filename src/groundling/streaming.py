"""Check an answer as it arrives, a sentence at a time."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from groundling.engine import LONGEST_ANSWER, NO_CLAIM, Finding
from groundling.errors import InputError, LanguageError, refuse_over
from groundling.records import Span
from groundling.text.segments import LONGEST_SENTENCE, sentences

_LEAD = 400  # characters of earlier sentences that are read again, so that pronouns have something to refer to
_LONGEST_FOREIGN = 2 * LONGEST_SENTENCE


class Stream:
    """Each new sentence is read with only a few before it, so its cost does not grow with the answer."""

    def __init__(self, read: Callable[[str, int], Finding]) -> None:
        """`read(text, since)` checks a text from an offset on."""
        self._read = read
        self.text = ""
        self._open = 0  # where the unfinished sentence begins
        self._checked = 0
        self._starts: list[int] = []
        self._so_far = NO_CLAIM

    def add(self, chunk: str | None) -> list[int]:
        """Take a chunk, and say where the sentences that it finishes end. Chat SDKs send None for no text."""
        if not isinstance(chunk, str | None):
            raise InputError(f"A chunk must be a string, not {type(chunk).__name__}. Pass each chunk's text.")
        self.text += chunk or ""
        refuse_over(LONGEST_ANSWER, len(self.text), "answer", "characters")
        found = list(sentences(self.text, self._open))
        if found and "\n" not in self.text[found[-1][1] :]:
            found.pop()  # only what follows shows that a full stop ends a sentence
        self._starts += [start for start, _ in found]
        self._open = found[-1][1] if found else self._open
        return [end for _, end in found]

    def check_to(self, end: int) -> Finding | None:
        """All that has been found up to `end`. None while a sentence waits for more text to show its language."""
        lead = min(self._starts[bisect_left(self._starts, self._checked - _LEAD)], self._checked)
        try:
            found = self._read(self.text[lead:end], self._checked - lead)
        except LanguageError:
            if end - self._checked > _LONGEST_FOREIGN:
                raise
            return None
        spans: tuple[Span, ...] = tuple(replace(s, start=s.start + lead, end=s.end + lead) for s in found.spans)
        before, self._checked = self._so_far, end
        self._so_far = Finding(
            max(before.risk, found.risk), before.spans + spans, before.makes_no_claim and found.makes_no_claim
        )
        return self._so_far
