"""What goes in and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from typing import Any, Literal, NoReturn

ContextLike = str | Sequence[Any] | Mapping[str, Any]
"""A string, a list of passages, or a JSON-like record."""
Verdict = Literal["supported", "plausible", "hallucinated", "abstained", "error"]
Kind = Literal["contradicted", "baseless"]


@dataclass(frozen=True)
class Case:
    """An answer, and what it should rest on."""

    answer: str
    context: ContextLike | None = None
    question: str | None = None


@dataclass(frozen=True)
class Evidence:
    """The sentence, row or field of the context that bears on a span."""

    text: str
    passage: int | None
    """Which passage (0 for a lone string), or None in a record."""
    start: int
    end: int
    """`passages[passage][start:end] == text`. In a record, the offsets are into the value at `path`."""
    path: str | None = None
    """A JSON Pointer, in a record or in a passage that is JSON."""


@dataclass(frozen=True)
class Span:
    """Whole words of the answer that the context does not support, or a claim that the judge suspects."""

    start: int
    end: int
    text: str
    """`answer[start:end]`."""
    risk: float
    kind: Kind
    evidence: Evidence | None = None
    """Always there when the span is contradicted."""
    reason: str | None = None
    """Why, from engines that explain themselves."""


@dataclass(frozen=True)
class Criterion:
    """One thing that the judge asked of an answer."""

    name: str
    general: str
    """The general criterion that it comes from: factual, logical, semantic, temporal or social."""
    weight: float
    """A report's weights sum to 1."""
    reason: str
    score: int
    """From 1 to 10."""


@dataclass(frozen=True)
class Usage:
    """What a case cost on a chat model. Replies from the cache cost no tokens."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    replies: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Failure:
    """Why a case in a batch was not checked."""

    code: str
    message: str
    line: int | None = None
    """Where the case begins, if it came from a file."""


@dataclass(frozen=True)
class Report:
    """The result of one check."""

    verdict: Verdict
    risk: float | None
    """From 0 to 1; the answer is flagged when it reaches `threshold`. None after an error."""
    spans: tuple[Span, ...]
    model: str
    threshold: float
    error: Failure | None = None
    answer: str = field(default="", repr=False)
    """The text that the spans point into."""
    provisional: bool = field(default=False, repr=False)
    """True for a stream's reports before its last."""
    word_risks: tuple[tuple[int, int, float], ...] = field(default=(), repr=False, compare=False)
    """(start, end, risk) for each word and sign of the answer."""
    score: float | None = None
    """The judge's mean score, from 1 (made up) to 10."""
    spread: float | None = None
    """The standard deviation of its samples' scores; None with only one."""
    criteria: tuple[Criterion, ...] = field(default=(), repr=False)
    """Those of the sample that is nearest to the mean."""
    usage: Usage | None = field(default=None, repr=False, compare=False)

    @property
    def weighted_score(self) -> float | None:
        """The criteria's weighted sum, which the judge's own overall score need not equal."""
        return round(sum(each.weight * each.score for each in self.criteria), 2) if self.criteria else None

    @property
    def passed(self) -> bool:
        """The answer was checked, and nothing was found."""
        return self.verdict not in ("hallucinated", "error")

    def __bool__(self) -> NoReturn:
        raise TypeError("A report is neither true nor false. Use report.passed or report.verdict.")

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON-ready data, as the command line and the server give it."""
        data = {
            "verdict": self.verdict,
            "passed": self.passed,
            "risk": self.risk,
            "spans": [asdict(span) for span in self.spans],
            "model": self.model,
            "threshold": self.threshold,
            "error": asdict(self.error) if self.error else None,
        }
        if self.score is not None:
            data |= {"score": self.score, "spread": self.spread, "weighted_score": self.weighted_score}
            data["criteria"] = [asdict(each) for each in self.criteria]
        return data | ({"usage": asdict(self.usage)} if self.usage else {})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], answer: str = "") -> "Report":
        """The inverse of `to_dict`."""
        spans = (Span(**s | {"evidence": s["evidence"] and Evidence(**s["evidence"])}) for s in data["spans"])
        error = data["error"] and Failure(**data["error"])
        return cls(
            *(data["verdict"], data["risk"], tuple(spans), data["model"], data["threshold"], error, answer),
            score=data.get("score"),
            spread=data.get("spread"),
            criteria=tuple(Criterion(**each) for each in data.get("criteria") or ()),
            usage=Usage(**data["usage"]) if data.get("usage") else None,
        )

    def pieces(self) -> list[tuple[str, Span | None]]:
        """The whole answer in order, cut at the spans: each piece of text with its span, if it is one."""
        pieces: list[tuple[str, Span | None]] = []
        done = 0
        for span in self.spans:
            pieces += [(self.answer[done : span.start], None), (span.text, span)]
            done = span.end
        return [piece for piece in (*pieces, (self.answer[done:], None)) if piece[0]]

    def explain(self) -> str:
        """The verdict, the answer with its spans in [[brackets]], and their evidence, as plain text."""
        if self.error:
            return f"error: {self.error.message}"
        marked = "".join(f"[[{text}]]" if span else text for text, span in self.pieces())
        return "\n".join([f"{self.verdict} (risk {self.risk:.2f})", marked, *self.notes()])

    def notes(self) -> list[str]:
        """A line on each span, and on the judge's score and each of its criteria."""
        lines = list(map(describe, self.spans))
        if self.score is not None:
            spread = "" if self.spread is None else f" ± {self.spread:.1f}"
            lines.append(f"score {self.score:.1f}{spread} of 10")
        return lines + [f"{c.score}/10 for {c.name} ({c.general}, {c.weight:.0%}): {c.reason}" for c in self.criteria]

    def _repr_html_(self) -> str:
        from html import escape

        marked = "".join(
            f'<mark title="{escape(describe(span))}">{escape(text)}</mark>' if span else escape(text)
            for text, span in self.pieces()
        )
        heading = escape(self.explain().partition("\n")[0])
        body = "\n".join([f"<b>{heading}</b>", marked, *map(escape, self.notes()[len(self.spans) :])])
        return f'<div class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">{body}</div>'


def describe(span: Span) -> str:
    """One line on a span and its evidence."""
    line = f'"{span.text}" is {span.kind}'
    if evidence := span.evidence:
        source = f"{evidence.path} = {evidence.text}" if evidence.path else f'"{evidence.text}"'
        line += f" by {source}" if span.kind == "contradicted" else f"; nearest is {source}"
    return f"{line}: {span.reason}" if span.reason else line
