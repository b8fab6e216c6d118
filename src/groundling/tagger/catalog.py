"""Models as data: their folders and cards, and where their base files come from."""

import hashlib
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from groundling.cards import CARD, reading_card, write_card, written_at
from groundling.engine import Engine, Task
from groundling.errors import InputError, ModelError

SHIPPED = ("fast", "accurate")
WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"

Heads = dict[int, list[int]]  # layer -> heads


@dataclass(frozen=True)
class Base:
    """A pretrained encoder (Apache-2.0) at a pinned revision."""

    repo: str
    revision: str
    sha256: dict[str, str]

    def file(self, name: str) -> Path:
        """One of the base's files, verified: from the folder in GROUNDLING_BASE, else from the hub."""
        folder = os.environ.get("GROUNDLING_BASE")
        path = Path(folder).expanduser() / name if folder else self._download(name)
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise ModelError(f"Cannot read {path}: {error.strerror}. It should be a copy from {self.repo}.") from error
        if digest != self.sha256[name]:
            raise ModelError(
                f"{path.resolve()} is damaged, or is not the {name} of {self.repo} at revision {self.revision}. "
                "Delete or replace it and try again."
            )
        return path

    def _download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repo, name, revision=self.revision))
        except Exception as error:  # the hub client lets its transport's own error classes through
            raise ModelError(
                f"Cannot download {name} of {self.repo} ({error}). Run 'groundling download' while online, or set "
                f"GROUNDLING_BASE to a folder that holds {WEIGHTS} and {TOKENIZER}."
            ) from error


_TOKENIZER_SHA256 = "9fd55248d51d33976b324fc11592e28071da7d41e0e9401dfb7082e30574b7b1"
_BASES = (
    Base(
        "answerdotai/ModernBERT-base",
        "8949b909ec900327062f0ebf497f51aef5e6f0c8",
        {WEIGHTS: "340ac08b74eef0d7bdec2d7981a6a3d4249bf0e6aab60634b72ad02c2b8023a9", TOKENIZER: _TOKENIZER_SHA256},
    ),
    Base(
        "answerdotai/ModernBERT-large",
        "45bb4654a4d5aaff24dd11d4781fa46d39bf8c13",
        {WEIGHTS: "44510fec5d3a81a1877f225637b869495f18e55f6f23a09abb9be0acc030295f", TOKENIZER: _TOKENIZER_SHA256},
    ),
)
BASES = {base.repo: base for base in _BASES}


@dataclass(frozen=True)
class Model:
    """A folder with a LoRA adapter and its card. The shipped models and those that users make are alike."""

    folder: Path
    base: Base
    threshold: float
    logit_scale: float
    """Below 1 where the network is too sure of itself; fitted so that a risk is a probability."""
    evidence_heads: Heads
    """The attention heads that most often look at a span's evidence."""
    notes: dict[str, Any]
    """How it was made, for people to read."""
    tasks: ClassVar[tuple[Task, ...]] = ("check",)
    concurrency: ClassVar[int] = 1  # one case keeps every core busy

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter.safetensors"

    @property
    def ranges(self) -> Path:
        """The largest input seen in each channel of each linear layer, which quantising needs."""
        return self.folder / "ranges.safetensors"

    def copy_to(self, folder: Path) -> "Model":
        """The weights, in a new folder that has no card yet."""
        folder.mkdir(parents=True, exist_ok=True)
        for path in (self.adapter, self.ranges):
            shutil.copyfile(path, folder / path.name)
        return replace(self, folder=folder)

    def write_card(self) -> None:
        fields = {name: getattr(self, name) for name in ("threshold", "logit_scale", "evidence_heads", "notes")}
        write_card(self.folder, "tagger", {"base": self.base.repo, **fields})

    def save(self, folder: Path, task: Task, threshold: float, notes: dict[str, Any]) -> None:
        replace(self.copy_to(folder), threshold=threshold, notes=notes).write_card()

    def load(self, device: str) -> Engine:
        from groundling.tagger.engine import shared_tagger

        return shared_tagger(self.folder, written_at(self.folder), device, os.getpid())


def find_model(name: str | os.PathLike[str]) -> Model:
    """A shipped tagger by name, or the one in a folder."""
    folder = Path(__file__).with_name("adapters") / name if name in SHIPPED else Path(name).expanduser().absolute()
    if (folder / CARD).is_file():
        with reading_card(folder) as card:
            if card["engine"] == "tagger":
                heads = {int(layer): heads for layer, heads in card["evidence_heads"].items()}
                model = Model(folder, BASES[card["base"]], card["threshold"], card["logit_scale"], heads, card["notes"])
                for path in (model.adapter, model.ranges):
                    path.stat()
                return model
    raise InputError(f"{str(name)!r} is not a tagger. Use {' or '.join(SHIPPED)}, or a tagger's folder.")
