"""Case F1 when the context is buried in other text: python -m benchmarks.long_context [MODEL]."""

import json
import random
import sys
import time
from dataclasses import replace

from benchmarks.data import CORPUS, ragtruth, written
from groundling import Case, Detector
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.metrics import case_scores

PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}


def dev_cases() -> list[Labelled]:
    """Human-labelled QA and written cases in turn."""
    rng = random.Random(0)
    pools = [rng.sample(pool, 400) for pool in (ragtruth("dev"), written("dev"))]
    return [item for pair in zip(*pools, strict=True) for item in pair]


def other_texts() -> list[str]:
    """Encyclopaedia paragraphs, news articles and search results, from no dev case."""
    names = ("squad", "ragtruth_QA", "ragtruth_Summary")
    return sorted({group.context for name in names for group in CORPUS.groups(name, "train")})


def bury(case: Case, texts: list[str], words: int, place: float, rng: random.Random) -> Case:
    """One string, so that nothing marks where the real context lies."""
    passages = []
    while words > 0:
        passages.append(rng.choice(texts))
        words -= len(passages[-1].split())
    own = case.context if isinstance(case.context, str) else json.dumps(case.context, ensure_ascii=False)
    passages.insert(round(place * len(passages)), own)
    return replace(case, context="\n\n".join(passages))


def main(model: str = "fast") -> None:
    detector, items, texts, rng = Detector(model), dev_cases(), other_texts(), random.Random(1)

    def f1(cases: list[Case]) -> float:
        flags = [report.verdict == "hallucinated" for report in detector.check_many(cases)]
        return case_scores(flags, (bool(item.mistakes) for item in items[: len(cases)])).f1

    for words, count in ((2_000, 100), (10_000, 100), (50_000, 20)):
        cases = [item.case for item in items[:count]]
        line, began = f"{words:6} words, {count:3} cases: alone {f1(cases):.1%}", time.perf_counter()
        for name, place in PLACES.items():
            line += f"  {name} {f1([bury(case, texts, words, place, rng) for case in cases]):.1%}"
        print(f"{line}  {(time.perf_counter() - began) / count / len(PLACES):.1f} s a case", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
