"""Labelled cases from a file, a folder or the hub, in our format or in a public set's own."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from groundling.errors import InputError
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.files.reading import RAGTRUTH_SOURCES, Row, entry_rows, joined_entries
from groundling.files.shapes import Layout, given, literal

HUB_PREFIX = "hub:"
_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".xlsx")
_TRUTH = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
_SHEPHERD_STEP = re.compile(r"(Step \d+:.*?) ([+-])(?:\n|$)", re.DOTALL)


def load(
    source: str | Path,
    split: str | None = None,
    layout: Layout | None = None,
    *,
    unlabelled: bool | None = None,
    default_split: str = "test",
) -> list[Labelled]:
    """Every case, or with `split` those whose `split` column says so. A row that cannot be used is an error.

    :param unlabelled: The label for rows that have none.
    :param default_split: For RAGTruth and the hub, which hold several, when no `split` is given.
    """
    items, layout = [], layout or Layout()
    for row in _rows(source, split, layout, default_split):
        try:
            items.append(_labelled(row, unlabelled, judging=layout.judging))
        except InputError as error:
            raise InputError(f"{row.file}, line {row.line}: {error}") from error
    return items


def load_for_training(source: str | Path, split: str | None = None, layout: Layout | None = None) -> list[Labelled]:
    """Like `load`, but unless a `split` is named, rows that are marked as test cases are left out."""
    items = load(source, split, layout, default_split="train")
    if not (kept := [item for item in items if split or item.split != "test"]):
        raise InputError(f"Every case in {source} is marked as a test case. To learn from them, give --split test.")
    return kept


def _rows(source: str | Path, split: str | None, layout: Layout, default_split: str) -> list[Row]:
    paths, rows = _files(str(source), split or default_split), []
    if split is None and any(path.with_name(RAGTRUTH_SOURCES).exists() and path.stem == "response" for path in paths):
        split = default_split
    for path in paths:
        for number, entry in enumerate(joined_entries(path, layout), 1):
            if split is None or entry.columns.get("split", split) == split:
                ours = replace(entry, columns=_in_our_shape(entry.columns))
                rows += entry_rows(ours, layout, str(path), number if len(paths) == 1 else f"{path.name}:{number}")
    if not rows:
        raise InputError(f"{source} has no cases{f' in the split {split!r}' if split else ''}.")
    return rows


def _files(source: str, split: str) -> list[Path]:
    root = _download(source.removeprefix(HUB_PREFIX), split) if source.startswith(HUB_PREFIX) else Path(source)
    if not root.is_dir():
        return [root]
    if (root / RAGTRUTH_SOURCES).exists():
        return [root / "response.jsonl"]
    if source.startswith(HUB_PREFIX):
        return [path for path in sorted(root.rglob("*")) if _in_split(str(path.relative_to(root)), split)]
    return [path for path in sorted(root.iterdir()) if path.suffix.lower() in _SUFFIXES]


def _in_split(name: str, split: str) -> bool:
    return name.endswith(_SUFFIXES) and bool(re.search(rf"(^|[/_-]){re.escape(split)}[/.-]", name))


def _download(repo: str, split: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repo, repo_type="dataset", allow_patterns=[f"*{split}*"]))
    except Exception as error:  # the hub client lets its transport's own error classes through
        raise InputError(f"Cannot download the data set {repo}: {error}") from error


def _in_our_shape(row: Mapping[str, Any]) -> Mapping[str, Any]:
    if {"wiki_passage", "llm_answer"} <= row.keys():  # PsiloQA
        return {**row, "context": row["wiki_passage"], "answer": row["llm_answer"], "task": row.get("lang")}
    if {"problem", "steps", "label"} <= row.keys():  # ProcessBench: the first wrong step, or -1
        steps = [(step, index == row["label"]) for index, step in enumerate(row["steps"])]
        return {"id": row.get("id"), **_solution(row["problem"], steps)}
    if "ки" in str(row.get("input", "")) and isinstance(row.get("label"), str):  # Math-Shepherd: + or - after a step
        steps = [(text, sign == "-") for text, sign in _SHEPHERD_STEP.findall(row["label"])]
        return {"task": row.get("task"), **_solution(row["label"].partition("Step 1:")[0].strip(), steps)}
    if {"doc", "claim", "label"} <= row.keys():  # LLM-AggreFact: 1 is supported
        return {**row, "hallucinated": not truth(row["label"])}
    if "references" in row or "chatgpt_response" in row:  # the zero-source sets
        return {"context": "", **row}
    return row


def _solution(problem: str, steps: list[tuple[str, bool]]) -> dict[str, Any]:
    answer, spans = "", []
    for text, wrong in steps:
        spans += [(len(answer), len(answer) + len(text))] * wrong
        answer += f"{text}\n"
    return {"context": problem, "answer": answer.removesuffix("\n"), "spans": spans}


def truth(value: Any) -> bool:
    if (truth := _TRUTH.get(str(value).strip().casefold())) is None:
        raise InputError(f"The label {value!r} is not true or false, yes or no, 1 or 0.")
    return truth


def _mistakes(spans: Any, answer: str) -> Iterator[Mistake]:
    try:
        for span in literal(spans) if isinstance(spans, str) else spans:
            facts = span if isinstance(span, Mapping) else dict(zip(("start", "end"), span, strict=True))
            start, end = int(facts["start"]), int(facts["end"])
            if not 0 <= start <= end <= len(answer) or facts.get("text", answer[start:end]) != answer[start:end]:
                raise InputError(f"The span {start} to {end} does not fit the answer. Offsets count code points.")
            kind = str(facts.get("kind") or facts.get("label_type") or "").casefold()
            yield Mistake(
                start, end, "baseless" not in kind if re.search("baseless|conflict|contradicted", kind) else None
            )
    except (KeyError, TypeError, ValueError) as error:
        raise error if isinstance(error, InputError) else InputError("Spans must be a list of {start, end}.") from error


def _labelled(row: Row, unlabelled: bool | None, *, judging: bool) -> Labelled:
    if isinstance(row.case, InputError):
        raise row.case
    if not isinstance(row.case.answer, str):
        raise InputError("The answer is missing.")
    label, spans = (
        given(row.columns, "hallucinated", "hallucination"),
        given(row.columns, "spans", "labels", "hallucination_labels"),
    )
    if label is None and (part := str(row.id).rpartition(":")[2]) in ("right", "hallucinated"):  # HaluEval's pairs
        label = part == "hallucinated"
    if label is None and spans is None and (label := unlabelled) is None:
        raise InputError("It has no label. Add `hallucinated` (true or false), `spans`, or both.")
    mistakes = () if spans is None else tuple(_mistakes(spans, row.case.answer))
    hallucinated = bool(mistakes) if label is None else truth(label)
    if mistakes and not hallucinated:
        raise InputError("It has spans, but is labelled as not hallucinated.")
    task = given(row.columns, "task", "task_type", "dataset", "domain")
    case = replace(row.case, context=None) if judging else row.case
    known = None if hallucinated and not mistakes else mistakes
    split = str(given(row.columns, "split") or "").strip().casefold()
    return Labelled(str(row.id), case, hallucinated, known, str(task or ""), split, _similarity(row))


def _similarity(row: Row) -> float | None:
    """Other tools' files may have a column of this name that is no number."""
    try:
        return value if math.isfinite(value := float(given(row.columns, "similarity"))) else None
    except (TypeError, ValueError):
        return None
