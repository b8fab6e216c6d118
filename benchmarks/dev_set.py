"""Write the dev cases as one file for `groundling eval`: python -m benchmarks.dev_set FILE."""

import json
import sys
from pathlib import Path

from benchmarks.data import ragtruth, settled, written
from groundling.training.generated import generate


def main(path: str) -> None:
    items = ragtruth("dev") + written("dev") + settled(generate(150, seed=0, dev=True, answers=3), "generated")
    with Path(path).open("w") as file:
        for item in items:
            spans = [(mistake.start, mistake.end) for mistake in item.mistakes]
            print(json.dumps({"id": item.id, "task": item.task, **vars(item.case), "spans": spans}), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
