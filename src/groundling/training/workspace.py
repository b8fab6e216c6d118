"""The folder that a training run writes: it holds checkpoints while it runs, and a model once it ends."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import Accelerator, PartialState

from groundling.cards import refuse_used_folder
from groundling.errors import InputError


@dataclass(frozen=True)
class Workspace:
    out: Path
    accelerator: Accelerator | PartialState

    @staticmethod
    def scratch_of(out: Path) -> Path:
        return out / "unfinished"

    @property
    def scratch(self) -> Path:
        return self.scratch_of(self.out)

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

    def finish(self, write_model: Callable[[], None]) -> None:
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            write_model()
            shutil.rmtree(self.scratch)
