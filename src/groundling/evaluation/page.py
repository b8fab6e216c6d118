"""The evaluation as a page: tables, precision-recall and reliability plots, and the worst misses."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle, groupby
from pathlib import Path
from typing import Any

import numpy as np

from groundling.evaluation.comparison import Comparison
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.metrics import Risks, precision_recall
from groundling.evaluation.predictions import Prediction
from groundling.evaluation.tables import Table, tables
from groundling.files.html import page
from groundling.files.shapes import as_passages
from groundling.text.context import SEPARATOR

_MISSES = 10
_COLOURS = ("accent", "hallucinated", "supported", "error", "baseless-line")
Points = Sequence[tuple[float, float]]


def _table(table: Table) -> str:
    rows = [("th", table.header), *(("td", row) for row in table.rows)]
    body = "".join(f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>" for tag, row in rows)
    return f'<section class="card figures"><h2>{escape(table.title)}</h2><table>{body}</table></section>'


def _plot(title: str, across: str, up: str, lines: Mapping[str, Points], *, diagonal: bool = False) -> str:
    marks = ['<path d="M0 0V200H300" stroke="var(--soft)" fill="none"/>']
    marks += ['<path d="M0 200L300 0" stroke="var(--soft)" stroke-dasharray="3"/>'] * diagonal
    for tick in (0, 0.5, 1):
        marks.append(f'<text x="{300 * tick}" y="214">{tick}</text><text x="-14" y="{204 - 200 * tick}">{tick}</text>')
    marks.append(f'<text x="150" y="230">{across}</text><text transform="rotate(-90)" x="-100" y="-30">{up}</text>')
    legend = []
    for (name, points), colour in zip(lines.items(), cycle(_COLOURS)):
        path = " ".join(f"{300 * x:.1f},{200 - 200 * y:.1f}" for x, y in points)
        marks.append(f'<polyline points="{path}" fill="none" stroke="var(--{colour})" stroke-width="1.5"/>')
        legend.append(f'<span style="color:var(--{colour})">{escape(name)}</span>')
    svg = f'<svg viewBox="-44 -8 356 244" role="img" aria-label="{title}">{"".join(marks)}</svg>'
    return f'<div class="card"><h2>{title}</h2>{svg}<p class="soft">{" · ".join(legend)}</p></div>'


def _miss(item: Labelled, prediction: Prediction) -> str:
    ranges = (item.ranges if item.hallucinated else prediction.spans) or ()
    inside = {at for start, end in ranges for at in range(start, end)}
    runs = groupby(enumerate(item.case.answer), lambda pair: pair[0] in inside)
    pieces = ((marked, escape("".join(character for _, character in run))) for marked, run in runs)
    answer = "".join(f'<mark class="baseless">{text}</mark>' if marked else text for marked, text in pieces)
    context = escape(SEPARATOR.join(as_passages(item.case.context)))
    return (
        f'<article class="card case {"hallucinated" if item.hallucinated else "supported"}"><div class="heading">'
        f'<span class="verdict">{"Missed" if item.hallucinated else "False alarm"}</span>'
        f'<span class="soft">risk {prediction.risk or 0:.2f}</span><span class="soft id">{escape(item.id)}</span></div>'
        f'<p class="question">{escape(item.case.question or "")}</p><p class="answer">{answer}</p>'
        f'<details><summary class="soft">Context</summary><p class="passages passage">{context}</p></details></article>'
    )


def write_page(path: Path, title: str, comparison: Comparison, summaries: Sequence[Mapping[str, Any]]) -> None:
    gold = np.array([item.hallucinated for item in comparison.items])
    risks = {name: np.array([each.risk for each in runs[0]], float) for name, runs in comparison.runs.items()}
    risks = {name: values for name, values in risks.items() if ((values >= 0) & (values <= 1)).all()}
    curves = {name: precision_recall(values, gold) for name, values in risks.items()}
    bands = {name: [band[:2] for band in Risks(values, gold).counts().reliability()] for name, values in risks.items()}
    plots = _plot("Precision and recall", "recall", "precision", curves)
    plots += _plot("Reliability", "risk", "share hallucinated", bands, diagonal=True)
    first, *rest = map(_table, tables(summaries))
    parts = [first, f'<section class="overview figures">{plots}</section>', *rest]
    for name, runs in comparison.runs.items():
        pairs = zip(comparison.items, runs[0], strict=True)
        wrong = [(item, each) for item, each in pairs if each.flagged != item.hallucinated and not each.failed]
        wrong.sort(key=lambda pair: -abs((pair[1].risk or 0) - pair[0].hallucinated))
        parts += [f"<h2>Worst misses of {escape(name)}</h2>", *(_miss(*pair) for pair in wrong[:_MISSES])]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(parts).join(page("evaluation", title)), encoding="utf-8", errors="replace")
