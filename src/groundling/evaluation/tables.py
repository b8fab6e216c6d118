"""Summaries as tables of text, for the terminal and for the page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_HEADINGS = {
    "span_precision": "span P",
    "span_recall": "span R",
    "span_f1": "span F1",
    "case_f1": "case F1",
    "false_alarms": "false alarms",
    "balanced_accuracy": "bal. acc.",
    "auroc": "AUROC",
    "calibration_error": "cal. error",
}
_WITH_INTERVALS = ("span_f1", "case_f1", "auroc")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        from tabulate import tabulate

        align = ["left", *["right"] * (len(self.header) - 1)]
        return f"{self.title}\n{tabulate(self.rows, self.header, disable_numparse=True, colalign=align)}\n"


def _cell(figures: Mapping[str, Any], name: str) -> str:
    if figures.get(name) is None:
        return "-"
    interval = figures["intervals"].get(name) if name in _WITH_INTERVALS else None
    text = f"{100 * figures[name]:.1f}" + (f" [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]" if interval else "")
    return f"{text} p={figures['p'][name]:.3f}" if name in figures.get("p", ()) else text


def _row(label: str, figures: Mapping[str, Any], names: Sequence[str] = tuple(_HEADINGS)) -> list[str]:
    return [label, *(_cell(figures, name) for name in names)]


def tables(summaries: Sequence[Mapping[str, Any]]) -> Iterator[Table]:
    headings, short = list(_HEADINGS.values()), [_HEADINGS[name] for name in _WITH_INTERVALS]
    rows = [[*_row(s["model"], s), f"{s['seconds_per_case'] or '-'}", str(s["errors"])] for s in summaries]
    rows += [[*_row(f"({name})", figures), "-", "-"] for name, figures in summaries[0]["controls"].items()]
    title = f"{summaries[0]['cases']:,} cases. Per cent, with 95% intervals; controls in brackets."
    yield Table(title, ["model", *headings, "s a case", "errors"], rows)
    if rows := [_row(f"{s['model']}: {task}", figures) for s in summaries for task, figures in s["by_task"].items()]:
        yield Table("By task", ["", *headings], rows)
    if found := [(s["model"], s["span_recall_by_length"]) for s in summaries if s["span_recall_by_length"]]:
        rows = [[name, *(f"{100 * recall:.1f}" for recall in recalls.values())] for name, recalls in found]
        yield Table("Span recall by the labelled span's length", ["", *found[0][1]], rows)
    pairs = [(later, earlier["model"]) for index, later in enumerate(summaries) for earlier in summaries[:index]]
    if rows := [_row(f"{s['model']} - {other}", s["against"][other], _WITH_INTERVALS) for s, other in pairs]:
        yield Table("Paired differences", ["", *short], rows)
    for each in summaries:
        if curve := each["escalation"]:
            rows = [_row(f"band {point['band']}: {point['share']:.0%}", point, _WITH_INTERVALS) for point in curve]
            yield Table(f"{each['model']}, by the share escalated", ["", *short], rows)
