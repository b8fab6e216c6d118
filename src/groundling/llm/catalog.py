"""A chat model as a detector's model: named by the user, or in a folder that fixes its engine."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from groundling.cards import CARD, write_card
from groundling.engine import DEFAULT_THRESHOLD, Engine, Task
from groundling.llm.chat import LOCAL_PREFIX, ChatModel, Method

ENGINES: dict[Task, str] = {"check": "reasoner", "judge": "judge"}
OWN_WEIGHTS = f"{LOCAL_PREFIX}."
"""In a card, for the weights beside it."""


def portable_name(model: ChatModel) -> str:
    """A name that still finds the model from another working folder."""
    folder = Path(model.bare_name).expanduser()
    return f"{LOCAL_PREFIX}{folder.absolute()}" if model.is_local and folder.is_dir() else model.label


@dataclass(frozen=True)
class ChatCard:
    model: ChatModel
    method: Method
    tasks: tuple[Task, ...] = ("check", "judge")
    threshold: float = DEFAULT_THRESHOLD
    notes: dict[str, Any] = field(default_factory=dict)
    weights: Path | None = None
    """The folder, if the model's weights are in it."""

    @classmethod
    def stored(cls, folder: Path, card: Mapping[str, Any], method: Method) -> "ChatCard":
        weights = folder if card["model"] == OWN_WEIGHTS else None
        model = ChatModel.of(f"{LOCAL_PREFIX}{weights}" if weights else card["model"])
        tasks = tuple(task for task, engine in ENGINES.items() if engine == card["engine"])
        model = replace(model, max_tokens=card["max_tokens"])
        return cls(model, method.over(card["method"]), tasks, card["threshold"], card["notes"], weights)

    @property
    def concurrency(self) -> int:
        return self.model.concurrency * (3 if self.model.is_local else 1)  # in process, a fuller batch is cheaper

    def load(self, device: str) -> Engine:
        from groundling.llm.backends import connect
        from groundling.llm.engine import ChatEngine

        return ChatEngine(connect(self.model, device, self.method.cache), self.method)

    def save(self, folder: Path, task: Task, threshold: float, notes: dict[str, Any]) -> None:
        if self.weights and self.weights != folder:
            shutil.copytree(self.weights, folder, ignore=shutil.ignore_patterns(CARD), dirs_exist_ok=True)
        fields: dict[str, Any] = {
            "model": OWN_WEIGHTS if self.weights else portable_name(self.model),
            "threshold": threshold,
        }
        fields |= {"method": self.method.stored(), "max_tokens": self.model.max_tokens, "notes": notes}
        write_card(folder, ENGINES[task], fields)
