"""One stage of training under a TRL trainer: its settings, its model, its checkpoints and its log."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import trl.trainer.utils
from peft import LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, TrainerCallback, set_seed

from groundling.errors import InputError
from groundling.hardware import chosen_device, has_bfloat16
from groundling.llm.pretrained import load_network, load_tokenizer

ADAPTER = "adapter_config.json"
_SAVE_STEPS = 50


def configured(kind: Any, section: str, table: Mapping[str, Any]) -> Any:
    try:
        return kind(**table)
    except (TypeError, ValueError) as error:
        raise InputError(f"The recipe's [{section}] cannot be used: {error}") from error


def trainer_config(kind: Any, section: str, table: Mapping[str, Any], folder: Path, seed: int) -> Any:
    """The recipe's `table`, over settings that checkpoint, validate and select, and that report to nobody."""
    device = chosen_device("auto")
    steps = table.get("eval_steps", table.get("save_steps", _SAVE_STEPS))
    usual = {"seed": seed, "use_cpu": device == "cpu", "bf16": has_bfloat16(device), "report_to": "none"}
    usual |= {"logging_steps": 1, "eval_strategy": "steps", "eval_steps": steps, "save_steps": steps}
    usual |= {"save_total_limit": 2, "load_best_model_at_end": True, "activation_checkpointing": device != "cpu"}
    _refuse_mistyped(kind, section, table)
    return configured(kind, section, {**usual, **table, "output_dir": str(folder / section)})


def _refuse_mistyped(kind: Any, section: str, table: Mapping[str, Any]) -> None:
    """Trainers' settings are not validated, and text in place of a number would fail only in the first step."""
    for name, value in table.items():
        default = getattr(kind.__dataclass_fields__.get(name), "default", None)
        if type(default) in (int, float) and not isinstance(value, int | float | None):
            raise InputError(f"The recipe's {section}.{name} must be a number, not {value!r}.")


class _Log(TrainerCallback):
    def __init__(self, path: Path) -> None:
        self._path = path

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:  # whole, so that a resumed run repeats no step
            self._path.write_text("".join(f"{json.dumps(entry)}\n" for entry in state.log_history))


@dataclass(frozen=True)
class Stage:
    config: Any
    lora: LoraConfig | None
    log: Path

    @property
    def result(self) -> Path:
        return Path(self.config.output_dir) / "result"

    @property
    def is_done(self) -> bool:
        return self.result.is_dir()

    def run(self, start: str, make_trainer: Callable[..., Any]) -> None:
        """Train from the last whole checkpoint, or else from `start`, and keep the one that validates best."""
        if self.config.use_cpu:
            # TRL leaves a prompt's positions out of the output layer only where it has Triton. It halves a CPU's step.
            trl.trainer.utils._use_triton = lambda _: True
        set_seed(self.config.seed)
        network, tokenizer = self._network(start), load_tokenizer(start)
        trainer = make_trainer(
            model=network,
            args=self.config,
            processing_class=tokenizer,
            peft_config=None if isinstance(network, PeftModel) else self.lora,
            callbacks=[_Log(self.log)],
        )
        whole = [
            path.parent
            for path in Path(self.config.output_dir).glob("checkpoint-*/trainer_state.json")
            if path.stat().st_size
        ]
        last = max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
        trainer.train(resume_from_checkpoint=last and str(last))
        draft = self.result.with_suffix(".draft")
        trainer.save_model(str(draft))
        trainer.accelerator.wait_for_everyone()
        if trainer.is_world_process_zero():
            draft.rename(self.result)
        trainer.accelerator.wait_for_everyone()

    def _network(self, start: str) -> Any:
        """An adapter is carried on rather than merged, since bfloat16 weights would round its small changes away."""
        adapter = Path(start) / ADAPTER
        base = json.loads(adapter.read_bytes())["base_model_name_or_path"] if adapter.is_file() else start
        frozen = self.config.bf16 and (self.lora or adapter.is_file())
        network = load_network(AutoModelForCausalLM, base, "cpu", dtype=torch.bfloat16 if frozen else torch.float32)
        return PeftModel.from_pretrained(network, start, is_trainable=True) if adapter.is_file() else network
