"""HCPD at inference: weighted criteria for the question, a score for each, and the mean of several samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from groundling.concurrency import in_order
from groundling.engine import Finding
from groundling.errors import ReplyError
from groundling.llm.chat import Chat, Method, Reply, Request, total_usage
from groundling.llm.prompts import judge_prompt
from groundling.llm.replies import Judgement, parse, schema_of
from groundling.records import Criterion, Span, Usage
from groundling.text.segments import Range, sentences

SAMPLES = 5
_ROUNDS = (2, 1, 2)  # samples, while the verdict is open
_AGREEMENT = 2  # points between the highest and lowest score
_MARGIN = 0.15  # of risk, between the mean and the threshold
_MAX_TOKENS = 1024
_TEMPERATURE, _TOP_P, _REPETITION_PENALTY = 0.9, 0.9, 1.1
_MOST_CLAIMS = 40  # in a longer answer, a claim is several sentences
_LONG_ANSWER = 300  # characters; a shorter one is judged whole unless it has three sentences
_SHORTEST_CLAIM = 16  # characters
_LEAD = 600  # characters of earlier text, so that a claim's pronouns have something to refer to
_BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")


def risk_of(score: float) -> float:
    return round((10 - score) / 9, 4)


def is_settled(scores: Sequence[int], threshold: float) -> bool:
    """The samples so far agree, and are far from the threshold."""
    agree = len(scores) > 1 and max(scores) - min(scores) <= _AGREEMENT
    return agree and abs(risk_of(fmean(scores)) - threshold) >= _MARGIN


def claims_of(answer: str) -> list[Range]:
    """The sentences, with headings and interjections joined to what follows."""
    shortest = max(_SHORTEST_CLAIM, len(answer) // _MOST_CLAIMS)
    claims: list[Range] = []
    for start, end in sentences(answer):
        if claims and (claims[-1][1] - claims[-1][0] < shortest or answer[claims[-1][1] - 1] == ":"):
            start = claims.pop()[0]
        elif bullet := _BULLET.match(answer, start, end):
            start = bullet.end()
        claims.append((start, end))
    return claims


@dataclass(frozen=True)
class Judge:
    chat: Chat
    method: Method

    def read(self, answer: str, question: str, threshold: float) -> Finding:
        """A long answer is as good as its worst claim."""
        claims = claims_of(answer)
        if self.method.as_published or len(claims) < (2 if len(answer) > _LONG_ANSWER else 3):
            return self._score(answer, question, threshold)

        def score(claim: Range) -> Finding:
            start, end = claim
            return self._score(answer[start:end], question, threshold, answer[max(0, start - _LEAD) : start].strip())

        findings = list(in_order(score, claims, self.chat.model.concurrency))
        spans = tuple(
            Span(start, end, answer[start:end], found.risk, "baseless", None, _worst_reason(found.criteria))
            for (start, end), found in zip(claims, findings, strict=True)
            if found.risk >= threshold
        )
        return replace(
            max(findings, key=lambda found: found.risk),
            spans=spans,
            makes_no_claim=all(found.makes_no_claim for found in findings),
            usage=sum((found.usage for found in findings if found.usage), Usage()),
        )

    def _score(self, answer: str, question: str, threshold: float, lead: str = "") -> Finding:
        published = self.method.as_published
        request = Request(
            judge_prompt(answer, question, as_published=published, lead=lead),
            self.chat.model.max_tokens or _MAX_TOKENS,
            temperature=_TEMPERATURE if self.method.temperature is None else self.method.temperature,
            top_p=_TOP_P,
            repetition_penalty=_REPETITION_PENALTY,
            schema=None if published else schema_of(Judgement),
        )
        replies: list[Reply] = []
        valid: list[Judgement] = []
        for count in (self.method.samples or SAMPLES,) if published or self.method.samples else _ROUNDS:
            for reply in self.chat.complete(replace(request, n=count, first=len(replies))):
                replies.append(reply)
                try:
                    valid.append(parse(Judgement, reply, answer, question, lead))
                except ReplyError as error:
                    problem = str(error)
            if is_settled([each.score for each in valid], threshold):
                break
        if not valid:
            raise ReplyError(f"No reply of {self.chat.model.label} could be used. The last: {problem}.")
        return _summary(valid, total_usage(replies))


def _summary(samples: Sequence[Judgement], usage: Usage) -> Finding:
    scores = [each.score for each in samples]
    mean = fmean(scores)
    typical = min(samples, key=lambda each: abs(each.score - mean)).criteria
    whole = sum(each.weight for each in typical)
    return Finding(
        risk=risk_of(mean),
        spans=(),
        makes_no_claim=not any(each.makes_claim for each in samples),
        score=round(mean, 4),
        spread=round(stdev(scores), 4) if len(scores) > 1 else None,
        criteria=tuple(
            Criterion(each.name or each.general, each.general, round(each.weight / whole, 4), each.evidence, each.score)
            for each in typical
        ),
        usage=usage,
    )


def _worst_reason(criteria: Sequence[Criterion]) -> str | None:
    return max(criteria, key=lambda each: each.weight * (10 - each.score)).reason or None
