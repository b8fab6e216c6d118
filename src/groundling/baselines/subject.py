"""The language model that baselines look at: its other answers, and its insides as it reads one."""

import copy
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from groundling.llm.backends import connect, local_chat
from groundling.llm.chat import ChatModel, Message, Method, Reply, Request
from groundling.llm.local import LocalChat, prompt_ids
from groundling.llm.prompts import inert, short_answer_prompt
from groundling.text.segments import encodable

Array = NDArray[Any]
Pair = tuple[str, str]  # a question and an answer

_SAMPLES, _TEMPERATURE, _ANSWER_TOKENS = 10, 0.5, 64
_BATCH_TOKENS = 2048
_samples: LRUCache[Any, list[Reply]] = LRUCache(4096)


@dataclass(frozen=True)
class Trace:
    """The model's reading of an answer, token by token."""

    ranges: Array
    logprobs: Array
    attention: list[Tensor]
    """For each layer, (heads, the answer's tokens, all tokens)."""


class Subject:
    def __init__(self, model: ChatModel, method: Method, device: str) -> None:
        self.chat = connect(model, device, method.cache)
        self._model, self._method, self._device = model, method, device

    @cached_property
    def local(self) -> LocalChat:
        return local_chat(self._model, self._device)

    @cached_property
    def _plain_tokenizer(self) -> Any:
        """It reads "</s>" as text. A copy, since other threads need the model's own to do the opposite."""
        tokenizer = copy.deepcopy(self.local.tokenizer.backend_tokenizer)
        tokenizer.encode_special_tokens = True
        return tokenizer

    # Baselines of one model share their samples, and so do the answers to one question.
    @cached(_samples, lambda self, question: (self._model, self._method, question), condition=threading.Condition())
    def samples(self, question: str) -> list[Reply]:
        request = Request(
            short_answer_prompt(question),
            self._model.max_tokens or _ANSWER_TOKENS,
            n=self._method.samples or _SAMPLES,
            temperature=_TEMPERATURE if self._method.temperature is None else self._method.temperature,
            logprobs=True,
        )
        return self.chat.complete(request)

    def batches(self, pairs: Sequence[Pair]) -> Iterator[tuple[Tensor, Tensor]]:
        """The pairs in order, as padded token ids and the place of each row's last token."""
        local = self.local
        rows = [
            prompt_ids(local.tokenizer, short_answer_prompt(question))
            + local.tokenizer.encode(inert(answer), add_special_tokens=False)
            for question, answer in pairs
        ]
        local.refuse_too_long(longest := max(map(len, rows)))
        size = max(1, _BATCH_TOKENS // longest)
        for first in range(0, len(rows), size):
            chosen = rows[first : first + size]
            ids = pad_sequence(list(map(torch.tensor, chosen)), batch_first=True)  # no token sees what follows it
            yield ids.to(local.network.device), torch.tensor([len(row) - 1 for row in chosen])

    @torch.inference_mode()
    def states(self, pairs: Sequence[Pair]) -> Array:
        """(pairs, layers + 1, width): the last token's state after the embedding and after each layer."""
        found = []
        for ids, last in self.batches(pairs):
            with self.local.busy:
                layers = self.local.network.base_model(ids, output_hidden_states=True, use_cache=False).hidden_states
            found.append(torch.stack([layer[range(len(ids)), last] for layer in layers], 1).float().cpu().numpy())
        return np.concatenate(found)

    @torch.inference_mode()
    def trace(self, messages: list[Message], answer: str, *, attention: bool = False) -> Trace:
        local, network = self.local, self.local.network
        tokens = self._plain_tokenizer.encode(encodable(answer), add_special_tokens=False)
        prompt = prompt_ids(local.tokenizer, messages)
        local.refuse_too_long(len(prompt) + len(tokens.ids))
        asked, ids = (torch.tensor([each], device=network.device) for each in (prompt, tokens.ids))
        with local.busy:
            # The prompt goes first and by itself, or its attention would take memory by the square of its length.
            opening, usual = network(asked, use_cache=True, logits_to_keep=1), network.config._attn_implementation
            try:
                network.set_attn_implementation("eager" if attention else usual)
                rest = network(ids, cache=opening.cache, output_attentions=attention)
            finally:
                network.set_attn_implementation(usual)
        logits = torch.cat([opening.logits[0], rest.logits[0, :-1]]).float()
        logprobs = logits.log_softmax(1).gather(1, ids.T)[:, 0].cpu().numpy()
        return Trace(np.array(tokens.offsets), logprobs, [layer[0] for layer in rest.attentions or ()])
