"""One trainer for SOPO, and so for GRPO (one turn) and CAPO (one turn, with a lighter clean class)."""

import random
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from accelerate.utils import gather_object
from datasets import Dataset
from trl import GRPOTrainer

from groundling.errors import ModelError
from groundling.evaluation.labelled import Labelled
from groundling.evaluation.metrics import Overlap
from groundling.training.chat.recipe import Socratic
from groundling.training.chat.rollout import Rollout, Trajectory
from groundling.training.chat.teacher import Teacher

SELECTED_ON = "eval_span_f1"
_MOST_SILENT_STEPS = 3


def trajectory_reward(reward: list[float | None], **_: Any) -> list[float | None]:
    """The rollout has scored each turn. TRL normalises what it is given, which puts SOPO's scaling first."""
    return reward


class SopoTrainer(GRPOTrainer):
    def __init__(
        self,
        training: Sequence[Labelled],
        validation: Sequence[Labelled],
        settings: Socratic,
        teacher: Teacher | None,
        *,
        as_published: bool,
        **arguments: Any,
    ) -> None:
        # A row's prompt is only its case's number: the rollout needs the gold spans, and TRL passes it nothing else.
        self._cases, self._pool = [*training, *validation], training
        numbers = Dataset.from_dict({"prompt": [str(number) for number in range(len(self._cases))]})
        self._settings, self._teacher, self._as_published = settings, teacher, as_published
        self._weights: list[float] = []
        self._validated, self._silent_steps = Overlap(), 0
        super().__init__(
            reward_funcs=trajectory_reward,
            rollout_func=lambda prompts, _: self._roll_out(prompts),
            train_dataset=numbers.take(len(training)),
            eval_dataset=numbers.skip(len(training)),
            **arguments,
        )

    def _roll_out(self, prompts: list[str]) -> dict[str, Any]:
        items = [self._cases[int(number)] for number in prompts]
        settings = self._settings if self.model.training else Socratic(turns=1)  # as at inference
        rollout = Rollout(
            lambda ids: self._generate_single_turn(ids, None, 1)[:2],
            *(self._tokenizer, self.eos_token_ids, self.max_completion_length),
            *(self._teacher, settings, self._as_published),
        )
        if self.model.training:
            first_row, seed = self.accelerator.process_index * len(items), f"{self.args.seed} {self._step}"
            rows = rollout.sample(items, first_row, self.num_generations, self._pool, seed)
            self._record(rollout, rows)
        else:
            rows = rollout.play(items, random.Random())
            self._validated += sum((row.attempts[0].overlap for row in rows), Overlap())
        self._weights = [row.weight(settings) for row in rows]
        return {
            "prompt_ids": [row.prompt for row in rows],
            "completion_ids": [row.tokens for row in rows],
            "logprobs": [row.logprobs for row in rows] if self.use_vllm else None,
            "env_mask": [row.is_student for row in rows],
            "reward": [row.reward(settings) for row in rows],
        }

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        batch["advantages"] = batch["advantages"] * batch["advantages"].new_tensor(self._weights)
        return batch

    def _record(self, rollout: Rollout, rows: list[Trajectory]) -> None:
        feedback = gather_object(rollout.feedback)
        outages = [each.outage for each in feedback if each.outage]
        figures = {
            "turns": fmean(len(row.attempts) for row in rows),
            "first_turn_reward": fmean(row.attempts[0].reward for row in rows),
            "malformed": fmean(row.attempts[0].quotes is None for row in rows),
            "groups_dropped": rollout.dropped / rollout.groups,
            "leak_rate": sum(each.leaked for each in feedback) / max(1, sum(each.drafts for each in feedback)),
            "teacher_outages": len(outages) / max(1, len(feedback)),
        }
        for name, value in figures.items():
            self._log_metric(name, value)
        if feedback:
            self._silent_steps = self._silent_steps + 1 if len(outages) == len(feedback) else 0
        if self._silent_steps >= _MOST_SILENT_STEPS:
            raise ModelError(
                f"The teacher has been out for {self._silent_steps} steps. {outages[0]} Mend it, and --resume."
            )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "eval_runtime" in logs:
            parts, self._validated = gather_object([asdict(self._validated)]), Overlap()
            logs[SELECTED_ON] = sum((Overlap(**part) for part in parts), Overlap()).f1
        super().log(logs, start_time)
