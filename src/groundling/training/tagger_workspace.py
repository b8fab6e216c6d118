"""The adapters that a tagger's run keeps between its phases."""

from dataclasses import replace
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from groundling.engine import DEFAULT_THRESHOLD
from groundling.tagger.catalog import Model
from groundling.training.workspace import Workspace


class TaggerWorkspace(Workspace):
    def step(self, like: Model, name: str) -> Model:
        """Where one phase's weights go."""
        (self.scratch / name).mkdir(exist_ok=True)
        return replace(like, folder=self.scratch / name, threshold=DEFAULT_THRESHOLD)  # a calibration no longer holds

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

    def keep(self, model: Model, notes: dict[str, Any]) -> None:
        self.finish(lambda: model.save(self.out, "check", model.threshold, notes))
