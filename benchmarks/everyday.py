"""The right verdict and place on everyday inputs, and on a real model's own mistakes: python -m benchmarks.everyday."""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path

from tabulate import tabulate

from benchmarks.data import PUBLIC, written
from groundling import Case, Detector
from groundling.evaluation import ragtruth
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.evaluation.metrics import span_overlap, span_scores
from groundling.evaluation.predictions import predict


def real_answers() -> Iterator[Labelled]:
    """Written by SmolLM2-1.7B for RAGTruth train sources that the taggers never saw. The spans are model-labelled."""
    sources = ragtruth.sources(PUBLIC / "ragtruth")
    for row in map(
        json.loads, lzma.decompress(Path(__file__).with_name("real_answers.jsonl.xz").read_bytes()).splitlines()
    ):
        mistakes = tuple(Mistake(span["start"], span["end"]) for span in row["spans"])
        case = Case(row["answer"], sources[row["ragtruth_source"]][0])
        yield Labelled(row["ragtruth_source"], case, bool(mistakes), mistakes, row["task"])


def main() -> None:
    items = [item for item in written("dev", seed=1) if item.task in ("written_everyday", "written_short")]
    items += real_answers()
    rows = []
    for model in ("fast", "accurate"):
        everything = list(zip(items, predict(Detector(model), items), strict=True))
        for task in dict.fromkeys(item.task for item in items):
            pairs = [(item, each) for item, each in everything if item.task == task]
            right = [span_overlap(p.spans, i.ranges).both > 0 if i.hallucinated else not p.flagged for i, p in pairs]
            alarms = [each.flagged for item, each in pairs if not item.hallucinated]
            f1 = span_scores((each.spans for _, each in pairs), (item.ranges for item, _ in pairs)).f1
            rows.append(
                [
                    model,
                    task,
                    len(pairs),
                    f"{sum(right) / len(right):.0%}",
                    f"{sum(alarms)} of {len(alarms)}",
                    f"{100 * f1:.1f}",
                ]
            )
    print(tabulate(rows, ["model", "set", "cases", "right verdict and place", "false alarms", "span F1"], "github"))


if __name__ == "__main__":
    main()
