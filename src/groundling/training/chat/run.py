"""A whole run: the data, the cold start, reinforcement learning, and a folder that works as a model."""

import os
import random
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object, set_seed
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from groundling.cards import CARD
from groundling.engine import DEFAULT_THRESHOLD, Task
from groundling.errors import InputError
from groundling.evaluation.labelled import Labelled
from groundling.files.shapes import Layout
from groundling.llm.backends import connect
from groundling.llm.catalog import ChatCard
from groundling.llm.chat import LOCAL_PREFIX, ChatModel, Method
from groundling.llm.local import prompt_ids
from groundling.llm.pretrained import load_tokenizer
from groundling.training.chat import cold_start, hcpd, sopo
from groundling.training.chat.candidates import holds_questions, read_questions, write_candidates
from groundling.training.chat.data import Parts, load_cases
from groundling.training.chat.recipe import GOLD, Recipe, Socratic
from groundling.training.chat.rewards import student_prompt
from groundling.training.chat.stages import Stage, configured, trainer_config
from groundling.training.chat.teacher import Teacher
from groundling.training.workspace import Workspace

os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # we pin TRL's version for that reason
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")

_SFT = {"completion_only_loss": True, "max_length": None, "metric_for_best_model": "eval_loss"}
_RL = {"loss_type": "grpo", "num_generations_eval": 1, "greater_is_better": True}
_SOPO = {
    "scale_rewards": "group",
    "beta": 0.0,
    "lr_scheduler_type": "constant",
    "metric_for_best_model": sopo.SELECTED_ON,
}
_HCPD = {"scale_rewards": "none", "beta": 0.04, "metric_for_best_model": hcpd.SELECTED_ON}
_CAPO_WEIGHT = 0.5


def socratic_for(method: str, settings: Socratic) -> Socratic:
    """GRPO and CAPO are settings of SOPO's loop."""
    changes: dict[str, Any] = {} if method == "sopo" else {"turns": 1, "teacher": None}
    if method == "capo" and "clean_weight" not in settings.model_fields_set:
        changes["clean_weight"] = _CAPO_WEIGHT
    return settings.model_copy(update=changes)


class Run:
    """`method` is sft, grpo, capo, sopo or hcpd. Making one checks the recipe, and loads no model."""

    def __init__(self, method: str, recipe: Recipe, out: Path, layout: Layout) -> None:
        if not recipe.data:
            raise InputError("There is no data. Give DATA, or `data` in the recipe.")
        self.method, self.recipe, self.out, self.source = method, recipe, out, recipe.data
        self.task: Task = "judge" if method == "hcpd" else "check"
        self.layout, self.published = replace(layout, judging=method == "hcpd"), recipe.preset == "paper"
        self.socratic = socratic_for(method, recipe.socratic)
        if method == "sopo" and not self.socratic.teacher and self.socratic.turns > 1 and self.socratic.gate:
            raise InputError("SOPO needs a teacher. Set socratic.teacher to openai:NAME or hf:NAME.")
        self.teacher = self.socratic.teacher and ChatModel.of(self.socratic.teacher)
        self.solver = None if recipe.cold_start.source == GOLD else ChatModel.of(recipe.cold_start.source)
        folder = Path(name := recipe.model.removeprefix(LOCAL_PREFIX)).expanduser()
        self.start = str(folder.absolute()) if folder.is_dir() else name
        self.lora = (
            None if recipe.lora is None else configured(LoraConfig, "lora", {"task_type": "CAUSAL_LM", **recipe.lora})
        )
        self.sft = self.rl = None
        if method == "sft" or (recipe.sft is not None and not (folder / CARD).is_file()):
            self.sft = self._stage(SFTConfig, "sft", _SFT | (recipe.sft or {}))
        if method != "sft":
            self.rl = self._stage(GRPOConfig, "rl", _RL | (_HCPD if method == "hcpd" else _SOPO) | recipe.rl)
        self.workspace = Workspace(out, PartialState())

    def _stage(self, kind: Any, section: str, table: dict[str, Any]) -> Stage:
        config = trainer_config(kind, section, table, Workspace.scratch_of(self.out), self.recipe.seed)
        return Stage(config, self.lora, self.out / f"log-{section}.jsonl")

    def train(self, *, resume: bool = False) -> None:
        set_seed(self.recipe.seed)
        parts = self._open(resume=resume)
        start = self.start
        if self.sft:
            if not self.sft.is_done:
                self.sft.run(start, partial(SFTTrainer, **self._sft_data(parts)))
            start = str(self.sft.result.absolute())
        if self.rl:
            if not self.rl.is_done:
                self.rl.run(start, self._rl_trainer(parts, self.rl.config))
            start = str(self.rl.result)
        self.workspace.finish(partial(self._save, Path(start), parts))

    def _open(self, *, resume: bool) -> Parts:
        recipe, workspace = self.recipe, self.workspace
        # A teacher's address may change between a run and its resumption.
        identity = (self.method, recipe.model_dump(exclude={"socratic": {"teacher"}}))
        if not (self.task == "judge" and recipe.candidates and holds_questions(self.source)):
            parts = self._parts(self.source, recipe.split)
            workspace.open((identity, parts), resume=resume)
            return parts
        questions, answers = read_questions(Path(self.source)), self.out / "answers.jsonl"
        workspace.open((identity, questions), resume=resume)
        if workspace.accelerator.is_main_process and not answers.exists():
            write_candidates(questions, answers, recipe.candidates, recipe.seed, str(workspace.scratch / "replies"))
        workspace.accelerator.wait_for_everyone()
        return self._parts(str(answers), "train")

    def _parts(self, source: str, split: str | None) -> Parts:
        recipe = self.recipe
        items = load_cases(source, split, self.layout, recipe.seed)
        # It does not depend on the method, so that `sft` and then `sopo` use the same parts as `sopo` alone.
        share = recipe.cold_start.share if self.task == "check" and (recipe.sft is not None or self.sft) else 0
        parts = Parts.of(items, recipe.validation, share, recipe.seed)
        if self.rl and len(parts.rest) < (
            needed := self.rl.config.generation_batch_size // self.rl.config.num_generations
        ):
            raise InputError(
                f"A batch needs {needed} cases, and {len(parts.rest)} are left for reinforcement learning."
            )
        if self.sft and self.task == "check" and not parts.cold_start:
            raise InputError("No case is left for the cold start. Raise cold_start.share.")
        if self.task == "check":
            self._refuse_too_long(items)
        return parts

    def _refuse_too_long(self, items: Sequence[Labelled]) -> None:
        tokenizer = load_tokenizer(self.start)
        room = self.socratic.trajectory_tokens - (self.rl.config.max_completion_length if self.rl else 0)
        for item in items:
            if (size := len(prompt_ids(tokenizer, student_prompt(item, as_published=self.published)))) > room:
                raise InputError(
                    f"The case {item.id} has {size:,} tokens, and socratic.trajectory_tokens leaves {room:,}."
                )

    def _sft_data(self, parts: Parts) -> dict[str, Dataset]:
        learnt = parts.cold_start if self.task == "check" else parts.rest
        rows = {"train_dataset": self._sft_rows(learnt), "eval_dataset": self._sft_rows(parts.validation)}
        if not all(rows.values()):
            raise InputError('No sampled solution was any good. Use a stronger cold_start.source, or "gold".')
        return {name: Dataset.from_list(each) for name, each in rows.items()}

    def _sft_rows(self, items: list[Labelled]) -> list[dict[str, Any]]:
        published, rng = self.published, random.Random(self.recipe.seed)
        if self.task == "judge":
            return [hcpd.form_row(item, rng, as_published=published) for item in items]
        if self.solver:
            chat = connect(self.solver, cache=self.workspace.scratch / "replies")  # a resumed run pays nothing again
            with PartialState().split_between_processes(items) as ours:
                sampled = cold_start.sampled_solutions(ours, chat, self.recipe.cold_start, as_published=published)
            solutions = gather_object(sampled)
        else:
            solutions = [cold_start.gold_solution(item, as_published=published) for item in items]
        pairs = zip(items, solutions, strict=True)
        return [cold_start.sft_row(student_prompt(item, as_published=published), text) for item, text in pairs if text]

    def _rl_trainer(self, parts: Parts, config: Any) -> Any:
        if self.task == "check":
            teacher = (
                Teacher(connect(self.teacher, str(PartialState().device)), self.socratic) if self.teacher else None
            )
            return partial(
                sopo.SopoTrainer, parts.rest, parts.validation, self.socratic, teacher, as_published=self.published
            )
        training, validation = (
            Dataset.from_list([hcpd.judge_row(item, as_published=self.published) for item in items])
            for items in (parts.rest, parts.validation)
        )
        reward = hcpd.ScoreReward(self.recipe.reward == "binary", config.max_completion_length)
        return partial(GRPOTrainer, reward_funcs=reward, train_dataset=training, eval_dataset=validation)

    def _save(self, weights: Path, parts: Parts) -> None:
        for path in weights.iterdir():
            if path.is_file() and path.name not in ("training_args.bin", "README.md"):
                shutil.copyfile(path, self.out / path.name)
        facts = {"method": self.method, "start": self.recipe.model, "seed": self.recipe.seed}
        facts |= {f"{name}_cases": len(items) for name, items in vars(parts).items()}
        model = ChatModel(f"{LOCAL_PREFIX}{self.out}", max_tokens=self.recipe.rl.get("max_completion_length"))
        card = ChatCard(model, Method(self.recipe.preset), weights=self.out)
        card.save(self.out, self.task, DEFAULT_THRESHOLD, {"training": facts})
