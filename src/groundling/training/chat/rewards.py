"""The two papers' rewards."""

import math
from dataclasses import dataclass

from groundling.errors import ReplyError
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.metrics import Overlap, span_overlap
from groundling.llm.chat import Message, Reply
from groundling.llm.prompts import reasoner_prompt
from groundling.llm.quotes import locate
from groundling.llm.replies import parse_marking
from groundling.text.context import Context

FAITHFUL_ABOVE = 0.5  # similarity to the reference


@dataclass(frozen=True)
class Attempt:
    """One of the student's replies, scored."""

    text: str
    quotes: list[str] | None
    """None if the reply is malformed or cut off."""
    overlap: Overlap

    @classmethod
    def of(cls, reply: Reply, item: Labelled, *, as_published: bool) -> "Attempt":
        answer, gold = item.case.answer, item.ranges or []
        try:
            quotes = parse_marking(reply, answer, Context(item.case.context).text, as_published=as_published).spans
        except ReplyError:
            return cls(reply.text, None, span_overlap([], gold))
        places = locate(quotes, answer)
        unmatched = sum(len(each.quote) for each, place in zip(quotes, places, strict=True) if not place)
        overlap = span_overlap(list(filter(None, places)), gold) + Overlap(predicted=unmatched)
        return cls(reply.text, [each.quote for each in quotes], overlap)

    @property
    def reward(self) -> float:
        if self.quotes is None:
            return 0.0
        return self.overlap.f1 if self.overlap.predicted or self.overlap.gold else 1.0


def student_prompt(item: Labelled, *, as_published: bool, **more: str) -> list[Message]:
    case = item.case
    return reasoner_prompt(
        case.answer, Context(case.context).text, case.question or "", as_published=as_published, **more
    )


def turn_factor(turns: int, penalty: float) -> float:
    """SOPO's alpha."""
    return min(1.0, max(0.0, round(1 - penalty * (turns - 1), 10)))


def weak_score(similarity: float) -> int:
    """Halves round up."""
    return min(10, max(1, math.floor(10 * similarity + 0.5)))


def label_score(item: Labelled) -> int:
    """What the judge should say of a case: by its similarity to a reference, or else by its label."""
    return weak_score(float(not item.hallucinated) if item.similarity is None else item.similarity)


def alignment_reward(score: int, label: int) -> float:
    return 1 - abs(score - label) / 9
