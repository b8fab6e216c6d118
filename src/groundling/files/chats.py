"""Cases from a chat log: each assistant turn, against the tool results and the user and system text before it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from groundling.errors import InputError
from groundling.records import Case

_ASSISTANT, _USER = ("assistant", "ai"), ("user", "human")


def message_text(content: Any) -> str:
    """Content is a string, a list of parts, or in some logs a tool's own record."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(message_text, content)))
    if isinstance(content, Mapping) and content.get("type") in ("text", "input_text", "output_text", "refusal"):
        return str(content.get("text") or content.get("refusal") or "")
    if isinstance(content, Mapping) and content.get("type") == "tool_result":
        return message_text(content.get("content"))
    if content is None or (isinstance(content, Mapping) and _is_not_text(content.get("type"))):
        return ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)


def _is_not_text(part_type: Any) -> bool:
    kinds = (
        "image",
        "image_url",
        "input_image",
        "input_audio",
        "file",
        "tool_use",
        "tool_call",
        "thinking",
        "reasoning",
    )
    return part_type in kinds


def _role(message: Any) -> str:
    role = isinstance(message, Mapping) and (message.get("role") or message.get("type"))
    if not isinstance(role, str):
        raise InputError("Each message must be an object with a role.")
    return role.lower()


def sources(messages: Sequence[Any]) -> tuple[list[str], str | None]:
    """The context and the question for an answer that follows these messages.

    Earlier answers are left out: what the model made up once must not support it the second time.
    """
    texts = [(role, message_text(m.get("content"))) for m in messages if (role := _role(m)) not in _ASSISTANT]
    questions = [text for role, text in texts if role in _USER and text]
    return [text for _, text in texts if text], questions[-1] if questions else None


def turns(messages: Sequence[Any], passages: Sequence[Any] = ()) -> Iterator[tuple[int, Case]]:
    """Each assistant turn that says something, with its index. `passages` are context for all of them."""
    for index, message in enumerate(messages):
        if _role(message) in _ASSISTANT and (text := message_text(message.get("content") or message.get("refusal"))):
            context, question = sources(messages[:index])
            yield index, Case(text, [*passages, *context], question)
