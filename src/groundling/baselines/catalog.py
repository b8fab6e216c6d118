"""The baselines by name, and the folder that a fitted one is kept in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from groundling.cards import write_card
from groundling.engine import DEFAULT_THRESHOLD, Engine, Task
from groundling.errors import InputError
from groundling.extras import require
from groundling.llm.catalog import ChatCard, portable_name
from groundling.llm.chat import LOCAL_PREFIX, ChatModel, Method

if TYPE_CHECKING:
    from groundling.baselines.base import Baseline

BASELINE_PREFIX = "baseline:"
_FITTED = "fitted.safetensors"
_LETTUCE = "KRLabsOrg/lettucedect-large-modernbert-en-v1"


class Entry(NamedTuple):
    place: str
    """Its module and class."""
    inside: str = ""
    """What it needs that only a model in this process gives."""
    learns: bool = False
    task: Task = "judge"


BASELINES = {
    "perplexity": Entry("confidence.Perplexity", "the logprobs of a given answer"),
    "ln-entropy": Entry("confidence.LengthNormalisedEntropy"),
    "semantic-entropy": Entry("consistency.SemanticEntropy"),
    "lexical-similarity": Entry("consistency.LexicalSimilarity"),
    "selfcheckgpt": Entry("consistency.SelfCheck"),
    "selfcheckgpt-nli": Entry("consistency.SelfCheckNli"),
    "eigenscore": Entry("consistency.EigenScore", "hidden states"),
    "self-eval": Entry("confidence.SelfEval"),
    "ccs": Entry("probes.Ccs", "hidden states", learns=True),
    "saplma": Entry("probes.Saplma", "hidden states", learns=True),
    "haloscope": Entry("probes.HaloScope", "hidden states", learns=True),
    "tad": Entry("tad.Tad", "attention and logprobs", learns=True),
    "tsv": Entry("tsv.Tsv", "hidden states and gradients", learns=True),
    "multi-view-attention": Entry("attention.MultiViewAttention", "attention", learns=True, task="check"),
    "lettucedetect": Entry("lettuce.LettuceDetect", "weights", task="check"),
}
_PROMPTING = "prompting"


@dataclass(frozen=True)
class BaselineCard:
    name: str
    model: ChatModel
    method: Method
    threshold: float = DEFAULT_THRESHOLD
    notes: dict[str, Any] = field(default_factory=dict)
    fitted: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The arrays that `fit` gave."""

    @classmethod
    def named(cls, text: str, method: Method) -> "BaselineCard | ChatCard":
        """From baseline:NAME, or baseline:NAME@MODEL."""
        name, _, on = text.removeprefix(BASELINE_PREFIX).partition("@")
        name = name.lower().replace("_", "-")
        if name not in (*BASELINES, _PROMPTING):
            raise InputError(f"Unknown baseline {name!r}. Choose from: {', '.join([*BASELINES, _PROMPTING])}.")
        if name == "lettucedetect":
            on = LOCAL_PREFIX + (on.removeprefix(LOCAL_PREFIX) or _LETTUCE)
        model = ChatModel.of(on or f"{LOCAL_PREFIX}default")
        if name == _PROMPTING:
            return ChatCard(model, method.over({"preset": "paper"}), ("check",))
        if (needed := BASELINES[name].inside) and not model.is_local:
            raise InputError(f"{name} needs {needed}, which a server does not give. Write baseline:{name}@hf:NAME.")
        return cls(name, model, method)

    @classmethod
    def stored(cls, folder: Path, card: Mapping[str, Any], method: Method) -> "BaselineCard":
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            fitted = load_file(folder / _FITTED)
        except SafetensorError as error:
            raise ValueError(error) from error
        if card["name"] not in BASELINES:
            raise KeyError(card["name"])
        model = ChatModel.of(card["model"])
        return cls(card["name"], model, method.over(card["method"]), card["threshold"], card["notes"], fitted)

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (BASELINES[self.name].task,)

    @property
    def concurrency(self) -> int:
        return self.model.concurrency

    def load(self, device: str) -> Engine:
        if BASELINES[self.name].learns and not self.fitted:
            raise InputError(
                f"{self.name} learns from labelled cases. Give --fit DATA, or keep the result with: "
                f"groundling train baseline DATA --model baseline:{self.name}@{self.model.label} --out DIR"
            )
        return self.baseline(device)

    def baseline(self, device: str) -> "Baseline":
        require("torch", "transformers", "sklearn", "rouge_score", extra="local", purpose=f"baseline:{self.name}")
        module, _, name = BASELINES[self.name].place.partition(".")
        made: Baseline = getattr(import_module(f"groundling.baselines.{module}"), name)(self, device)
        return made

    def save(self, folder: Path, task: Task, threshold: float, notes: dict[str, Any]) -> None:
        import numpy as np
        from safetensors.numpy import save_file

        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: np.array(value, order="C") for name, value in self.fitted.items()}, folder / _FITTED)
        fields = {"name": self.name, "model": portable_name(self.model), "method": self.method.stored()}
        write_card(folder, "baseline", {**fields, "threshold": threshold, "notes": notes})
