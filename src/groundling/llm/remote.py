"""A chat model on any OpenAI-compatible server."""

import json
import os
import re
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import openai
import regex

from groundling.errors import ModelError, TooLongError
from groundling.llm.chat import ChatModel, Reply, Request
from groundling.records import Usage

_OVERFLOW = re.compile(r"context[_ ](length|size|window)|takes at most|(prompt|input) is too long", re.IGNORECASE)
# What a server's complaint says, for each field that we can do without.
_OPTIONAL = {
    "max_tokens": r"max_completion_tokens",
    "response_format": r"response_format|json_schema|grammar",
    "logprobs": r"logprobs",
    "temperature": r"temperature",
    "top_p": r"top_p",
    "n": r"\bn(_cmpl)?\b|one completion choice",
    "generation_config": r"generation_config",
}
_PENALTY_FIELDS = {"vllm": "repetition_penalty", "llamacpp": "repeat_penalty"}
_TRANSFORMERS = "transformers serve"
_TOP_LOGPROBS = 20
_PIECE = regex.compile(r"\w+|[^\w\s]+")  # a token hardly ever holds two; `re` would split words at their marks
_WINDOW_STEP, _WINDOW_SLACK = 512, 8
_PADDING = " and so on" * 16
_SHORTEST_SECRET = 8  # local servers take any key, and "x" must not be scrubbed from every text


def _is_like_a_window(tokens: int) -> bool:
    return tokens > _WINDOW_SLACK and (tokens + _WINDOW_SLACK) % _WINDOW_STEP <= 2 * _WINDOW_SLACK


class RemoteChat:
    def __init__(self, model: ChatModel) -> None:
        self.model = model
        variable = model.api_key_env or (None if model.base_url else "OPENAI_API_KEY")
        self._key = os.environ.get(variable or "", "").strip()
        base_url = model.base_url or os.environ.get("OPENAI_BASE_URL")
        if not self._key and (model.api_key_env or not base_url):
            local = "" if base_url else ", or OPENAI_BASE_URL to a server that needs none"
            raise ModelError(f"{model.label} needs a key. Set {variable}{local}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"The key in {variable} has a line break or another character that no key has.")
        if base_url and not re.match(r"https?://[^/\s]", base_url):
            raise ModelError(f"The address of {model.label} must begin with http:// or https://.")
        self._client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=base_url or "https://api.openai.com/v1",
            timeout=model.timeout,
            max_retries=model.retries,
        )
        self.address = str(self._client.base_url.copy_with(userinfo=b"", query=None))
        self._slots = threading.Semaphore(model.concurrency)
        self._refused: set[str] = set()

    def complete(self, request: Request) -> list[Reply]:
        replies: list[Reply] = []
        while len(replies) < request.n:  # many servers ignore `n`
            replies += self._sample(replace(request, n=request.n - len(replies)))
        return replies[: request.n]

    def _sample(self, request: Request) -> list[Reply]:
        completion = self._send(request)
        try:
            counts = completion.usage
            usage = Usage(counts.prompt_tokens or 0, counts.completion_tokens or 0, 1) if counts else Usage(replies=1)
            first, *rest = (self._reply(choice) for choice in completion.choices)
        except (AttributeError, TypeError, ValueError):
            raise self._failure("sent something that is not a chat completion") from None
        stopped_early = not first.finished and usage.completion_tokens < request.max_tokens
        ran_out_of_room = stopped_early and _is_like_a_window(usage.prompt_tokens + usage.completion_tokens)
        if ran_out_of_room or self._was_cut(request, usage.prompt_tokens):
            raise TooLongError(f"The input does not fit the context window of {self.model.label}.")
        return [replace(first, usage=usage), *rest]

    def _reply(self, choice: Any) -> Reply:
        tokens = choice.logprobs and choice.logprobs.content
        return Reply(
            self._scrubbed(str(choice.message.content or "")),
            finished=choice.finish_reason not in ("length", "content_filter"),
            usage=Usage(replies=1),
            logprobs=[float(token.logprob) for token in tokens] if tokens else None,
            openings={each.token: each.logprob for each in tokens[0].top_logprobs or ()} if tokens else None,
        )

    def _was_cut(self, request: Request, counted: int) -> bool:
        """Some servers drop what does not fit and say nothing, after which true claims look unsupported."""
        if not counted:  # some servers count nothing
            return False
        least = 0.8 * sum(len(_PIECE.findall(message["content"])) for message in request.messages)
        if counted < least and (counted > _WINDOW_STEP // 4 or least > _WINDOW_STEP):  # no window is smaller
            return True
        if not _is_like_a_window(counted):
            return False
        # If that is chance, a longer prompt counts for more.
        *earlier, last = request.messages
        again = self._send(Request([*earlier, last | {"content": last["content"] + _PADDING}], max_tokens=16))
        return bool(again.usage.prompt_tokens <= counted)

    def _send(self, request: Request) -> Any:
        fields, messages = self._fields(request), cast(Any, request.messages)
        try:
            with self._slots:
                return self._client.chat.completions.create(
                    model=self.model.bare_name, messages=messages, extra_body=fields | dict(self.model.extra_body)
                )
        except openai.APIStatusError as error:
            # The SDK's message leaves out what some servers say, and the whole body may repeat the request.
            details = error.body if isinstance(error.body, dict) else {}
            complaint = " ".join(map(str, filter(None, [error.message, details.get("code"), details.get("detail")])))
            if error.status_code == 413 or (error.status_code != 429 and _OVERFLOW.search(complaint)):
                raise TooLongError(f"The input does not fit the context window of {self.model.label}.") from None
            # Older builds of llama.cpp answer a field that they lack with 500.
            named = [name for name, words in _OPTIONAL.items() if name in fields and re.search(words, complaint)]
            if error.status_code not in (400, 422, 500) or not named:
                raise self._failure(f"refused the request ({complaint})") from None
        except openai.APITimeoutError:
            raise self._failure(f"did not answer within {self.model.timeout:g} seconds") from None
        except openai.APIConnectionError as error:
            raise self._failure(f"cannot be reached ({error.__cause__ or error})") from None
        except (openai.OpenAIError, ValueError):
            raise self._failure("sent something that is not a chat completion") from None
        self._refused.add(named[0])
        return self._send(request)

    def _fields(self, request: Request) -> dict[str, Any]:
        """Those of a request that the server has not refused, beyond its model and messages."""
        schema = {"name": "reply", "schema": request.schema, "strict": True}
        fields: dict[str, Any] = {
            "max_tokens": request.max_tokens,
            "response_format": request.schema and {"type": "json_schema", "json_schema": schema},
            "logprobs": request.logprobs or None,
            "temperature": request.temperature,
            "top_p": None if request.top_p == 1 else request.top_p,
            "n": None if request.n == 1 else request.n,
        }
        if request.repetition_penalty != 1 and self._kind in _PENALTY_FIELDS:
            fields[_PENALTY_FIELDS[self._kind]] = request.repetition_penalty
        if request.temperature and self._kind == _TRANSFORMERS:  # or it may decode greedily, whatever the temperature
            sampling = {"do_sample": True, "top_k": 0, "repetition_penalty": request.repetition_penalty}
            fields["generation_config"] = json.dumps(sampling)
        fields = {name: value for name, value in fields.items() if value is not None and name not in self._refused}
        fields |= {} if "max_tokens" in fields else {"max_completion_tokens": request.max_tokens}
        return fields | ({"top_logprobs": _TOP_LOGPROBS} if "logprobs" in fields else {})

    @cached_property
    def _kind(self) -> str:
        """Servers differ in how sampling is asked for, and show what they are by who they say owns their models."""
        try:
            listed = self._client.with_options(max_retries=0, timeout=5).models.list().data[0]
            return _TRANSFORMERS if listed.id.startswith(f"{listed.owned_by}/") else str(listed.owned_by)
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            return ""

    def _scrubbed(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text

    def _failure(self, what: str) -> ModelError:
        """Raise it `from None`: the SDK's own error holds the request, and so the key."""
        return ModelError(f"{self._scrubbed(f'{self.model.label} at {self.address} {what}')[:600]}.")
