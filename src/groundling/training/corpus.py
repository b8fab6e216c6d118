"""The named sets that a recipe can mix: written, generated and public."""

import difflib
import json
import lzma
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from groundling.errors import InputError
from groundling.evaluation import datasets, ragtruth
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.records import Case
from groundling.training.examples import Answer, Group, grouped
from groundling.training.generated import generate

Pairs = Iterator[tuple[Any, Answer]]

GENERATED = "generated"
_GENERATED_CONTEXTS = 1000  # an epoch, at weight 1
_WRITTEN = Path(__file__).with_name("data") / "written.jsonl.xz"
_DEV_SHARES = {"ragtruth": 0.12, "summary": 0.12, "overview": 0.12, "defacto": 0.06, "summedits": 0.06, "squad": 0.02}
_DEV_SHARES |= dict.fromkeys(("everyday", "short", "noclaim"), 0.08)
_ONLY_IN_FULL_RAGTRUTH = ("ragtruth_Data2txt",)
_EVALUATED = ("qags", "wice")
_LONGEST_PUBLIC_CONTEXT = 9000  # characters
_TOKEN = re.compile(r"\w+|[^\w\s]")


class Corpus:
    """`public` is a folder with one folder for each public set; see docs/training.md."""

    def __init__(self, public: Path | None = None) -> None:
        self._public = public
        self._groups: dict[tuple[str, str], list[Group]] = {}

    def sample(self, name: str, weight: float, rng: random.Random) -> list[Group]:
        """A set's training groups, `weight` times over; a fraction samples."""
        if name == GENERATED:
            return list(generate(round(weight * _GENERATED_CONTEXTS), rng.getrandbits(32)))
        groups = self.groups(name, "train")
        return groups * int(weight) + rng.sample(groups, round(len(groups) * (weight % 1)))

    def groups(self, name: str, split: str) -> list[Group]:
        """The "train" or "dev" part of a set. A context's checksum decides, so the parts never shift."""
        if (name, split) not in self._groups:
            share = _DEV_SHARES.get(name.removeprefix("written_").partition("_")[0], 0.05)
            self._groups[name, split] = grouped(
                (context, answer)
                for context, answer in self._pairs(name)
                if (zlib.crc32(json.dumps(context).encode()) % 1000 < share * 1000) == (split == "dev")
                and _opening(context) not in self._evaluated
            )
            if not self._groups[name, split] and name not in _ONLY_IN_FULL_RAGTRUTH:
                raise InputError(f"The set {name!r} has no {split} cases. docs/training.md lists the sets.")
        return self._groups[name, split]

    def _pairs(self, name: str) -> Pairs:
        family, _, part = name.partition("_")
        if family == "written":
            return self._written(part)
        if family == "ragtruth":
            items = datasets.load(self._folder("ragtruth"), "train")
            return ((item.case.context, Answer.of(item)) for item in items if item.task == part)
        rows = (row for row in self._rows(name) if 0 < len(row["context"]) < _LONGEST_PUBLIC_CONTEXT)
        return _swapped_answers(rows) if name == "squad" else _labelled_answers(rows)

    def _folder(self, name: str) -> Path:
        if not (self._public and (self._public / name).is_dir()):
            raise InputError(f"The recipe needs the public set {name!r}: give --public a folder that holds it.")
        return self._public / name

    def _rows(self, name: str) -> Iterator[dict[str, Any]]:
        for path in sorted(self._folder(name).glob("*.jsonl")):
            yield from map(json.loads, filter(None, path.read_bytes().splitlines()))

    def _written(self, part: str) -> Pairs:
        rows = [
            row for row in map(json.loads, lzma.decompress(_WRITTEN.read_bytes()).splitlines()) if row["set"] == part
        ]
        sources = ragtruth.sources(self._folder("ragtruth")) if rows and "ragtruth_source" in rows[0] else {}
        for row in rows:
            context, question = sources[row["ragtruth_source"]] if sources else (row["context"], row["question"])
            for text in row["answers"]:
                makes_a_claim = re.search(r"\[\[[^|]", text)
                yield context, Answer(text, question, abstains=row.get("abstains", False if makes_a_claim else None))

    @cached_property
    def _evaluated(self) -> set[str]:
        """Public sets share articles, so the contexts that models are tested on are kept out of all of them."""
        present = {path.name for path in self._public.iterdir()} if self._public else set()
        contexts = [row["context"] for name in _EVALUATED if name in present for row in self._rows(name)]
        if "ragtruth" in present:
            contexts += [item.case.context for item in datasets.load(self._folder("ragtruth"), "test")]
        return set(map(_opening, contexts))


def _opening(context: Any) -> str:
    return re.sub(r"[\W_]+", "", str(context)[:1000].lower())[:200]


def _labelled_answers(rows: Iterator[dict[str, Any]]) -> Pairs:
    for row in rows:
        if row.get("unchecked_spans"):
            continue
        context = f"{row['page']}\n{row['context']}" if "page" in row else row["context"]
        mistakes = tuple(Mistake(span["start"], span["end"]) for span in row.get("spans") or ())
        answer = Answer.of(Labelled("", Case(row["answer"], context, row["question"]), row["hallucinated"], mistakes))
        if answer.hallucinated and not mistakes and row.get("corrected"):
            yield context, replace(answer, text=row["corrected"], hallucinated=False)
            answer = replace(answer, mistakes=_corrected_words(answer.text, row["corrected"]))
        yield context, answer


def _corrected_words(text: str, corrected: str) -> tuple[Mistake, ...]:
    """The words that a correction removes or replaces; none if it rewrites the whole."""
    words = list(_TOKEN.finditer(text))
    matcher = difflib.SequenceMatcher(
        None, [word[0].lower() for word in words], _TOKEN.findall(corrected.lower()), False
    )
    mistakes: list[Mistake] = []
    for change, first, end, _, _ in matcher.get_opcodes():
        if change in ("replace", "delete"):
            start = words[first].start()
            joins_last = mistakes and start - mistakes[-1].end < 7
            mistakes.append(Mistake(mistakes.pop().start if joins_last else start, words[end - 1].end()))
    return tuple(mistakes) if matcher.ratio() > 0.55 else ()


def _swapped_answers(rows: Iterator[dict[str, Any]]) -> Pairs:
    """A question's bare answer, or that of another question on the same passage."""
    by_passage, rng = defaultdict(list), random.Random(0)
    for row in rows:
        if row["answers"] and re.fullmatch(r"\S[^\[\]|]*", row["answers"][0]):
            by_passage[row["context"]].append((row["question"], row["answers"][0]))
    for passage, pairs in by_passage.items():
        for question, right in pairs:
            others = [other for _, other in pairs if not set(other.lower().split()) & set(right.lower().split())]
            alike = [o for o in others if (o[0].isdigit(), o[0].isupper()) == (right[0].isdigit(), right[0].isupper())]
            if others:
                yield passage, Answer(f"[[{right}|!{rng.choice(alike or others)}]]", question)
