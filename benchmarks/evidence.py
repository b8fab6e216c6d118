"""How often a span's evidence is the right sentence, row or field: python -m benchmarks.evidence [MODEL].

A written contradiction comes with its correction. Where the correction stands word for word in exactly one part of the
context, that part is the right evidence.
"""

import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.data import written
from groundling import Case, Detector, Evidence
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.text.context import Context

FIELDS = ("orders", "returns", "visits")
LOOKUPS = (
    ("month", "January February June July October November", "In {name} there were # {field}."),
    ("store", "Leeds Dover Bath Perth Derby Truro", "The {name} store had # {field}."),
    ("brand", "Alder Birch Cedar Maple Rowan Hazel", "There were # {field} for {name}."),
)


def with_known_evidence(split: str, seeds: range) -> Iterator[tuple[Labelled, Evidence]]:
    seen = set()
    for item in (item for seed in seeds for item in written(split, seed)):
        if (
            item.mistakes
            and item.mistakes[0].contradicted
            and item.mistakes[0].correction
            and item.case.answer not in seen
        ):
            seen.add(item.case.answer)
            context = Context(item.case.context)
            correction = re.compile(rf"(?<!\w){re.escape(item.mistakes[0].correction)}(?!\w)", re.IGNORECASE)
            holders = [part for part in context.parts if correction.search(context.text, *part.value)]
            if len(holders) == 1 and len(context.parts) > 2:
                yield item, context.evidence(holders[0])


def lookups(count: int, seed: int) -> Iterator[tuple[Labelled, Evidence]]:
    """Generated: a wrong number for one of several like rows, given as a record or as a table."""
    rng = random.Random(seed)
    for index in range(count):
        key, names, sentence = rng.choice(LOOKUPS)
        names, field = rng.sample(names.split(), rng.randint(3, 6)), rng.choice(FIELDS)
        table = [{key: name, **{column: rng.randint(11, 499) for column in FIELDS}} for name in names]
        row = rng.randrange(len(table))
        before, after = sentence.format(name=names[row], field=field).split("#")
        mistake = Mistake(len(before), len(before) + 3)
        lines = [" | ".join(map(str, cells)) for cells in (table[0], *(each.values() for each in table))]
        context = Context(source := table if index % 2 else "\n".join(lines))
        [part] = [p for p in context.parts if p.path == f"/{row}/{field}"] or [context.parts[row + 1]]
        case = Case(f"{before}{rng.randint(500, 999)}{after}", source, f"What are the {field} for {names[row]}?")
        yield Labelled("", case, True, (mistake,), "lookup"), context.evidence(part)


def main(model: str = "fast") -> None:
    known = list(with_known_evidence("dev", range(6))) + list(lookups(100, seed=1))
    outcomes = defaultdict(list)
    for (item, gold), report in zip(known, Detector(model).check_many(item.case for item, _ in known), strict=True):
        [mistake] = item.mistakes
        if found := [span for span in report.spans if span.start < mistake.end and span.end > mistake.start]:
            for shape in (
                f"{'generated' if item.task == 'lookup' else 'written'} {'JSON' if gold.path else 'text'}",
                "all",
            ):
                outcomes[shape].append(found[0].evidence == gold)
    print(f"{model}: {len(outcomes['all'])} of {len(known)} contradictions found")
    for shape, rights in sorted(outcomes.items()):
        print(f"{shape:20} {sum(rights)} of {len(rights)} right ({sum(rights) / len(rights):.0%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
