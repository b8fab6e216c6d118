"""A chat model in this process. Requests that arrive from several threads at once are run as one batch."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM

from groundling.errors import ModelError, TooLongError
from groundling.llm.chat import ChatModel, Message, Reply, Request
from groundling.llm.decoding import Decoding, grammar_tokenizer
from groundling.llm.pretrained import load_network, load_tokenizer
from groundling.records import Usage

_GATHER_SECONDS = 0.01
_BATCH_ROWS = 64
_BATCH_TOKENS = 32_768
_LONGEST_WINDOW = 32_768  # a model may claim more, but its keys and values would not fit most machines


class _Waiting(NamedTuple):
    request: Request
    prompt: list[int]
    replies: Future[list[Reply]]

    def settings(self) -> Request:
        return replace(self.request, messages=[], n=1, first=0)


def prompt_ids(tokenizer: Any, messages: list[Message]) -> list[int]:
    """As serving and training both give them to the model."""
    if not tokenizer.chat_template:
        raise ModelError(f"{tokenizer.name_or_path} has no chat template. Use an instruction-tuned model.")
    try:
        return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))
    except TemplateError as error:
        raise ModelError(f"The chat template of {tokenizer.name_or_path} refuses our messages: {error}.") from error


class LocalChat:
    def __init__(self, model: ChatModel, device: str) -> None:
        self.model = model
        self.tokenizer = load_tokenizer(model.bare_name)
        self.network = load_network(AutoModelForCausalLM, model.bare_name, device).requires_grad_(False)
        claimed = getattr(self.network.config.get_text_config(), "max_position_embeddings", _LONGEST_WINDOW)
        self.window = min(claimed, _LONGEST_WINDOW)
        ends = self.network.generation_config.eos_token_id
        self._ends = sorted({self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})
        self.busy = threading.RLock()
        """Hold this to use the network."""
        self._waiting: list[_Waiting] = []
        # Always the same thread: the allocator keeps a pool for each, and every one would grow to a whole batch's size.
        self._worker = ThreadPoolExecutor(1)

    def refuse_too_long(self, tokens: int) -> None:
        if tokens > self.window:
            raise TooLongError(f"The input needs {tokens:,} tokens, and {self.model.label} takes {self.window:,}.")

    def complete(self, request: Request) -> list[Reply]:
        prompt = prompt_ids(self.tokenizer, request.messages)
        request = replace(request, max_tokens=min(request.max_tokens, self.window // 2))
        self.refuse_too_long(len(prompt) + request.max_tokens)
        self._waiting.append(own := _Waiting(request, prompt, Future()))
        self._worker.submit(self._serve)
        return own.replies.result()

    def _serve(self) -> None:
        if self._waiting:  # or an earlier batch took this call's request
            time.sleep(_GATHER_SECONDS)
            with self.busy:
                self._run(self._take_batch())

    def _take_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        for each in list(self._waiting):
            rows = sum(other.request.n for other in (*batch, each))
            longest = max(len(other.prompt) for other in (*batch, each))
            fits = rows <= _BATCH_ROWS and rows * longest <= _BATCH_TOKENS
            if not batch or (fits and each.settings() == batch[0].settings()):
                batch.append(each)
                self._waiting.remove(each)
        return batch

    def _run(self, batch: list[_Waiting]) -> None:
        try:
            replies = iter(self._generate(batch))
        except Exception as error:  # such as running out of memory; no caller may be left waiting
            for each in batch:
                each.replies.set_exception(ModelError(f"{self.model.label} failed: {error!r}."))
        else:
            for each in batch:
                first, *rest = (next(replies) for _ in range(each.request.n))
                each.replies.set_result([replace(first, usage=first.usage + Usage(len(each.prompt))), *rest])

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        return grammar_tokenizer(self.tokenizer, self.network.config.get_text_config().vocab_size, self._ends)

    @torch.inference_mode()
    def _generate(self, batch: list[_Waiting]) -> list[Reply]:
        request, device, width = batch[0].request, self.network.device, max(len(each.prompt) for each in batch)
        ids = torch.tensor([self._ends[:1] * (width - len(each.prompt)) + each.prompt for each in batch], device=device)
        mask = (torch.arange(width, 0, -1) <= torch.tensor([[len(each.prompt)] for each in batch])).long().to(device)
        decoding = Decoding(
            request, sum(each.request.n for each in batch), self._ends, request.schema and self._grammar_tokenizer
        )
        # Unlike `generate`, this reads a prompt once for all its samples, and drops each row as it ends.
        rows = torch.repeat_interleave(torch.tensor([each.request.n for each in batch])).to(device)
        new, cache = width, None
        for _ in range(request.max_tokens):
            places = (mask.cumsum(1) - 1).clamp(min=0)[:, -new:]
            output = self.network(
                input_ids=ids[:, -new:],
                attention_mask=mask,
                position_ids=places,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            chosen = decoding.step(ids[rows], output.logits[rows, -1].float())
            going = ~torch.isin(chosen, chosen.new_tensor(self._ends))
            if not going.any():
                break
            cache, new, rows = output.cache, 1, rows[going]
            if not torch.equal(rows, torch.arange(len(ids), device=device)):
                cache.reorder_cache(rows)
            ids = torch.cat([ids[rows], chosen[going, None]], 1)
            mask = torch.nn.functional.pad(mask[rows], (0, 1), value=1)
            rows = torch.arange(len(rows), device=device)
        return decoding.replies(self.tokenizer)
