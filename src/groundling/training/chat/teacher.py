"""SOPO's teacher: feedback on a student's attempt that does not give the answer away."""

import json
import re
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import create_model

from groundling.errors import ModelError, ReplyError, TooLongError
from groundling.evaluation.labelled import Labelled
from groundling.llm.chat import Chat, Request
from groundling.llm.prompts import conversation, inert
from groundling.llm.replies import Form, bounded, parse, schema_of
from groundling.text.context import Context
from groundling.training.chat.recipe import Socratic
from groundling.training.chat.rewards import Attempt

RETRY = "Check the answer again, and reply in the same form."
_TRIES = 3
_MAX_TOKENS, _TEMPERATURE = 1024, 0.7
_TASK = """A student listed the words of an answer that its context does not support, and got it wrong. Help the \
student to find the mistake."""
_PARTS = {
    "analysis": "where the student's reasoning fails, step by step, and what evidence it missed",
    "question": "one question that guides the student to look again",
    "instructions": "direct orders on what to check and to change",
}
_GOLD = "<gold> holds the right quotes."
_NO_LEAKS = "Never reveal the right quotes, where they are, or how many there are."
_NUMBERS = ("no|zero", "one|a single", "two|both", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTED = r"(?:\w+ ){0,2}?(?:span|quote|hallucination|unsupported \w+|hallucinated \w+)s?\b"


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def leaks(feedback: str, item: Labelled, quoted: list[str]) -> bool:
    """It gives a gold span's offsets, how many spans there are, or one that the student has not quoted."""
    said, gold = _words(feedback), item.ranges or []
    count = "|".join([str(len(gold)), *_NUMBERS[len(gold) : len(gold) + 1]])
    for start, end in gold:
        span = _words(item.case.answer[start:end])
        if span.strip() and span in said and not any(span in _words(quote) for quote in quoted):
            return True
        if re.search(rf" {start} (\w+ ){{0,2}}({end}|{end - 1}) | (offset|position|character|index)s? {start} ", said):
            return True
    return bool(re.search(rf" (?:{count}) {_COUNTED}", said))


@dataclass(frozen=True)
class Feedback:
    text: str | None
    """None if the teacher gave nothing that can be shown."""
    drafts: int = 0
    leaked: int = 0
    outage: str = ""
    """Why the teacher could not be asked."""


class Teacher:
    def __init__(self, chat: Chat, settings: Socratic) -> None:
        self.chat, self._settings = chat, settings
        self._parts = ["analysis", "question"] if settings.feedback == "both" else [settings.feedback]
        room = chat.model.max_tokens or _MAX_TOKENS  # as characters, so that a reply ends within its tokens
        fields: dict[str, object] = {part: (Annotated[str, bounded(maxLength=room)], ...) for part in self._parts}
        self._form = create_model("Feedback", __base__=Form, **fields)  # type: ignore[call-overload]
        form = "Reply in JSON: {" + ", ".join(f'"{part}": {_PARTS[part]}' for part in self._parts) + "}"
        rules = [_GOLD] * settings.sees_gold + [_NO_LEAKS] * (not settings.allow_leaks)
        self._instructions = "\n".join([_TASK, *rules, form])

    def advise(self, item: Labelled, attempt: Attempt, quoted: list[str]) -> Feedback:
        """`quoted` is all that the student has quoted so far."""
        texts = {"context": Context(item.case.context).text, "question": item.case.question or ""}
        texts |= {"answer": item.case.answer, "student": attempt.text}
        texts |= {"gold": gold_quotes(item)} if self._settings.sees_gold else {}
        request = Request(
            conversation(self._instructions, **texts),
            self.chat.model.max_tokens or _MAX_TOKENS,
            temperature=_TEMPERATURE,
            schema=schema_of(self._form),
        )
        leaked = 0
        for draft in range(_TRIES):
            try:
                [reply] = self.chat.complete(replace(request, first=draft))
                parts = parse(self._form, reply).model_dump()
            except ReplyError:
                continue
            except (ModelError, TooLongError) as error:
                return Feedback(None, draft, leaked, outage=str(error))
            leaked += (leak := leaks("\n".join(parts.values()), item, quoted))
            if self._settings.allow_leaks or not leak:
                lines = [f"{part.capitalize()}: {inert(text)}" for part, text in parts.items()]
                return Feedback("\n".join([*lines, RETRY]), draft + 1, leaked)
        return Feedback(None, _TRIES, leaked)


def gold_quotes(item: Labelled) -> str:
    return json.dumps([item.case.answer[start:end] for start, end in item.ranges or ()], ensure_ascii=False)
