"""Restate an answer in the forms that the network reads best, keeping the way back to the caller's text.

The network compares spellings, so it doubts "3450.0" beside "$3,450.00", and it takes citation marks and JSON syntax
for claims. Only notation changes here: whether a number is attached to the right thing is still the network's to judge.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import regex

from groundling.tagger.architecture import Ints
from groundling.text.fields import fields, is_json
from groundling.text.segments import Range


class _Edit(NamedTuple):
    start: int
    end: int
    new: str
    stands_for: Range | None = None
    """The text that takes the new text's risk, where that is not what was replaced."""


_NUMBER = re.compile(
    r"(?<![\w.,:/])(?P<whole>[1-9]\d{0,2}(?:,\d{3}){1,6}|[1-9]\d{0,20}|0)(?P<fraction>\.\d{1,9})?"
    r"(?: (?P<scale>thousand|million|billion|trillion)\b)?(?![\w/]|[.,:]\d)"
)
_SCALES = {None: 0, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_FENCED = re.compile(r"^[ \t]*```[^`\n]*\n(?P<code>(?:(?![ \t]*```).*\n)*+)[ \t]*```[ \t\r]*$", re.MULTILINE)
_CITATION = regex.compile(
    r"""
    (?(DEFINE)
        (?P<label> (?: source | passage | doc(?:ument)? | ref(?:erence)? | chunk | context | cite | citation ) s? )
        (?P<indices> \d{1,2} (?: \s? (?: [,;–-] | ,?\ and ) \s? (?: (?&label) \s? )? \d{1,2} ){0,20} )
        (?P<named> (?: see\s )? (?&label) [:_\#\s-]{0,3} (?&indices) )
        (?P<anchor> \[ (?: (?&label) | (?&named) | (?&indices) ) \] \( \# [^\s()]{0,100} \) )
    )
    (?P<code> ```.*?``` | `[^`\n]*` )
    | \ ? (?: \( (?&anchor) \) | (?&anchor) | \[ (?&named) \] | \( (?&named) \)
           | \[\^\w{1,10}\] | 【[\d:]{1,9}†[^【】]{0,100}】 )
    # Bare numbers cite only after a finished phrase: "the range is [1, 5]" is a claim.
    | (?<= [\w%.,!?"”)*] ) (?<! \b (?: is|are|was|were|be|of|to|in|at|as|and|or|returns?|equals?|gives?|range|list ) )
      (?: ,?\ ? \[ (?&indices) \] (?!\() )+
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
)
_KEY_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")


def _value(number: re.Match[str]) -> str:
    """The same for all spellings of a number. Version 3.10 is not 3.1, so only money sheds a last zero."""
    digits, fraction = number["whole"].replace(",", ""), number["fraction"] or ""
    is_money = number.string[number.start() - 1 : number.start()] in ("$", "€", "£") or "," in number["whole"]
    if fraction.endswith("0") and fraction.strip(".0") and not (is_money or number["scale"]):
        return digits + fraction
    return f"{Decimal(digits + fraction).scaleb(_SCALES[number['scale']]).normalize():f}"


def number_spellings(context: str) -> dict[str, list[str]]:
    """Each number's value -> the ways in which the context writes it."""
    spellings: dict[str, dict[str, None]] = {}
    for number in _NUMBER.finditer(context):
        spellings.setdefault(_value(number), {})[number[0]] = None
    return {value: list(ways) for value, ways in spellings.items()}


def _respelled_numbers(answer: str, spellings: dict[str, list[str]]) -> Iterator[_Edit]:
    for number in _NUMBER.finditer(answer):
        ways = spellings.get(_value(number))
        if ways and number[0] not in ways:
            yield _Edit(*number.span(), ways[0])


def _citations(answer: str) -> Iterator[_Edit]:
    return (_Edit(*mark.span(), "") for mark in _CITATION.finditer(answer) if not mark["code"])


def _json_as_lines(answer: str) -> Iterator[_Edit]:
    """Turn `{"bill_usd": 5}` into `bill usd: 5`, when it is the whole answer or a fenced block."""
    blocks = [(block.span(), block.span("code")) for block in _FENCED.finditer(answer)] or [((0, len(answer)),) * 2]
    for (done, block_end), (start, end) in blocks:
        code = answer[start:end]
        if not is_json(code):
            continue
        separator = ""
        for field in fields(code):
            label = _KEY_BREAK.sub(" ", " ".join(field.keys)).lower()
            quoted = code[field.value[0]] == '"'
            value = start + field.value[0] + quoted
            yield _Edit(done, value, f"{separator}{label}: " if label else separator and ", ", (value, value + 1))
            done, separator = start + field.value[1] - quoted, "\n"
        yield _Edit(done, block_end, "")


@dataclass(frozen=True)
class Restated:
    text: str
    origins: Ints
    """(characters, 2): the range of the caller's text that each character stands for."""

    def original_ranges(self, ranges: Ints) -> Ints:
        return np.stack((self.origins[ranges[:, 0], 0], self.origins[ranges[:, 1] - 1, 1]), 1)


def _edited(source: Restated, edits: Iterator[_Edit]) -> Restated:
    texts, origins, done = [], [], 0
    for start, end, new, stands_for in edits:
        first, last = stands_for or (start, end)
        texts += [source.text[done:start], new]
        origin = source.origins[first, 0], source.origins[last - 1, 1]
        origins += [source.origins[done:start], np.tile(origin, (len(new), 1))]
        done = end
    return Restated("".join([*texts, source.text[done:]]), np.concatenate([*origins, source.origins[done:]]))


def restate(answer: str, spellings: dict[str, list[str]]) -> Restated:
    original = Restated(answer, np.arange(len(answer))[:, None] + np.arange(2))
    lines = _edited(original, _json_as_lines(answer))
    uncited = _edited(lines, _citations(lines.text))
    return _edited(uncited, _respelled_numbers(uncited.text, spellings))
