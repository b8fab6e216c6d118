"""The front door: checks the input, picks the engine, applies the threshold and escalates."""

import os
import re
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from groundling.concurrency import in_order
from groundling.engine import LONGEST_ANSWER, Engine, Finding, Task
from groundling.errors import GroundlingError, InputError, LanguageError, TooLongError, refuse_over
from groundling.llm.chat import DEFAULT_LOCAL, ChatModel, Method
from groundling.models import ModelName, find_card
from groundling.records import Case, ContextLike, Failure, Report, Verdict
from groundling.streaming import Stream
from groundling.text.context import LONGEST_CONTEXT, Context
from groundling.text.messages import transcript

Question = str | Sequence[Mapping[str, Any]]
"""Text, or the messages of the conversation so far."""
CaseLike = Case | Mapping[str, Any]
DEFAULT_BAND = 0.3  # on dev cases, a wider one costs more and gains nothing
_CANNOT = {
    "check": "judges answers from their questions alone. Use 'judge' with it, or another model to check a context.",
    "judge": "needs a context. To judge without one, name a chat model:\n"
    "  openai:NAME   any OpenAI-compatible server, by OPENAI_BASE_URL and OPENAI_API_KEY\n"
    f"  hf:default    {DEFAULT_LOCAL} on this machine, with the 'local' extra; or hf:NAME\n"
    'as in --model openai:NAME, or Detector("openai:NAME").',
}
_loading = threading.RLock()


class Detector:
    """Finds the words of an answer that its context does not support. Safe to share between threads.

    >>> Detector().check("It opened in 1932.", context="The bridge opened in 1974.").spans[0].text
    '1932'

    :param model: "fast", "accurate", "openai:NAME", "hf:NAME", "baseline:NAME", a `ChatModel`, or a folder that
        `train` or `calibrate` wrote. It is loaded on first use.
    :param escalate: A second model or detector, for the cases that the first is unsure of or cannot take.
    :param band: How near the threshold a risk must be for the case to be escalated.
    :param threshold: The risk from which an answer is flagged; by default the model's own.
    :param device: "cpu", "cuda", "cuda:N", or "auto" for a GPU where torch has one.
    :param preset: For chat models: "paper" runs the reasoner and the judge as published.
    :param samples: For chat models: exactly this many replies for each case.
    :param temperature: For chat models, instead of the engine's own.
    :param cache: A folder in which chat models' replies are kept, so that a rerun costs nothing.
    """

    def __init__(
        self,
        model: ModelName = "fast",
        escalate: "ModelName | Detector | None" = None,
        threshold: float | None = None,
        device: str = "auto",
        *,
        band: float = DEFAULT_BAND,
        preset: str | None = None,
        samples: int | None = None,
        temperature: float | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        if threshold is not None and not (isinstance(threshold, int | float) and 0 < threshold <= 1):
            raise InputError(f"The threshold must be a number above 0 and at most 1, not {threshold!r}.")
        if not (isinstance(band, int | float) and 0 <= band <= 1):
            raise InputError(f"The band must be a number from 0 to 1, not {band!r}.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
        method = Method(preset, samples, temperature, os.fspath(cache) if cache else None)
        self.card = find_card(model, method)
        self.model = model.label if isinstance(model, ChatModel) else os.fspath(model)
        self.threshold = float(threshold or self.card.threshold)
        self.device = device
        self.band = band
        if not isinstance(escalate, Detector | None):
            escalate = Detector(escalate, device=device, **vars(method))
        self.escalate: Detector | None = escalate
        self._engines: dict[int, Engine] = {}  # by process: a fork must not share its parent's sockets and locks

    def __repr__(self) -> str:
        return f"Detector({self.model!r}, escalate={self.escalate!r}, threshold={self.threshold})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engines": {}}  # another process loads its own

    @property
    def chain(self) -> "list[Detector]":
        """This detector, and those that it escalates to."""
        return [self, *(self.escalate.chain if self.escalate else ())]

    @property
    def concurrency(self) -> int:
        """How many cases a batch has under way at once."""
        return max(each.card.concurrency for each in self.chain)

    def can(self, task: Task) -> bool:
        return any(task in each.card.tasks for each in self.chain)

    def require(self, task: Task) -> None:
        """Raise now, rather than at each case, if the models are of the wrong kind."""
        if not self.can(task):
            raise InputError(f"The model {self.model!r} {_CANNOT[task]}")

    def load(self) -> Engine:
        """Fetch, prepare and load the model now rather than at the first check."""
        if (process := os.getpid()) not in self._engines:
            if self.escalate:
                self.escalate.load()
            with _loading:
                self._engines[process] = self._engines.get(process) or self.card.load(self.device)
        return self._engines[process]

    def check(self, answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
        """Check one answer. Raises a `GroundlingError` if it cannot be checked.

        :param context: A string, a list of passages, or a JSON-like record. It must not be empty.
        :param question: What was asked. It helps to read the answer, but is not evidence.
        """
        return self._check(_answer(answer), Context(context), _question(question))

    async def acheck(self, answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
        """`check`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.check, answer, context, question)

    def judge(self, answer: str, question: Question | None = None) -> Report:
        """Judge an answer from its question alone, by what a chat model knows.

        :param question: What was asked, or the messages of the conversation up to the answer.
        """
        self.require("judge")
        answer = _answer(answer)
        asked = _question(transcript(question) if isinstance(question, list | tuple) else question)
        if not asked.strip():
            raise InputError("The question is missing. The judge has nothing else to go by.")
        return self._ask("judge", answer, lambda engine, threshold: engine.judge(answer, asked, threshold))

    async def ajudge(self, answer: str, question: Question | None = None) -> Report:
        """`judge`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.judge, answer, question)

    def check_case(self, case: CaseLike) -> Report:
        """Like `check`, but a case that cannot be checked gives an `error` report."""
        return self.run_case("check", case)

    def check_many(self, cases: Iterable[CaseLike]) -> Iterator[Report]:
        """`check_case` on each, lazily and in order. A result does not depend on the other cases."""
        return self.run_many("check", cases)

    def judge_many(self, cases: Iterable[CaseLike]) -> Iterator[Report]:
        """`judge` on each, lazily and in order. A case that cannot be judged gives an `error` report."""
        return self.run_many("judge", cases)

    def run_case(self, task: Task, case: CaseLike) -> Report:
        if not isinstance(case, Case | Mapping):
            return self.failed(InputError(f"A case must be a Case or a dict, not {type(case).__name__}."))
        fields = vars(case) if isinstance(case, Case) else case
        answer: Any = fields.get("answer")
        try:
            if task == "judge":
                return self.judge(answer, fields.get("question"))
            return self.check(answer, fields.get("context"), fields.get("question"))
        except GroundlingError as error:
            return self.failed(error, answer if isinstance(answer, str) else "")

    def run_many(self, task: Task, cases: Iterable[CaseLike]) -> Iterator[Report]:
        self.require(task)
        self.load()  # a missing model is the call's fault, not each case's
        yield from in_order(lambda case: self.run_case(task, case), cases, self.concurrency)

    def failed(self, error: GroundlingError, answer: str = "") -> Report:
        """The report for a case that could not be checked."""
        return Report("error", None, (), self.model, self.threshold, Failure(error.code, str(error)), answer)

    @overload
    def stream(
        self, chunks: Iterable[str | None], context: ContextLike, question: str | None = None
    ) -> Iterator[Report]: ...
    @overload
    def stream(
        self, chunks: AsyncIterable[str | None], context: ContextLike, question: str | None = None
    ) -> AsyncIterator[Report]: ...
    def stream(self, chunks: Any, context: ContextLike | None = None, question: str | None = None) -> Any:
        """A provisional report as each sentence of an answer finishes, then the report that `check` would give.

        With async chunks, the result is async too.
        """
        follow = self._follow_async if isinstance(chunks, AsyncIterable) else self._follow
        return follow(chunks, Context(context), _question(question))

    def _follow(self, chunks: Iterable[str | None], context: Context, question: str) -> Iterator[Report]:
        stream = self._open_stream(context, question)
        for chunk in chunks:
            for end in stream.add(chunk):
                if found := stream.check_to(end):
                    yield self._report(found, stream.text[:end], provisional=True)
        yield self._check(stream.text, context, question)

    async def _follow_async(
        self, chunks: AsyncIterable[str | None], context: Context, question: str
    ) -> AsyncIterator[Report]:
        import asyncio

        stream = await asyncio.to_thread(self._open_stream, context, question)
        async for chunk in chunks:
            for end in stream.add(chunk):
                if found := await asyncio.to_thread(stream.check_to, end):
                    yield self._report(found, stream.text[:end], provisional=True)
        yield await asyncio.to_thread(self._check, stream.text, context, question)

    def _open_stream(self, context: Context, question: str) -> Stream:
        if "check" not in self.card.tasks:
            raise InputError(f"The model {self.model!r} {_CANNOT['check']}")
        engine = self.load()
        engine.check("", context, question, self.threshold)  # a bad context fails before any chunk is taken
        return Stream(lambda text, since: engine.check(text, context, question, self.threshold, since=since))

    def _check(self, answer: str, context: Context, question: str) -> Report:
        self.require("check")
        return self._ask("check", answer, lambda engine, threshold: engine.check(answer, context, question, threshold))

    def _ask(self, task: Task, answer: str, read: Callable[[Engine, float], Finding]) -> Report:
        second = self.escalate if self.escalate and self.escalate.can(task) else None
        if second and task not in self.card.tasks:
            return second._ask(task, answer, read)
        try:
            found = read(self.load(), self.threshold)
        except (LanguageError, TooLongError):
            if not second:
                raise
            return second._ask(task, answer, read)
        if not (second and is_unsure(found.risk, self.threshold, self.band)):
            return self._report(found, answer, task)
        report = second._ask(task, answer, read)
        return replace(report, usage=found.usage + report.usage if found.usage and report.usage else report.usage)

    def _report(self, found: Finding, answer: str, task: Task = "check", *, provisional: bool = False) -> Report:
        clean: Verdict = "abstained" if found.makes_no_claim else "supported" if task == "check" else "plausible"
        verdict: Verdict = "hallucinated" if found.risk >= self.threshold else clean
        fields = {name: value for name, value in vars(found).items() if name != "makes_no_claim"}
        return Report(
            verdict, model=self.model, threshold=self.threshold, answer=answer, provisional=provisional, **fields
        )


def is_unsure(risk: float, threshold: float, band: float) -> bool:
    """Whether a case is handed to the second model."""
    return abs(risk - threshold) < band


def check(answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
    """Check one answer with the default model. See `Detector.check`."""
    return Detector().check(answer, context, question)


def _text(value: object, name: str, longest: int) -> str:
    if not isinstance(value, str):
        problem = "is missing" if value is None else f"must be a string, not {type(value).__name__}"
        raise InputError(f"The {name} {problem}.")
    refuse_over(longest, len(value), name, "characters")
    return value


def _answer(value: object) -> str:
    return _text(value, "answer", LONGEST_ANSWER)


def _question(value: object) -> str:
    return "" if value is None else _text(value, "question", LONGEST_CONTEXT)
