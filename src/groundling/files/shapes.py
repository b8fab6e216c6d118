"""Find the cases in a row, whichever tool exported it."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from groundling.errors import InputError
from groundling.files import chats
from groundling.records import Case
from groundling.text.messages import message_text, transcript

_ANSWERS = ("answer", "response", "actual_output", "output", "chatgpt_response", "claim", "completion", "answers")
# In order of preference: DeepEval's `context` is hand-written ground truth, not what the model saw.
_CONTEXTS = (
    "retrieval_context",
    "retrieved_contexts",
    "contexts",
    "context",
    "knowledge",
    "source_info",
    "document",
    "doc",
    "documents",
    "docs",
    "passages",
    "sources",
)
_QUESTIONS = ("question", "user_input", "input", "query", "user_query", "dialogue_history", "prompt")
_PAIRS = tuple((f"right_{noun}", f"hallucinated_{noun}") for noun in ("answer", "response", "summary"))
_MESSAGES = ("messages", "conversation")
_SECTIONS = ("inputs", "outputs", "request", "response")
_SECTION_PREFIX = re.compile(r"^(inputs?|outputs?|request|response)[._](?=.)")
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_STRING_LIST = re.compile(rf"\[(?:\s*{_STRING}\s*,?)*+\s*\]", re.DOTALL)


@lru_cache(4096)
def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(4096)
def _named(names: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `names` that are one of `wanted`, in its order. Case and punctuation do not count."""
    exact = [name for alias in wanted for name in names if _key(name) == _key(alias)]
    nested = (
        name for alias in wanted for name in names if _key(_SECTION_PREFIX.sub("", name.casefold())) == _key(alias)
    )
    return tuple(exact or nested)


def named(columns: Iterable[str], *wanted: str) -> tuple[str, ...]:
    return _named(tuple(columns), wanted)


def given(columns: Mapping[str, Any], *wanted: str) -> Any:
    """The value of the first such column that is not blank, or None."""
    values = (columns[name] for name in named(columns, *wanted))
    return next((value for value in values if value is not None and value != ""), None)


def _missing(role: str, columns: Iterable[str], asked_for: str | None) -> InputError:
    found = ", ".join(map(repr, list(columns)[:40])) or "none"
    problem = f"No column is named {asked_for!r}" if asked_for else f"No {role} column was found"
    return ColumnError(f"{problem}. The columns are: {found}. Name the right one with --{role}-column.")


class ColumnError(InputError):
    """A column is missing or ambiguous. In a table that holds for every row."""


@dataclass(frozen=True)
class Layout:
    """What the user said about their files. Columns that are not named here are found by their usual names."""

    answer_column: str | None = None
    context_column: str | None = None
    question_column: str | None = None
    id_column: str | None = None
    encoding: str | None = None
    context: Any = None
    """Passages or a record that every row is checked against, beside its own context."""
    judging: bool = False
    """The answers are to be judged from their questions, so no context is needed."""

    def is_header(self, names: list[str]) -> bool:
        usual = (*_ANSWERS, *_MESSAGES, *(right for right, _ in _PAIRS), "outputs")
        return bool(
            named(names, *((self.answer_column.partition(".")[0], self.answer_column) if self.answer_column else usual))
        )

    def id(self, row: Mapping[str, Any]) -> Any:
        names = named(row, self.id_column or "id")
        if self.id_column and not names:
            raise _missing("id", row, self.id_column)
        value = _present(row[names[0]]) if names else None
        return value if isinstance(value, int | None) else _text(value) or None

    def cases(self, columns: Mapping[str, Any], *, in_cells: bool = False) -> list[tuple[str, Case]]:
        """A row's cases, each with what to add to the row's id: nothing, unless a row can hold several."""
        row = _flattened(columns, in_cells)
        answers = self._answer_columns(row)
        context_columns = self._context_columns(row, answers)
        context = self._context(row, context_columns, in_cells)
        if (
            not self.answer_column
            and not (answers and (context_columns or (self.judging and self._question(row))))
            and (messages := _messages(row, answers, in_cells))
        ):
            turns = chats.turns(messages, as_passages(context), judging=self.judging)
            found = [(f":{index}", case) for index, case in turns]
            if not found:
                raise InputError("The conversation has no assistant text to check.")
            return found
        pair = next((pair for pair in _PAIRS if not answers and len(named(row, *pair)) == 2), None)
        if not (answers or pair):
            raise _missing("answer", row, self.answer_column)
        if len(answers) > 1:
            raise ColumnError(f"Both {answers[0]!r} and {answers[1]!r} could be the answer. Give --answer-column.")
        if not context_columns and (self.context_column or not (self.judging or self.context is not None)):
            raise _missing("context", row, self.context_column)
        question = self._question(row)
        if isinstance(context, Mapping) and context.keys() == {"question", "passages"}:  # RAGTruth's QA
            context, question = context["passages"].strip(), context["question"]
        if self.judging and not (question or context_columns or named(row, *_QUESTIONS, self.question_column or "")):
            raise _missing("question", row, None)
        if pair:
            return [(f":{a.partition('_')[0]}", Case(_text(row[named(row, a)[0]]), context, question)) for a in pair]
        return [("", Case(_text(row[answers[0]]), context, question))]

    def _answer_columns(self, row: Mapping[str, Any]) -> tuple[str, ...]:
        if self.answer_column:
            return named(row, self.answer_column)[:1]
        usual = named((name for name in row if not name.startswith(("inputs.", "request."))), *_ANSWERS)
        twins = [name for name in row if usual and name.startswith(f"{usual[0]} (")]
        return (*usual, *twins) or _only_text(row, "outputs.")

    def _context_columns(self, row: Mapping[str, Any], answers: tuple[str, ...]) -> tuple[str, ...]:
        if self.context_column:
            return named(row, self.context_column)
        # `reference` is the context in Phoenix, but the gold answer in Ragas.
        is_phoenix = [_key(name) for name in answers] == ["output"]
        return named(row, *_CONTEXTS, *(("reference",) if is_phoenix else ()))

    def _context(self, row: Mapping[str, Any], names: tuple[str, ...], in_cells: bool) -> Any:
        name = next((name for name in names if _present(row[name]) is not None), None)
        own = row[name] if name else None
        if name and isinstance(own, str) and in_cells:
            own = literal(own)
            if isinstance(own, str) and _key(name) == "retrievalcontext" and not re.search(r"\s\|\s|\n", own):
                own = own.split("|")  # DeepEval's export
        if isinstance(own, list):
            own = [item.get("page_content", item) if isinstance(item, Mapping) else item for item in own]
        elif not isinstance(own, Mapping):
            own = _text(own)
        if self.context is None:
            return own
        return [*as_passages(own), *as_passages(self.context)] if own else self.context

    def _question(self, row: Mapping[str, Any]) -> Any:
        if self.question_column and not named(row, self.question_column):
            raise _missing("question", row, self.question_column)
        names = named(row, *((self.question_column,) if self.question_column else _QUESTIONS))
        name = next(
            iter(names or _only_text({k: row[k] for k in row.keys() - named(row, *_CONTEXTS)}, "inputs.")), None
        )
        asked: Any = _text(row[name]) if name else None
        is_conversation = isinstance(asked, list) and all(isinstance(m, Mapping) and "role" in m for m in asked)
        return (transcript if self.judging and is_conversation else message_text)(asked) or None


def _flattened(columns: Mapping[str, Any], in_cells: bool) -> dict[str, Any]:
    """With LangSmith's and API logs' objects opened: `inputs.question`."""
    row: dict[str, Any] = {}
    for name, value in columns.items():
        section = name.casefold() in _SECTIONS[: 2 if in_cells else None]
        inner = literal(value) if section and in_cells and isinstance(value, str) else value
        if section and isinstance(inner, Mapping):
            row |= {f"{name.casefold()}.{key}": each for key, each in inner.items()}
        else:
            row[name] = value
    return row


def _only_text(row: Mapping[str, Any], prefix: str) -> tuple[str, ...]:
    names = tuple(name for name, value in row.items() if name.startswith(prefix) and isinstance(value, str))
    return names if len(names) == 1 else ()


def _messages(row: Mapping[str, Any], answers: tuple[str, ...], in_cells: bool) -> list[Any]:
    """The conversation, with the reply where a log keeps that apart."""
    names = sorted(named(row, *_MESSAGES), key=lambda name: not name.startswith("outputs."))
    messages = row[names[0]] if names else None
    messages = literal(messages) if isinstance(messages, str) else messages
    if not isinstance(messages, list):
        return []
    replies: list[Any] = [{"role": "assistant", "content": row[name]} for name in answers[:1]]
    for name in named(row, "choices"):
        choices = literal(row[name]) if in_cells and isinstance(row[name], str) else row[name]
        replies += [choice.get("message") for choice in choices or () if isinstance(choice, Mapping)]
    return messages + replies


def literal(cell: str) -> Any:
    """A list or record that a spreadsheet holds as JSON or as Python writes it. Any other text is itself."""
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            if _STRING_LIST.fullmatch(text):  # NumPy leaves the commas out, and Python would join the strings
                return [ast.literal_eval(item.replace("\n", "\\n")) for item in re.findall(_STRING, text, re.DOTALL)]
            value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    return value if isinstance(value, list | dict) else cell


def _present(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _text(value: Any) -> Any:
    """A number or date, which a sheet or JSON stores as such, as the text that it was. Lists and records stay."""
    if isinstance(_present(value), str | list | Mapping | None):
        return _present(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).removesuffix(" 00:00:00")


def as_passages(context: Any) -> list[str]:
    items = context if isinstance(context, list) else [context]
    return [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str) for item in items if item
    ]
