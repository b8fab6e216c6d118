"""Cases from a chat log: each assistant turn, against the tool results and the user and system text before it."""

from collections.abc import Iterator, Sequence
from typing import Any

from groundling.records import Case
from groundling.text.messages import ASSISTANT, USER, message_text, role_of, transcript


def sources(messages: Sequence[Any]) -> tuple[list[str], str | None]:
    """The context and the question for an answer that follows these messages.

    Earlier answers are left out: what the model made up once must not support it the second time.
    """
    texts = [(role, message_text(m.get("content"))) for m in messages if (role := role_of(m)) not in ASSISTANT]
    questions = [text for role, text in texts if role in USER and text]
    return [text for _, text in texts if text], questions[-1] if questions else None


def turns(messages: Sequence[Any], passages: Sequence[Any], *, judging: bool) -> Iterator[tuple[int, Case]]:
    """Each assistant turn that says something, with its index. `passages` are context for all of them.

    For `judging`, a turn's question is the whole conversation before it.
    """
    for index, message in enumerate(messages):
        if role_of(message) in ASSISTANT and (text := message_text(message.get("content") or message.get("refusal"))):
            context, question = sources(messages[:index])
            yield index, Case(text, [*passages, *context], transcript(messages[:index]) if judging else question)
