"""Labelled cases for the benchmarks. Public sets come from the folder in GROUNDLING_DATA (see docs/benchmarks.md)."""

import os
from pathlib import Path

from groundling.evaluation import datasets
from groundling.evaluation.labelled import Labelled
from groundling.training.corpus import Corpus
from groundling.training.examples import settled

PUBLIC = Path(os.environ.get("GROUNDLING_DATA", Path(__file__).parents[2] / "shared/data"))
CORPUS = Corpus(PUBLIC)


def ragtruth(split: str) -> list[Labelled]:
    """The test split, or the "train" or "dev" part of the train split's QA answers."""
    if split == "test":
        return datasets.load(PUBLIC / "ragtruth")
    return settled(CORPUS.groups("ragtruth_QA", split), "ragtruth_QA")


def written(split: str, seed: int = 0) -> list[Labelled]:
    """Model-written, model-labelled cases: everyday ones, and summaries and overviews of RAGTruth train sources."""
    names = ("written_everyday", "written_short", "written_summary", "written_overview")
    return [item for name in names for item in settled(CORPUS.groups(name, split), name, seed)]
