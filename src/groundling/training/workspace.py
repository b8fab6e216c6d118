"""The folder that a training run writes: it holds a checkpoint while it runs, and a model once it ends."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from groundling.errors import InputError
from groundling.tagger.catalog import Model, refuse_used_folder


@dataclass(frozen=True)
class Workspace:
    out: Path
    accelerator: Accelerator

    @property
    def scratch(self) -> Path:
        return self.out / "unfinished"

    def open(self, run: Any, *, resume: bool) -> None:
        """`run` is everything that decides the result, so that only the same run can be resumed."""
        mark = self.scratch / "run.sha256"
        digest = hashlib.sha256(ascii((run, self.accelerator.num_processes)).encode()).hexdigest()
        if mark.exists() and not resume:
            raise InputError(f"{self.out} holds an unfinished run. Give --resume, or another folder.")
        if mark.exists() and mark.read_text() != digest:
            raise InputError(f"The run in {self.out} had other data or settings, so it cannot be resumed.")
        if not mark.exists():
            refuse_used_folder(self.out)
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self.scratch.mkdir(parents=True, exist_ok=True)
            mark.write_text(digest)
        self.accelerator.wait_for_everyone()

    def step(self, like: Model, name: str) -> Model:
        """Where one phase's weights go."""
        (self.scratch / name).mkdir(exist_ok=True)
        return replace(like, folder=self.scratch / name, threshold=0.5)  # an old calibration no longer holds

    def untrained(self, like: Model, seed: int) -> Model:
        """A new adapter of the same shape, which changes nothing in the base yet."""
        model, rng = self.step(like, "untrained"), np.random.default_rng(seed)
        if self.accelerator.is_main_process:
            tensors = {name: np.zeros_like(value) for name, value in load_file(like.adapter).items()}
            for name, value in tensors.items():
                if name.endswith("_A") or name in ("head.1.weight", "head.3.weight"):
                    value[:] = rng.standard_normal(value.shape) / (3 * value.shape[1]) ** 0.5
            tensors["head.0.weight"][:] = 1
            tensors["head.3.bias"][::2] = -2.5  # most tokens are supported, and most answers make a claim
            with safe_open(like.adapter, "numpy") as file:
                save_file(tensors, model.adapter, file.metadata())
        self.accelerator.wait_for_everyone()
        return replace(model, logit_scale=1.0, notes={})

    def finish(self, model: Model, notes: dict[str, Any]) -> None:
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            replace(model.copy_to(self.out), notes=notes).write_card()
            shutil.rmtree(self.scratch)
