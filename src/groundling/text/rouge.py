"""How alike two texts are, by their words."""

from functools import cache
from typing import Any


@cache
def _scorer() -> Any:
    from rouge_score import rouge_scorer, tokenizers

    return rouge_scorer.RougeScorer(["rougeL"], tokenizer=tokenizers.DefaultTokenizer(use_stemmer=True))


def rouge_l(one: str, other: str) -> float:
    """ROUGE-L F1, stemmed."""
    return float(_scorer().score(one, other)["rougeL"].fmeasure)
