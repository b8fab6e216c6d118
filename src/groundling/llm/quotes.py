"""Find a model's quotes in the text that it quoted."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from groundling.llm.replies import Quote
from groundling.text.segments import WORD, Range, encodable

_ALIKE = str.maketrans("‘’“”–—−", "''\"\"---")


def _folded(text: str) -> str:
    return "".join(encodable(text).translate(_ALIKE).lower().replace("ς", "σ").split())


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = text.find(part) if part else -1
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


class Quoted:
    """A text in which quotes are found though their case, spaces or typographic signs differ."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = list(map({character: _folded(character) for character in set(text)}.__getitem__, text))
        self._folded = "".join(pieces)
        self._places = [index for index, piece in enumerate(pieces) for _ in piece]

    @cached_property
    def _word_edges(self) -> set[int]:
        return {edge for word in WORD.finditer(self.text) for edge in word.span()}

    def find(self, quote: str, before: str = "", used: Iterable[Range] = ()) -> Range | None:
        """The first occurrence that follows `before`, is whole words, is not `used` and is exact, in that order."""
        wanted, lead, taken = _folded(quote), _folded(before), list(used)

        def place(at: int) -> Range:
            return self._places[at], self._places[at + len(wanted) - 1] + 1

        def faults(at: int) -> tuple[bool, ...]:
            start, end = place(at)
            return (
                not self._folded.endswith(lead, 0, at),
                not {start, end} <= self._word_edges,
                any(start < other_end and other_start < end for other_start, other_end in taken),
                self.text[start:end] != quote,
            )

        best = min(_occurrences(wanted, self._folded), key=faults, default=None)
        return None if best is None else place(best)


def locate(quotes: Iterable[Quote], answer: str) -> list[Range | None]:
    """Where each quote is in the answer, or None for one that is not there."""
    quoted, found = Quoted(answer), []
    used: list[Range] = []
    for each in quotes:
        found.append(place := quoted.find(each.quote, each.before, used))
        used += [place] if place else []
    return found
