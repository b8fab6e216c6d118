"""The bodies of requests and responses, as OpenAPI shows them."""

from typing import Any

from pydantic import BaseModel, Field, StrictInt

from groundling.records import Criterion, Failure, Span, Usage, Verdict

Id = str | StrictInt | None


class CaseBody(BaseModel):
    answer: str = Field(examples=["It opened in 1932."])
    context: str | list[Any] | dict[str, Any] = Field(
        description="A string, a list of passages, or a record.", examples=[["The bridge opened in 1974."]]
    )
    question: str | None = None
    id: Id = Field(None, description="Given back with the result.")


class Message(BaseModel):
    role: str
    content: str | list[Any] | None = None


class JudgeBody(BaseModel):
    answer: str = Field(examples=["Sydney."])
    question: str | list[Message] = Field(
        description="Text, or the conversation so far.", examples=["What is the capital of Australia?"]
    )
    id: Id = Field(None, description="Given back with the result.")


class ReportBody(BaseModel):
    id: Id
    verdict: Verdict
    passed: bool
    risk: float | None
    spans: list[Span]
    model: str
    threshold: float
    error: Failure | None
    usage: Usage | None = Field(None, description="From chat models.")


class JudgementBody(ReportBody):
    score: float | None = None
    spread: float | None = None
    weighted_score: float | None = None
    criteria: list[Criterion] = []


class ErrorBody(BaseModel):
    error: Failure


class LettuceBody(BaseModel):
    contexts: list[str]
    question: str
    answer: str


class LettuceSpan(BaseModel):
    start: int
    end: int
    text: str
    hallucination_score: float


class LettuceToken(BaseModel):
    token: str
    hallucination_score: float


class LettuceSpans(BaseModel):
    predictions: list[LettuceSpan]


class LettuceTokens(BaseModel):
    predictions: list[LettuceToken]
