"""The front door: checks the input, picks the engine, applies the threshold and escalates."""

import os
import re
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, overload

from groundling.engine import Engine, Finding
from groundling.errors import GroundlingError, InputError, LanguageError, TooLongError
from groundling.records import Case, ContextLike, Failure, Report, Verdict
from groundling.streaming import Stream
from groundling.tagger.catalog import find_model
from groundling.text.context import Context

ModelName = str | os.PathLike[str]
DEFAULT_BAND = 0.3  # on dev cases, a wider one costs more and gains nothing
_loading = threading.Lock()


@lru_cache(4)
def _shared_engine(folder: Path, written_at: int, device: str) -> Engine:
    """Detectors share engines, so making one for each call costs next to nothing."""
    from groundling.tagger.engine import Tagger

    return Tagger(find_model(folder), device)


class Detector:
    """Finds the words of an answer that its context does not support. Safe to share between threads.

    >>> Detector().check("It opened in 1932.", context="The bridge opened in 1974.").spans[0].text
    '1932'

    :param model: "fast", "accurate", or a folder that `train` or `calibrate` wrote. It is loaded on first use.
    :param escalate: A second model or detector, for the cases that the first is unsure of or cannot take.
    :param band: How near the threshold a risk must be for the case to be escalated.
    :param threshold: The risk from which an answer is flagged; by default the model's own.
    :param device: "cpu", "cuda", "cuda:N", or "auto" for a GPU where torch has one.
    """

    def __init__(
        self,
        model: ModelName = "fast",
        escalate: "ModelName | Detector | None" = None,
        threshold: float | None = None,
        device: str = "auto",
        *,
        band: float = DEFAULT_BAND,
    ) -> None:
        if threshold is not None and not (isinstance(threshold, int | float) and 0 < threshold <= 1):
            raise InputError(f"The threshold must be a number above 0 and at most 1, not {threshold!r}.")
        if not (isinstance(band, int | float) and 0 <= band <= 1):
            raise InputError(f"The band must be a number from 0 to 1, not {band!r}.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
        self.card = find_model(model)
        self.model = os.fspath(model)
        self.threshold = float(threshold or self.card.threshold)
        self.device = device
        self.band = band
        self.escalate = escalate if isinstance(escalate, Detector | None) else Detector(escalate, device=device)
        self._engine: Engine | None = None

    def __repr__(self) -> str:
        return f"Detector({self.model!r}, escalate={self.escalate!r}, threshold={self.threshold})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None}  # another process loads its own

    def load(self) -> Engine:
        """Fetch, prepare and load the model now rather than at the first check."""
        if self._engine is None:
            if self.escalate:
                self.escalate.load()
            with _loading:
                self._engine = _shared_engine(self.card.folder, self.card.written_at(), self.device)
        return self._engine

    def check(self, answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
        """Check one answer. Raises a `GroundlingError` if it cannot be checked.

        :param context: A string, a list of passages, or a JSON-like record. It must not be empty.
        :param question: What was asked. It helps to read the answer, but is not evidence.
        """
        return self._check(_text(answer, "answer"), Context(context), _question(question))

    async def acheck(self, answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
        """`check`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.check, answer, context, question)

    def check_case(self, case: Case | Mapping[str, Any]) -> Report:
        """Like `check`, but a case that cannot be checked gives an `error` report."""
        if not isinstance(case, Case | Mapping):
            return self.failed(InputError(f"A case must be a Case or a dict, not {type(case).__name__}."))
        fields = vars(case) if isinstance(case, Case) else case
        answer: Any = fields.get("answer")
        try:
            return self.check(answer, fields.get("context"), fields.get("question"))
        except GroundlingError as error:
            return self.failed(error, answer if isinstance(answer, str) else "")

    def check_many(self, cases: Iterable[Case | Mapping[str, Any]]) -> Iterator[Report]:
        """`check_case` on each, lazily and in order. A result does not depend on the other cases."""
        self.load()  # a missing model is the call's fault, not each case's
        yield from map(self.check_case, cases)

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
        engine = self.load()
        engine.check("", context, question, self.threshold)  # a bad context fails before any chunk is taken
        return Stream(lambda text, since: engine.check(text, context, question, self.threshold, since=since))

    def _check(self, answer: str, context: Context, question: str) -> Report:
        try:
            found = self.load().check(answer, context, question, self.threshold)
        except (LanguageError, TooLongError):
            if not self.escalate:
                raise
        else:
            if not (self.escalate and abs(found.risk - self.threshold) < self.band):
                return self._report(found, answer)
        return self.escalate._check(answer, context, question)

    def _report(self, found: Finding, answer: str, *, provisional: bool = False) -> Report:
        verdict: Verdict = "hallucinated" if found.spans else "abstained" if found.makes_no_claim else "supported"
        return Report(
            verdict, found.risk, found.spans, self.model, self.threshold, None, answer, provisional, found.word_risks
        )


def check(answer: str, context: ContextLike | None = None, question: str | None = None) -> Report:
    """Check one answer with the default model. See `Detector.check`."""
    return Detector().check(answer, context, question)


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        problem = "is missing" if value is None else f"must be a string, not {type(value).__name__}"
        raise InputError(f"The {name} {problem}.")
    return value


def _question(value: object) -> str:
    return "" if value is None else _text(value, "question")
