"""The tagger as an engine: checks the limits and the language, reads, and gives spans."""

import re
import threading
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from groundling.engine import NO_CLAIM, Engine, Finding
from groundling.errors import LanguageError, refuse_over
from groundling.hardware import chosen_device, cores
from groundling.tagger import store
from groundling.tagger.architecture import Runtime, Weights
from groundling.tagger.catalog import TOKENIZER, Model, find_model
from groundling.tagger.document import Document
from groundling.tagger.reader import Reader, sigmoid
from groundling.tagger.restate import number_spellings, restate
from groundling.tagger.runtime import OnnxRuntime
from groundling.tagger.spans import find_spans
from groundling.tagger.tokens import Tokenizer, Tokens
from groundling.tagger.windows import Claim, Inquiry
from groundling.text.context import Context
from groundling.text.language import survey
from groundling.text.segments import encodable, sentences
from groundling.text.words import Words

CONTEXT_TOKENS = 200_000
ANSWER_TOKENS = 20_000
_QUESTION_CHARACTERS = 4000  # more than the tokens that the network takes
_CLAIM_TOKENS = 256
_DOCUMENT_CACHE_TOKENS = 2 * CONTEXT_TOKENS
_FOREIGN_CONTEXT, _FOREIGN_ANSWER = 0.5, 0.25
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f]")


def _plain(text: str) -> str:
    """With ordinary spaces for no-break ones. Offsets hold."""
    return _ODD_SPACE.sub(" ", encodable(text))


def _gpu_runtime(model: Model, device: str) -> Runtime:
    from groundling.tagger.network import Network

    return Network(Weights(model)).to(device)


class Tagger(Engine):
    def __init__(self, model: Model, device: str = "auto") -> None:
        folder = store.prepared(model)
        if (device := chosen_device(device)) == "cpu":
            runtime: Runtime = OnnxRuntime(folder, cores())
        else:
            runtime = _gpu_runtime(model, device)
        self.model = model
        self.tokenizer = Tokenizer(folder / TOKENIZER)
        self.reader = Reader(runtime, np.load(folder / store.FOLD_TABLE))
        documents: LRUCache[object, Document] = LRUCache(_DOCUMENT_CACHE_TOKENS, lambda d: len(d.tokens) + 1000)
        self._document = cached(documents, key=lambda c: (c.is_record, *c.passages), lock=threading.Lock())(self._open)

    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        if not (inquiry := self.inquiry(answer, context, question)):
            return NO_CLAIM
        reading = inquiry.read(quick=since is not None)
        words = Words.of(
            answer, inquiry.token_ranges, sigmoid(reading.logits[:, 0] * self.model.logit_scale), since or 0
        )
        return Finding(
            risk=words.risk,
            spans=find_spans(words, reading, inquiry.document, threshold),
            makes_no_claim=bool(reading.logits[:, 2].mean() >= 0),
            word_risks=words.listed(),
        )

    def inquiry(self, answer: str, context: Context, question: str) -> Inquiry | None:
        """A case made ready for the network, as serving and training both need it. None if the answer is blank."""
        document = self._document(context)
        restated = restate(_plain(answer), document.number_spellings)
        text = _plain(restated.text)  # a JSON key can spell out either
        if not text.strip():
            return None
        tokens = self.tokenizer.encode(text)
        refuse_over(ANSWER_TOKENS, len(tokens), "answer", "tokens")
        claims = _claims(text, tokens)
        if survey((claim.text for claim in claims), document.english_words)[0] > _FOREIGN_ANSWER:
            raise _not_english("answer")
        question = _plain(question[-_QUESTION_CHARACTERS:])
        asked, ranges = self.tokenizer.encode(question).ids, restated.original_ranges(tokens.offsets)
        return Inquiry(self.reader, document, asked, question, tokens.ids, ranges, claims)

    def _open(self, context: Context) -> Document:
        text = _plain(context.text)
        tokens = self.tokenizer.encode(text)
        refuse_over(CONTEXT_TOKENS, len(tokens), "context", "tokens")
        foreign_share, english_words = survey(text[slice(*part.value)] for part in context.parts)
        if foreign_share > _FOREIGN_CONTEXT:
            raise _not_english("context")
        return Document(context, tokens, english_words, number_spellings(text))


@lru_cache(4)
def shared_tagger(folder: Path, written_at: int, device: str, process: int) -> Tagger:
    """Detectors share engines, so making one for each call costs next to nothing."""
    return Tagger(find_model(folder), device)


def _not_english(what: str) -> LanguageError:
    return LanguageError(
        f"The {what} is not in English, the only language that this model has been measured on. "
        "Translate it first, or name a multilingual chat model as `model` or `escalate`."
    )


def _claims(text: str, tokens: Tokens) -> list[Claim]:
    """The answer's sentences, which between them hold every token."""
    starts = {0, *tokens.containing([start for start, _ in sentences(text)][1:]).tolist()}
    edges = [
        edge for start, end in pairwise([*sorted(starts), len(tokens)]) for edge in range(start, end, _CLAIM_TOKENS)
    ]
    return [
        Claim(text[tokens.offsets[start, 0] : tokens.offsets[end - 1, 1]], slice(start, end))
        for start, end in pairwise([*edges, len(tokens)])
    ]
