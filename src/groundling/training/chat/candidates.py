"""HCPD's data: from questions and their references to weakly labelled answers."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundling.concurrency import in_order
from groundling.errors import InputError, ReplyError
from groundling.evaluation.datasets import truth
from groundling.files.entries import Entry
from groundling.files.formats import to_json
from groundling.files.reading import read_entries
from groundling.files.shapes import Layout, as_passages, given, literal, named
from groundling.llm.backends import connect
from groundling.llm.chat import ChatModel, Request
from groundling.llm.prompts import short_answer_prompt
from groundling.progress import progress
from groundling.training.chat.recipe import Candidates
from groundling.training.chat.rewards import FAITHFUL_ABOVE
from groundling.training.chat.weak_labels import similarity_by

_WORKERS = 8


@dataclass(frozen=True)
class Question:
    text: str
    """After its passage, if it has one."""
    group: str
    """Those that share one stay on one side of a split."""
    references: list[str]
    answer: str | None
    hallucinated: bool | None


def _question(entry: Entry) -> Question:
    asked, passage = given(entry.columns, "question"), str(given(entry.columns, "context", "passage", "story") or "")
    references = given(entry.columns, "references", "reference", "answers")
    references = literal(references) if isinstance(references, str) else references
    references = as_passages(references if isinstance(references, list | None) else str(references))
    answer, label = given(entry.columns, "answer"), given(entry.columns, "hallucinated")
    if entry.problem or asked is None or not (references or (answer is not None and label is not None)):
        raise InputError(entry.problem or "It needs a `question`, and `references` or a labelled `answer`.")
    text, said = f"{passage}\n\n{asked}".strip(), None if answer is None else str(answer)
    return Question(text, passage or text.casefold(), references, said, None if label is None else truth(label))


def holds_questions(source: str) -> bool:
    """Rather than labelled answers, which are ready to train on."""
    if not Path(source).is_file():
        return False
    first = next(read_entries(Path(source), Layout(answer_column="question")), None)
    return bool(first and all(first.columns[name] is None for name in named(first.columns, "hallucinated", "spans")))


def read_questions(path: Path) -> list[Question]:
    questions = []
    for entry in read_entries(path, Layout(answer_column="question")):
        try:
            questions.append(_question(entry))
        except InputError as error:
            raise InputError(f"{path}, line {entry.line}: {error}") from error
    if not questions:
        raise InputError(f"{path} has no questions.")
    return questions


def write_candidates(questions: list[Question], out: Path, settings: Candidates, seed: int, cache: str | None) -> None:
    """A training question gets samples and its reference, and a test question one greedy answer.

    A row that has an answer already keeps it, with its own label if it has one.
    """
    unanswered = any(each.answer is None for each in questions)
    if unanswered and not settings.generator:
        raise InputError("Some questions have no answer, so a generator is needed: openai:NAME or hf:NAME.")
    unlabelled = any(each.answer is None or each.hallucinated is None for each in questions)
    similarity = similarity_by(settings.labels if unlabelled else "rouge", cache)
    generator = connect(ChatModel.of(settings.generator), cache=cache) if unanswered and settings.generator else None
    groups = list(dict.fromkeys(each.group for each in questions))
    tested = set(random.Random(seed).sample(groups, round(len(groups) * settings.test_share)))

    def answers(question: Question) -> Iterator[tuple[str, dict[str, str]]]:
        if question.answer is not None:
            yield question.answer, {}
        elif generator:
            greedy = question.group in tested
            count, temperature = (1, 0.0) if greedy else (settings.samples, settings.temperature)
            messages = short_answer_prompt(question.text, settings.instruction)
            origin = {"model": generator.model.label, "decoding": "greedy" if greedy else "sampled"}
            for reply in generator.complete(Request(messages, settings.max_tokens, count, temperature)):
                yield reply.text.strip(), origin

    def rows(question: Question) -> list[dict[str, Any]]:
        common = {"question": question.text, "split": "test" if question.group in tested else "train"}
        common |= {"references": question.references}  # type: ignore[dict-item]
        if question.answer is not None and question.hallucinated is not None:
            return [common | {"answer": question.answer, "hallucinated": question.hallucinated}]
        scored: list[tuple[str, float, dict[str, str]]] = []
        for answer, origin in answers(question):
            try:
                scored += [(answer, similarity(question.text, answer, question.references), origin)] if answer else []
            except ReplyError:  # no label is better than a guessed one
                continue
        if question.answer is None and question.group not in tested:
            scored.append((question.references[0], 1.0, {"model": "reference"}))
        return [
            {**common, "answer": answer, "similarity": value, "hallucinated": value <= FAITHFUL_ABOVE, **origin}
            for answer, value, origin in scored
        ]

    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f"{out.name}.partial")
    with draft.open("w", encoding="utf-8") as file:
        for found in progress(in_order(rows, questions, _WORKERS), len(questions), label="Answering"):
            file.writelines(f"{to_json(row)}\n" for row in found)
    draft.replace(out)
