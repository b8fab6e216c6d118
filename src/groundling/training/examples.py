"""Training examples, and the random variants that are made of them."""

import json
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from groundling.evaluation.labelled import Labelled, Mistake
from groundling.records import Case
from groundling.text.context import Context

_GROUP_ANSWERS = 8
_CHOICE = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_NUMBER = re.compile(r"(?<![\w.,:\[])\d[\d,]*\d(?![\w:]|[.,]\d)")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*\b")
_MAY_REFUSE = re.compile(
    r"unable to|n[o']t (say|mention|state|provide|specify|contain|know|have)|sorry|no information", re.I
)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?] )|(?<=\n)")


@dataclass(frozen=True)
class Answer:
    text: str
    question: str = ""
    hallucinated: bool | None = None
    """None for a text with choice points, `[[faithful|!contradicted|+baseless]]`, which `choose` settles."""
    mistakes: tuple[Mistake, ...] = ()
    """Empty for a hallucinated answer if it is not known where."""
    abstains: bool | None = False
    """None where it is not known."""

    @classmethod
    def of(cls, item: Labelled) -> "Answer":
        """Labelled sets do not say which answers are refusals, so one that may be is left open."""
        text = item.case.answer
        abstains = None if len(text) < 500 and _MAY_REFUSE.search(text) else False
        return cls(text, item.case.question or "", item.hallucinated, item.mistakes or (), abstains)


@dataclass(frozen=True)
class Group:
    """A context with its answers, so that training encodes it once for all of them."""

    context: Any
    answers: list[Answer]


def grouped(pairs: Iterable[tuple[Any, Answer]]) -> list[Group]:
    """Gather (context, answer) pairs by context, a few answers to a group."""
    groups: dict[str, Group] = {}
    for context, answer in pairs:
        groups.setdefault(repr(context), Group(context, [])).answers.append(answer)
    return [
        Group(group.context, group.answers[first : first + _GROUP_ANSWERS])
        for group in groups.values()
        for first in range(0, len(group.answers), _GROUP_ANSWERS)
    ]


def choose(answer: Answer, rng: random.Random, odds: tuple[int, ...] = (46, 34, 15, 5)) -> Answer:
    """Settle an answer's choice points. `odds` are those of no wrong choice, one, two and so on."""
    if answer.hallucinated is not None:
        return answer
    parts = _CHOICE.split(answer.text)
    points = range(1, len(parts), 2)
    wrong = rng.sample(points, min(len(points), rng.choices(range(len(odds)), odds)[0]))
    text, mistakes = "", []
    for index, part in enumerate(parts):
        faithful, *others = part.split("|") if index % 2 else [part]
        if index in wrong:
            option = rng.choice(others)
            end = len(text) + len(option[1:].rstrip())
            mistakes.append(Mistake(end - len(option[1:].strip()), end, option[0] == "!", faithful.strip()))
        text += option[1:] if index in wrong else faithful
    return replace(answer, text=text, hallucinated=bool(mistakes), mistakes=tuple(mistakes))


def settled(groups: Iterable[Group], task: str, seed: int = 0) -> list[Labelled]:
    """Half of the answers with choice points get one mistake."""
    rng = random.Random(seed)
    items: list[Labelled] = []
    for group in groups:
        for answer in (choose(each, rng, odds=(1, 1)) for each in group.answers):
            case = Case(answer.text, group.context, answer.question)
            items.append(Labelled(f"{task}-{len(items)}", case, bool(answer.hallucinated), answer.mistakes, task))
    return items


def _corrupt(answer: Answer, context: str, rng: random.Random) -> Answer:
    """Swap a number or name that a faithful answer shares with its context for another."""
    pattern = rng.choice((_NUMBER, _NAME))
    pool = {word for word in pattern.findall(context) if pattern is _NUMBER or word.lower() not in context}
    if not (shared := [match for match in pattern.finditer(answer.text) if match[0] in pool]):
        return answer
    old = rng.choice(shared)
    slack = 1 if pattern is _NUMBER else 8
    others = sorted(w for w in pool if w not in answer.text and old[0] not in w and abs(len(w) - len(old[0])) <= slack)
    if pattern is _NUMBER and (not others or rng.random() < 0.5):
        at = rng.choice([index for index, character in enumerate(old[0]) if character.isdigit()])
        others = [old[0][:at] + digit + old[0][at + 1 :] for digit in "123456789" if digit != old[0][at]]
    if not others:
        return answer
    new = rng.choice(others)
    text = answer.text[: old.start()] + new + answer.text[old.end() :]
    return replace(answer, text=text, hallucinated=True, mistakes=(Mistake(old.start(), old.start() + len(new), True),))


def _written_out(context: Any, rng: random.Random) -> str:
    if not (source := Context(context)).is_record:
        return source.text
    style = rng.random()
    return (
        repr(context)
        if style < 0.25
        else json.dumps(json.loads(source.text), ensure_ascii=False, indent=2)
        if style > 0.92
        else source.text
    )


def augment(group: Group, others: list[str], rng: random.Random) -> Group:
    """A variant with its choices settled, its context as text, now and then a swapped value or unrelated passages."""
    context, answers = _written_out(group.context, rng), []
    for template in group.answers:
        answer = choose(template, rng)
        if not (answer.hallucinated or answer.abstains) and rng.random() < 0.12:
            answer = _corrupt(answer, context, rng)
        if len(answer.text) > 200 and rng.random() < 0.15:
            answer = replace(answer, question="")
        answers.append(answer)
    if others and len(context) < 5000 and rng.random() < (0.08 if len(context) > 500 else 0.03):
        passages = [context, *rng.choices(others, k=rng.choice((1, 1, 2, 3)))]
        context = "\n\n".join(rng.sample(passages, len(passages)))
    return Group(context, [answer for answer in answers if answer.text.strip()])


def thin(context: str, rng: random.Random) -> str:
    """The context less a few sentences. Only a teacher can then say what is still supported."""
    sentences = _SENTENCE_BREAK.split(context)
    at = rng.randrange(len(sentences))
    return "".join(sentences[:at] + sentences[at + 1 + len(sentences) // 6 :]) or context
