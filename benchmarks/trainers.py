"""Train small models by each method, and score them on held-out cases: python -m benchmarks.trainers sopo|hcpd DIR."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import torch
from tabulate import tabulate

from benchmarks.data import written
from benchmarks.questions import human_labelled
from benchmarks.zero_source import judged, shown
from groundling import ChatModel, Detector
from groundling.evaluation.predictions import flag_everything, length_only, predict
from groundling.evaluation.scoring import Scorer

SMALL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPES = Path(__file__).parents[1] / "recipes"


def train(method: str, recipe: str, out: Path, *arguments: str | Path, **settings: object) -> Path:
    """A run that has finished is kept, and one that has not goes on."""
    if not (out / "groundling.json").exists():
        overrides = [f"--set={name.replace('__', '.')}={value}" for name, value in settings.items()]
        command = ["train", method, *arguments, "--recipe", RECIPES / recipe, "--out", out, "--resume", *overrides]
        subprocess.run([sys.executable, "-m", "groundling", *command], check=True, stdout=sys.stderr)
    return out


def trend(folder: Path, name: str) -> str:
    """A logged figure's mean over the first and the last third of the steps."""
    if not (log := folder / "log-rl.jsonl").exists():
        return ""
    values = [entry[name] for entry in map(json.loads, log.read_text().splitlines()) if name in entry]
    third = max(1, len(values) // 3)
    return f"{fmean(values[:third]):.2f} to {fmean(values[-third:]):.2f}"


def sopo(folder: Path, temperature: str = "1") -> None:
    """Scored by sampling, as in training, unless the temperature is 0."""
    start = train("sft", "sopo-tiny.toml", folder / "sft", sft__max_steps=160, sft__eval_steps=80)
    steps = {"rl__max_steps": 12, "rl__eval_steps": 6, "rl__per_device_eval_batch_size": 8}
    models = {"SFT": start}
    models |= {
        name: train(name.lower(), "sopo-tiny.toml", folder / name.lower(), "--start", start, **steps)
        for name in ("GRPO", "SOPO")
    }
    items = [item for item in written("dev") if item.task == "written_short"][:160]
    runs = {"untrained": predict(Detector(ChatModel(SMALL, max_tokens=48), preset="paper"), items)}
    torch.manual_seed(0)
    runs |= {name: predict(Detector(path, temperature=float(temperature)), items) for name, path in models.items()}
    runs["flag everything"] = flag_everything(items)
    scores = {name: Scorer(items).score([run]) for name, run in runs.items()}
    rows = [
        [
            name,
            shown(each.to_dict(), "span_f1"),
            shown(each.against(scores["SFT"]), "span_f1"),
            shown(each.to_dict(), "case_f1"),
            sum(one.failed for one in runs[name]),
            *(
                trend(folder / name.lower(), figure)
                for figure in ("first_turn_reward", "entropy", "turns", "groups_dropped", "leak_rate")
            ),
        ]
        for name, each in scores.items()
    ]
    header = [
        f"{len(items)} cases",
        "Span F1",
        "Over SFT",
        "Case F1",
        "Errors",
        "First-turn reward",
        "Entropy",
        "Turns",
        "Dropped",
        "Leaks",
    ]
    print(tabulate(rows, header, "github"))


def hcpd(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data, items = folder / "train.jsonl", human_labelled("test", 300, per_question=2)
    rows = ({**vars(item.case), "hallucinated": item.hallucinated} for item in human_labelled("train", 600))
    data.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    trained = train("hcpd", "hcpd-tiny.toml", folder / "hcpd", data, rl__max_steps=21, rl__eval_steps=7)
    before, after = (judged(model, items, str(folder / "replies")) for model in (SMALL, str(trained)))
    runs = {"untrained": before[0], "trained": after[0], f"trained, stopping early: {after[2]:.2f} samples": after[1]}
    runs["length only"] = length_only(items)
    scores = {name: Scorer(items).score([run]) for name, run in runs.items()}
    table = [[name, shown(each.to_dict()), shown(each.against(scores["untrained"]))] for name, each in scores.items()]
    print(tabulate(table, [f"{len(items)} answers", "AUROC", "Over untrained"], "github"))
    print(f"Reward {trend(trained, 'reward')}; malformed {trend(trained, 'malformed')}")


if __name__ == "__main__":
    {"sopo": sopo, "hcpd": hcpd}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
