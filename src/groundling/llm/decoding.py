"""Choose each token of a batch of replies: held to a schema, sampled, and recorded with its logprob."""

from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
from torch import Tensor
from transformers import RepetitionPenaltyLogitsProcessor

from groundling.llm.chat import Reply, Request
from groundling.records import Usage

_OPENINGS = 20
_NUCLEUS = 256  # tokens within which top-p is looked for first, since sorting a whole vocabulary is slow
# As `json.dumps` writes it, which is also how models are trained to. Free white space lets a small model loop.
_JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_tokenizer(tokenizer: Any, vocabulary: int, ends: list[int]) -> Any:
    return llguidance.hf.from_tokenizer(tokenizer, max(vocabulary, len(tokenizer)), ends)


class Decoding:
    def __init__(self, request: Request, rows: int, ends: list[int], grammar_tokenizer: Any) -> None:
        self._request, self._ends = request, ends
        self._tokens: list[list[int]] = [[] for _ in range(rows)]
        self._logprobs: list[list[float]] = [[] for _ in range(rows)]
        self._openings: Any = None
        self._matchers = []
        if request.schema:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(request.schema, _JSON_LAYOUT)
            matcher = llguidance.LLMatcher(grammar_tokenizer, grammar)
            self._matchers = [matcher.deep_copy() for _ in range(rows)]

    def _has_ended(self, row: int) -> bool:
        return bool(self._tokens[row]) and self._tokens[row][-1] in self._ends

    def step(self, ids: Tensor, logits: Tensor) -> Tensor:
        """The next token of each row that has not ended, from its tokens so far and its logits."""
        rows = [row for row in range(len(self._tokens)) if not self._has_ended(row)]
        logprobs = logits.log_softmax(1) if self._request.logprobs else None
        if (penalty := self._request.repetition_penalty) != 1:
            logits = RepetitionPenaltyLogitsProcessor(penalty)(ids, logits)
        if self._matchers:
            bits = np.stack([np.frombuffer(self._matchers[row].compute_bitmask(), np.uint8) for row in rows])
            allowed = np.unpackbits(bits, axis=1, count=logits.shape[1], bitorder="little").view(bool)
            logits = logits.where(torch.from_numpy(allowed).to(logits.device), -torch.inf)
        chosen = _sample(logits, self._request.temperature, self._request.top_p)
        for index, (row, token) in enumerate(zip(rows, chosen.tolist(), strict=True)):
            self._tokens[row].append(token)
            if self._matchers:
                self._matchers[row].consume_token(token)
            if logprobs is not None:
                self._logprobs[row].append(float(logprobs[index, token]))
        if logprobs is not None and self._openings is None:
            self._openings = logprobs.topk(_OPENINGS)
        return chosen

    def replies(self, tokenizer: Any) -> list[Reply]:
        replies = []
        for row, tokens in enumerate(self._tokens):
            openings = None
            if self._openings is not None:
                values, ids = (each[row].tolist() for each in self._openings)
                openings = {tokenizer.decode([token]): value for token, value in zip(ids, values, strict=True)}
            text = tokenizer.decode(tokens, skip_special_tokens=True)
            replies.append(
                Reply(text, self._has_ended(row), Usage(0, len(tokens), 1), self._logprobs[row] or None, openings)
            )
        return replies


def _sample(logits: Tensor, temperature: float, top_p: float) -> Tensor:
    """By the inverse of the cumulative distribution, which on a CPU is many times quicker than `multinomial`."""
    if not temperature:
        return logits.argmax(1)
    chances = (logits / temperature).softmax(1)
    if top_p < 1:
        top = chances.topk(min(_NUCLEUS, chances.shape[1]))
        least, wide = _least_kept(top.values, top_p), top.values.sum(1) < top_p
        least[wide] = _least_kept(chances[wide].sort(1, descending=True).values, top_p)
        chances = chances.where(chances >= least, 0)
    running = chances.cumsum(1)
    drawn = torch.searchsorted(running, (1 - torch.rand_like(running[:, :1])) * running[:, -1:])
    return drawn[:, 0]


def _least_kept(descending: Tensor, top_p: float) -> Tensor:
    return descending.where(descending.cumsum(1) - descending < top_p, 1).amin(1, keepdim=True)
