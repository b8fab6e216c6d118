"""Human-labelled answers with no context, split by question."""

import random
import re
import zlib

from benchmarks.data import PUBLIC
from groundling.evaluation import datasets
from groundling.evaluation.labelled import Labelled
from groundling.files.shapes import Layout
from groundling.llm.judge import claims_of

SETS = ("evouna", "truthfulqa_judged", "nq301_human")
_LONGEST = 200  # characters; the paper's answers are short too


def human_labelled(split: str, count: int, per_question: int = 1) -> list[Labelled]:
    """About as many from each set. A checksum of the question decides its split, since the sets share questions."""
    chosen: list[Labelled] = []
    for name in SETS:
        by_question: dict[str, list[Labelled]] = {}
        for item in datasets.load(PUBLIC / name, layout=Layout(judging=True)):
            key, answer = re.sub(r"\W+", "", item.case.question.lower()), item.case.answer
            is_test = zlib.crc32(key.encode()) % 4 == 0
            if is_test == (split == "test") and 0 < len(answer.strip()) <= _LONGEST and len(claims_of(answer)) < 3:
                by_question.setdefault(key, []).append(item)
        rng = random.Random(0)
        groups = rng.sample(list(by_question.values()), len(by_question))
        items = [item for group in groups for item in rng.sample(group, min(per_question, len(group)))]
        chosen += items[: count // len(SETS)]
    return chosen
