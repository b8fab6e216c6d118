"""The HTML report: one page that needs no network, written row by row."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, TextIO

from groundling.engine import Task
from groundling.errors import InputError
from groundling.files.formats import context_key, to_json
from groundling.files.reading import Row
from groundling.records import Case, Report
from groundling.text.context import Context
from groundling.text.fields import fields

_WEB = Path(__file__).with_name("web")


def page(name: str, title: str) -> tuple[str, str]:
    """One of the pages in web/, with its style and scripts inside it: the parts before and after its data."""

    def read(file: str) -> str:
        return (_WEB / file).read_text("utf-8")

    scripts = read("marking.js") + read(f"{name}.js") if (_WEB / f"{name}.js").exists() else ""
    before = read("head.html").format(title=escape(title), style=read("style.css"))
    body = read(f"{name}.html").replace("{title}", escape(title))
    return before + body, f"<script>\n{scripts}</script>\n</html>\n"


def _shown_context(case: Case) -> list[dict[str, Any]]:
    """The passages, or a record's fields, as the texts that evidence points into."""
    try:
        context = Context(case.context)
        if not context.is_record:
            return [{"text": passage} for passage in context.passages]
        values = [(field.path, context.text[slice(*field.value)]) for field in fields(context.text)]
    except InputError:
        return []
    return [{"path": path, "text": json.loads(raw) if raw[0] == '"' else raw} for path, raw in values]


class HtmlReport:
    def __init__(self, file: TextIO, task: Task) -> None:
        self._file, self._task = file, task
        self._contexts: dict[str, int] = {}

    def write(self, row: Row, report: Report) -> None:
        case = row.case if isinstance(row.case, Case) else Case("")
        case = case if self._task == "check" else replace(case, context=None)
        key = context_key(case.context)
        if key not in self._contexts:
            self._contexts[key] = len(self._contexts)
            self._data("context", _shown_context(case))
        shown = {"id": row.id, "answer": report.answer, "question": case.question, "context": self._contexts[key]}
        self._data("case", shown | {"has_context": self._task == "check"} | report.to_dict())

    def _data(self, kind: str, value: Any) -> None:
        inert = to_json(value).replace("<", "\\u003c")
        self._file.write(f'<script type="application/json" class="{kind}">{inert}</script>\n')


@contextmanager
def html_report(path: Path, title: str, task: Task) -> Iterator[HtmlReport]:
    """The page appears only when it is whole, so that half a run never looks like all of it."""
    before, after = page("report", title)
    draft = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.write(before)
            yield HtmlReport(file, task)
            file.write(after)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
