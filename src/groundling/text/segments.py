"""Cut text into words and sentences, as half-open ranges of code points."""

from collections.abc import Iterator

import regex

Range = tuple[int, int]

LONGEST_SENTENCE = 600  # characters; text with no stops is cut at a comma or a space

WORD = regex.compile(
    r"""
    (?: (?<![\w.,%)])[-−] (?=\p{Sc}?\d) )? \p{Sc}? \w+                   # -$95
    (?: (?: ['’-] | (?<=\d)[.,:/](?=\d) ) \w+ )* %?                      # don't, well-known, 1,200.50, 9:30, 5%
    | (?=\S)\X                                                           # any other sign, or a whole emoji
    """,
    regex.VERBOSE,
)
_SENTENCE_END = regex.compile(
    r"""
    [\r\n]
    | (?<!\b (?: \p{Lu} | Mrs? | Ms | Dr | Prof | St | Mt | Jr | Sr | Gen | Gov | Sen | Rep | Lt | Sgt | vs
          | e\.g | i\.e | Jan | Feb | Aug | Sept? | Oct | Nov | Dec | approx | Fig | ^[ \t]{0,8}\d{1,3} ) (?=\.) )
      (?<![.!?]) [.!?]++ ["'”’)\]*]*+ (?= [\p{Zs}\t]++ [^\p{Ll}\s] )
    | [。！？]
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_SURROGATE = regex.compile("[\ud800-\udfff]")
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)


def encodable(text: str) -> str:
    """With a stand-in for half an emoji, as cut strings have. Offsets hold."""
    return _SURROGATE.sub("\ufffd", text)


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Range]:
    """The sentences and lines of `text[start:end]`, without outer space. They cover every other character."""
    end = len(text) if end is None else end
    for stop in (*(match.end() for match in _SENTENCE_END.finditer(text, start, end)), end):
        while start < stop:
            cut = stop if stop - start <= LONGEST_SENTENCE else _pause(text, start, start + LONGEST_SENTENCE)
            if found := _TRIMMED.search(text, start, cut):
                yield found.span()
            start = cut


def _pause(text: str, start: int, end: int) -> int:
    """The best place to break in the second half of `text[start:end]`."""
    for mark in (". ", "; ", ", ", " "):
        if (found := text.rfind(mark, (start + end) // 2, end)) >= 0:
            return found + len(mark)
    return end
