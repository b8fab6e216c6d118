"""SOPO's student at inference: one turn of reasoning, then exact quotes."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from groundling.engine import Finding
from groundling.errors import ReplyError, TooLongError
from groundling.llm.chat import Chat, Method, Reply, Request, total_usage
from groundling.llm.prompts import reasoner_prompt
from groundling.llm.quotes import Quoted, locate
from groundling.llm.replies import Marking, Quote, parse_marking, schema_of
from groundling.records import Evidence, Span
from groundling.text.context import Context, Part
from groundling.text.search import nearest_part, terms
from groundling.text.segments import Range
from groundling.text.words import Words

_MAX_TOKENS, _PUBLISHED_MAX_TOKENS = 2048, 8192
_VOTING_TEMPERATURE = 0.7
_SMALLEST_WINDOW = 1000  # characters
_RETRY = "\nYour last reply could not be used: {}. Be brief, keep to the form, and copy quotes letter for letter."


@dataclass(frozen=True)
class _Vote:
    """One usable reply."""

    marking: Marking
    places: list[Range | None]


@dataclass(frozen=True)
class _Reading:
    """The replies about one answer, as they come in."""

    answer: str
    context: Context
    question: str
    replies: list[Reply] = field(default_factory=list)
    votes: list[_Vote] = field(default_factory=list)

    @cached_property
    def quoted_context(self) -> Quoted:
        return Quoted(self.context.text)


@dataclass(frozen=True)
class Reasoner:
    chat: Chat
    method: Method

    def read(self, answer: str, context: Context, question: str, threshold: float, since: int = 0) -> Finding:
        """A word's risk is the share of samples that mark it, in the window where that is lowest."""
        reading = _Reading(answer, context, question)
        characters = np.arange(len(answer))[:, None] + (0, 1)
        risks = np.ones(len(answer))
        for votes in self._windows(reading, range(len(context.parts))):
            marked = np.zeros((len(votes), len(answer)))
            for row, vote in zip(marked, votes, strict=True):
                for start, end in filter(None, vote.places):
                    row[start:end] = 1
            if not (risks := np.minimum(risks, marked.mean(0))).any():
                break  # support anywhere counts, so no other window can change this
        words = Words.of(answer, characters, risks, since)
        if words.risk < threshold and any(None in vote.places for vote in reading.votes):
            raise self._unusable("it quotes words that are not in the answer")
        return Finding(
            risk=words.risk,
            spans=tuple(_span(reading, *each) for each in words.flagged(threshold)),
            makes_no_claim=not any(vote.marking.makes_claim for vote in reading.votes),
            word_risks=words.listed(),
            usage=total_usage(reading.replies),
        )

    def _windows(self, reading: _Reading, parts: range) -> Iterator[list[_Vote]]:
        """The votes on each window. Parts that do not fit the model are halved, the likelier half first."""
        text = _window_text(reading.context, parts)
        try:
            votes = self._ask(reading, text)
        except TooLongError:
            if len(parts) < 2 or len(text) < 2 * _SMALLEST_WINDOW:
                raise
            halves = [parts[: len(parts) // 2], parts[len(parts) // 2 :]]
            claimed = terms(reading.answer)
            for half in sorted(halves, key=lambda each: -len(claimed & terms(_window_text(reading.context, each)))):
                yield from self._windows(reading, half)
        else:
            reading.votes.extend(votes)
            yield votes

    def _ask(self, reading: _Reading, window: str) -> list[_Vote]:
        published, samples = self.method.as_published, self.method.samples or 1
        temperature = (
            _VOTING_TEMPERATURE * (samples > 1) if self.method.temperature is None else self.method.temperature
        )
        request = Request(
            reasoner_prompt(reading.answer, window, reading.question, as_published=published),
            self.chat.model.max_tokens or (_PUBLISHED_MAX_TOKENS if published else _MAX_TOKENS),
            n=samples,
            temperature=temperature,
            schema=None if published else schema_of(Marking),
        )
        for _ in range(1 if published else 2):
            votes, problem = [], ""
            for reply in self.chat.complete(request):
                reading.replies.append(reply)
                try:
                    votes.append(_vote(reply, reading, window, as_published=published))
                except ReplyError as error:
                    problem = str(error)
            if votes:
                return votes
            # The same prompt would get the same reply from a greedy model.
            system, user = request.messages
            request = replace(
                request, messages=[system | {"content": system["content"] + _RETRY.format(problem)}, user]
            )
        raise self._unusable(problem)

    def _unusable(self, problem: str) -> ReplyError:
        return ReplyError(f"The reply of {self.chat.model.label} cannot be used: {problem}.")


def _vote(reply: Reply, reading: _Reading, window: str, *, as_published: bool) -> _Vote:
    marking = parse_marking(reply, reading.answer, window, reading.question, as_published=as_published)
    places = locate(marking.spans, reading.answer)
    if places and not any(place and any(map(str.isalnum, reading.answer[slice(*place)])) for place in places):
        raise ReplyError("it quotes no words that are in the answer")
    return _Vote(marking, places)


def _window_text(context: Context, chosen: range) -> str:
    """Some parts, after the one that opens their block: a table's header, an object's name."""
    parts: Sequence[Part] = context.parts
    if len(chosen) == len(parts):
        return context.text
    head = next(index for index in range(chosen.start, -1, -1) if parts[index].opens_block or not index)
    opening = f"{context.text[parts[head].start : parts[head].value[1]]}\n" if head < chosen.start else ""
    return opening + context.text[parts[chosen.start].start : parts[chosen[-1]].value[1]]


def _span(reading: _Reading, start: int, end: int, risk: float) -> Span:
    quotes = [
        quote
        for vote in reading.votes
        for quote, place in zip(vote.marking.spans, vote.places, strict=True)
        if place and place[0] < end and start < place[1]
    ]
    # Of several windows, only the one that holds the matter can say that it is contradicted.
    quote = max(quotes, key=lambda each: each.kind == "contradicted")
    evidence = _evidence(reading, quote)
    return Span(start, end, reading.answer[start:end], risk, quote.kind, evidence, quote.reason or None)


def _evidence(reading: _Reading, quote: Quote) -> Evidence | None:
    """The part that holds the model's evidence. If a contradiction's is not the context's own words, the nearest."""
    context, parts = reading.context, reading.context.parts
    if quote.evidence and (place := reading.quoted_context.find(quote.evidence)):
        return context.evidence(parts[max(0, bisect_right(parts, sum(place) // 2, key=lambda part: part.start) - 1)])
    if quote.kind != "contradicted":
        return None
    return context.evidence(nearest_part(context, f"{quote.evidence}\n{quote.reason}\n{quote.before} {quote.quote}"))
