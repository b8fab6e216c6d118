"""The untrained judge, HCPD's twelve baselines and the length-only control: python -m benchmarks.zero_source."""

import time
from dataclasses import replace
from statistics import fmean

import click
from tabulate import tabulate

from benchmarks.questions import human_labelled
from groundling import ChatModel, Detector
from groundling.baselines.catalog import BASELINES
from groundling.concurrency import in_order
from groundling.evaluation.fitting import fit_baseline
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.predictions import FAILED_RISK, Prediction, length_only, predict
from groundling.evaluation.scoring import Scorer
from groundling.llm.judge import SAMPLES
from groundling.progress import progress

# Mean AUROC over four sets of LLaMA-3.1-8B's answers, with BLEURT's labels and a 7B judge, from the HCPD paper.
PUBLISHED = {
    "perplexity": 71.5, "ln-entropy": 65.8, "semantic-entropy": 73.2, "lexical-similarity": 71.4, "selfcheckgpt": 66.8,
    "eigenscore": 51.8, "self-eval": 58.1, "ccs": 65.4, "saplma": 78.0, "haloscope": 65.7, "tad": 70.6, "tsv": 74.8,
}  # fmt: skip
SAMPLING = ("ln-entropy", "semantic-entropy", "lexical-similarity", "selfcheckgpt", "eigenscore")


def judged(
    model: ChatModel | str, items: list[Labelled], cache: str
) -> tuple[list[Prediction], list[Prediction], float]:
    """With five samples; then, from the same samples, with early stopping, and how many that takes on average."""
    full = predict(Detector(model, samples=SAMPLES, cache=cache), items)
    reports = list(Detector(model, cache=cache).judge_many(item.case for item in items))
    early = [Prediction(not r.passed, FAILED_RISK if r.error else r.risk, failed=bool(r.error)) for r in reports]
    return full, early, fmean(report.usage.replies if report.usage else SAMPLES for report in reports)


def shown(figures: dict, name: str = "auroc") -> str:
    low, high = figures["intervals"][name]
    return f"{100 * figures[name]:.1f} ({100 * low:.1f} to {100 * high:.1f})"


@click.command()
@click.option("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct", show_default=True)
@click.option("--test", default=300, show_default=True, help="Answers to score.")
@click.option("--train", default=600, show_default=True, help="Answers to other questions, for those that learn.")
@click.option("--only", multiple=True, help="A baseline, or judge.")
@click.option("--cache", required=True, help="A new folder for the judge's replies.")
def main(model: str, test: int, train: int, only: tuple[str, ...], cache: str) -> None:
    items, known = human_labelled("test", test, per_question=2), human_labelled("train", train)
    scorer, control = Scorer(items), length_only(items)
    rows, sampling = [], None

    def add(name: str, predictions: list[Prediction], published: float | None = None) -> None:
        scores, seconds = scorer.score([predictions]), [each.seconds for each in predictions]
        gap = shown(scores.against(scorer.score([control]))) if predictions is not control else ""
        timed = "" if None in seconds else f"{fmean(seconds):.2f}"
        rows.append([name, shown(scores.to_dict()), gap, timed, sum(each.failed for each in predictions), published])
        click.echo(rows[-1], err=True)

    add("length only", control)
    for name in (name for name in PUBLISHED if name in only or not only):
        detector = Detector(f"baseline:{name}@{model}")
        if BASELINES[name].learns:
            fit_baseline(detector, known)
        subject, questions = detector.load().subject, {item.case.question for item in items}
        if name in SAMPLING and sampling is None:  # they share their samples, and each is charged for them
            began = time.perf_counter()
            list(progress(in_order(subject.samples, questions, detector.concurrency), len(questions), label="Sampling"))
            sampling = (time.perf_counter() - began) / len(questions)
        extra = sampling if name in SAMPLING else 0
        add(name, [replace(each, seconds=each.seconds + extra) for each in predict(detector, items)], PUBLISHED[name])
    if "judge" in only or not only:
        full, early, used = judged(model, items, cache)
        add("judge, untrained, 5 samples", full)
        add(f"judge, stopping early: {used:.2f} samples", early)
    click.echo(f"{len(items)} answers, {sum(item.hallucinated for item in items)} of them wrong; {model}")
    header = ["", "AUROC", "Over length only", "Seconds an item", "Errors", "Published (8B answers)"]
    click.echo(tabulate(rows, header, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
