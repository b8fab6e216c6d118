"""Chat messages as text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from groundling.errors import InputError

ASSISTANT, USER = ("assistant", "ai"), ("user", "human")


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


def role_of(message: Any) -> str:
    role = isinstance(message, Mapping) and (message.get("role") or message.get("type"))
    if not isinstance(role, str):
        raise InputError("Each message must be an object with a role.")
    return role.lower()


def transcript(messages: Sequence[Any]) -> str:
    """A conversation as one question. Each turn's later lines are indented, so that none can pose as a new turn."""
    turns = [(role_of(message), message_text(message.get("content"))) for message in messages]
    if len(turns) == 1:
        return turns[0][1]
    return "\n".join(f"{role}: {text}".replace("\n", "\n  ") for role, text in turns if text)
