"""The chat protocol: how a model is named, what is asked of it, and what it gives back."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from groundling.errors import InputError
from groundling.records import Usage

REMOTE_PREFIX, LOCAL_PREFIX = "openai:", "hf:"
DEFAULT_LOCAL = "Qwen/Qwen3-4B-Instruct-2507"
PRESETS = ("default", "paper")
_MOST_SAMPLES = 100

Message = dict[str, str]


def _check_whole(value: object, name: str, least: int, most: int) -> None:
    if not (isinstance(value, int) and least <= value <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


@dataclass(frozen=True)
class ChatModel:
    """A chat model with settings of its own, for when one endpoint is not enough."""

    name: str
    """Its name on the server, or "hf:NAME" to run it in this process."""
    base_url: str | None = field(default=None, repr=False)
    """By default OPENAI_BASE_URL, or else OpenAI's."""
    api_key_env: str | None = None
    """The variable that holds the key. By default OPENAI_API_KEY, but that is never sent to a `base_url` given here."""
    timeout: float = 120
    """Seconds for one request."""
    retries: int = 2
    """After a time-out, an overload or a server's fault."""
    concurrency: int = 8
    """Requests under way at once."""
    max_tokens: int | None = None
    """Of a reply; by default the engine's own limit."""
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """More fields for each request to a server."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.removeprefix(LOCAL_PREFIX).removeprefix(REMOTE_PREFIX)):
            raise InputError(f"A chat model needs a name, as in openai:NAME or hf:NAME, not {self.name!r}.")
        _check_whole(self.concurrency, "concurrency", 1, 1024)
        _check_whole(self.retries, "retries", 0, 100)
        _check_whole(1 if self.max_tokens is None else self.max_tokens, "max_tokens", 1, 1_000_000)
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {self.timeout!r}.")

    @classmethod
    def of(cls, model: "str | os.PathLike[str] | ChatModel") -> "ChatModel":
        if isinstance(model, ChatModel):
            return model
        if not str(model).startswith((REMOTE_PREFIX, LOCAL_PREFIX)):
            raise InputError(f"{str(model)!r} is not a chat model. Write openai:NAME or hf:NAME.")
        return cls(str(model))

    @property
    def is_local(self) -> bool:
        return self.name.startswith(LOCAL_PREFIX)

    @property
    def bare_name(self) -> str:
        name = self.name.removeprefix(LOCAL_PREFIX if self.is_local else REMOTE_PREFIX)
        return DEFAULT_LOCAL if self.is_local and name == "default" else name

    @property
    def label(self) -> str:
        return (LOCAL_PREFIX if self.is_local else REMOTE_PREFIX) + self.bare_name


@dataclass(frozen=True)
class Method:
    """How a chat model is asked. None leaves a choice to the model's card, or else to the engine."""

    preset: str | None = None
    samples: int | None = None
    temperature: float | None = None
    cache: str | None = None

    def __post_init__(self) -> None:
        if self.preset not in (None, *PRESETS):
            raise InputError(f"Unknown preset {self.preset!r}. Choose from: {', '.join(PRESETS)}.")
        _check_whole(1 if self.samples is None else self.samples, "samples", 1, _MOST_SAMPLES)
        if not (self.temperature is None or (isinstance(self.temperature, int | float) and 0 <= self.temperature <= 2)):
            raise InputError(f"The temperature must be a number from 0 to 2, not {self.temperature!r}.")

    @property
    def as_published(self) -> bool:
        return self.preset == "paper"

    def over(self, stored: Mapping[str, Any]) -> "Method":
        """With a card's choices where the user made none."""
        return replace(self, **{name: value for name, value in stored.items() if getattr(self, name) is None})

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("preset", "samples", "temperature")}


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    max_tokens: int
    n: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply should fit. Not every back end holds the model to it."""
    logprobs: bool = False
    first: int = 0
    """How many samples of this request were drawn before, so that a cache gives new ones."""


@dataclass(frozen=True)
class Reply:
    text: str
    finished: bool
    """False if it was cut off."""
    usage: Usage
    logprobs: list[float] | None = None
    """Of each token, if they were asked for and the back end has them."""
    openings: dict[str, float] | None = None
    """Likewise, the logprobs of the likeliest first tokens."""


class Chat(Protocol):
    model: ChatModel

    def complete(self, request: Request) -> list[Reply]:
        """Exactly `request.n` replies. Raises `TooLongError` if the prompt does not fit, or else `ModelError`.

        Callers get concurrency, and batches, by calling it from several threads.
        """


def total_usage(replies: Iterable[Reply]) -> Usage:
    return sum((reply.usage for reply in replies), Usage())
