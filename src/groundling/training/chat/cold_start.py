"""The solutions that a student learns from before reinforcement learning."""

import json
from collections.abc import Sequence
from typing import Any

from groundling.concurrency import in_order
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.llm.chat import Chat, Message, Request
from groundling.llm.replies import Marking, Quote, schema_of
from groundling.progress import progress
from groundling.text.context import Context
from groundling.text.search import nearest_part
from groundling.training.chat.recipe import ColdStart
from groundling.training.chat.rewards import Attempt, student_prompt
from groundling.training.chat.teacher import gold_quotes

_MAX_TOKENS = 8192
_LEAD_WORDS = 3
_SHOWN_GOLD = "\n<gold> holds the right quotes. Reason towards them as if you had found them yourself."


def sft_row(prompt: list[Message], reply: str) -> dict[str, Any]:
    return {"prompt": prompt, "completion": [{"role": "assistant", "content": reply}]}


def gold_solution(item: Labelled, *, as_published: bool) -> str:
    """With no reasoning worth the name: it teaches the form and the quoting."""
    mistakes = sorted(item.mistakes or (), key=lambda each: each.start)
    quotes = [_quote(item, each) for each in mistakes if item.case.answer[each.start : each.end].strip()]
    reasoning = "Some words are not supported." if quotes else "Every claim is supported."
    if as_published:
        return f"{reasoning}\n{json.dumps([each.quote for each in quotes], ensure_ascii=False)}"
    return json.dumps(Marking(reasoning=reasoning, spans=quotes).model_dump(), ensure_ascii=False)


def _quote(item: Labelled, mistake: Mistake) -> Quote:
    answer, context = item.case.answer, Context(item.case.context)
    text, before = answer[mistake.start : mistake.end], " ".join(answer[: mistake.start].split()[-_LEAD_WORDS:])
    if not mistake.contradicted:
        return Quote(quote=text, before=before, reason="The context does not say this.")
    evidence = context.evidence(nearest_part(context, f"{before} {mistake.correction or text}")).text
    return Quote(quote=text, before=before, kind="contradicted", reason="The context differs.", evidence=evidence)


def sampled_solutions(
    items: Sequence[Labelled], chat: Chat, settings: ColdStart, *, as_published: bool
) -> list[str | None]:
    """For each case, the sample with the best span F1. None where none earns anything."""

    def best(item: Labelled) -> str | None:
        shown = {"gold": gold_quotes(item)} if settings.sees_gold else {}
        system, user = student_prompt(item, as_published=as_published, **shown)
        request = Request(
            [system | {"content": system["content"] + _SHOWN_GOLD * settings.sees_gold}, user],
            chat.model.max_tokens or _MAX_TOKENS,
            n=settings.samples,
            temperature=1.0,
            schema=None if as_published else schema_of(Marking),
        )
        attempts = (Attempt.of(reply, item, as_published=as_published) for reply in chat.complete(request))
        attempt = max(attempts, key=lambda each: each.reward)
        return attempt.text if attempt.reward else None

    return list(progress(in_order(best, items, chat.model.concurrency), len(items), label="Sampling solutions"))
