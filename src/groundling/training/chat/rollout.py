"""SOPO's trajectories: the student tries, the teacher asks, and the student tries again.

Generation can be collective, so every process takes the same number of turns and refills, whatever its own rows need.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from accelerate.utils import gather_object

from groundling.concurrency import in_order
from groundling.evaluation.labelled import Labelled
from groundling.llm.chat import Reply
from groundling.llm.local import prompt_ids
from groundling.records import Usage
from groundling.training.chat.recipe import Socratic
from groundling.training.chat.rewards import Attempt, student_prompt, turn_factor
from groundling.training.chat.teacher import RETRY, Feedback, Teacher

Generate = Callable[[list[list[int]]], tuple[list[list[int]], list[list[float]] | None]]
"""From prompts' tokens to replies' tokens, and their logprobs if the sampler is not the trained network itself."""
_MARK = "a5f0c3e1"
_IDLE = [{"role": "user", "content": "Say OK."}]  # for a process whose own rows have ended


@dataclass
class Trajectory:
    item: Labelled
    prompt: list[int]
    tokens: list[int] = field(default_factory=list)
    is_student: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    lost: bool = False
    """The teacher was due and could not be asked, which says nothing of the student."""

    def add(self, tokens: list[int], *, student: bool, logprobs: list[float] | None = None) -> None:
        self.tokens += tokens
        self.is_student += [int(student)] * len(tokens)
        self.logprobs += logprobs or [0.0] * len(tokens)

    def reward(self, settings: Socratic) -> float | None:
        """What is normalised over the group. None leaves the trajectory out of that."""
        scale = self._alpha(settings) if settings.scale == "before" else 1
        return None if self.lost else scale * fmean(each.reward for each in self.attempts)

    def weight(self, settings: Socratic) -> float:
        """The factor on the advantage, after normalising."""
        is_clean = self.attempts[-1].quotes == [] if settings.clean_class == "predicted" else not self.item.hallucinated
        return (self._alpha(settings) if settings.scale == "after" else 1) * (settings.clean_weight if is_clean else 1)

    def _alpha(self, settings: Socratic) -> float:
        return turn_factor(len(self.attempts), settings.turn_penalty)


@dataclass
class Rollout:
    """One batch's."""

    generate: Generate
    tokenizer: Any
    ends: Sequence[int]
    """The tokens with which a student ends its turn."""
    turn_tokens: int
    teacher: Teacher | None
    settings: Socratic
    as_published: bool
    feedback: list[Feedback] = field(default_factory=list)
    groups: int = 0
    dropped: int = 0

    def sample(
        self, items: Sequence[Labelled], first_row: int, size: int, pool: Sequence[Labelled], seed: str
    ) -> list[Trajectory]:
        """This process's rows, in which each group of `size` that teaches nothing is replaced by one from the `pool`.

        A group can span processes: `first_row` is where ours begin, and `seed` is the same for all.
        """
        gates, fresh = random.Random(f"{seed} {first_row}"), random.Random(seed)
        rows = self.play(items, gates)
        for refill in range(self.settings.refills + 1):
            rewards = gather_object([row.reward(self.settings) for row in rows])
            flat = [at // size for at in range(0, len(rewards), size) if _teaches_nothing(rewards[at : at + size])]
            self.groups += 0 if refill else len(rewards) // size
            self.dropped += len(flat)
            if not flat or refill == self.settings.refills:
                break
            self.groups += len(flat)
            new = {group: fresh.choice(pool) for group in flat}
            ours = {index: new[group] for index in range(len(rows)) if (group := (first_row + index) // size) in new}
            for index, row in zip(ours, self.play(list(ours.values()), gates), strict=True):
                rows[index] = row
        return rows

    def play(self, items: Sequence[Labelled], gates: random.Random) -> list[Trajectory]:
        prompts = (student_prompt(item, as_published=self.as_published) for item in items)
        rows = [Trajectory(item, prompt_ids(self.tokenizer, each)) for item, each in zip(items, prompts, strict=True)]
        active = rows
        while any(gather_object([bool(active)])):
            self._attempt(active)
            open_ = [row for row in active if self._may_go_on(row)]
            advised = [gates.random() < self.settings.gate for _ in open_]
            workers = self.teacher.chat.model.concurrency if self.teacher else 1
            hints = list(in_order(self._hint, zip(open_, advised, strict=True), workers))
            active = [row for row, hint in zip(open_, hints, strict=True) if hint and self._append_turn(row, hint)]
        return rows

    def _attempt(self, rows: list[Trajectory]) -> None:
        prompts = [row.prompt + row.tokens for row in rows]
        replies, logprobs = self.generate(prompts or [prompt_ids(self.tokenizer, _IDLE)])
        for index, (row, tokens) in enumerate(zip(rows, replies, strict=False)):
            row.add(tokens, student=True, logprobs=logprobs[index] if logprobs else None)
            reply = Reply(self.tokenizer.decode(tokens, skip_special_tokens=True), tokens[-1] in self.ends, Usage())
            row.attempts.append(Attempt.of(reply, row.item, as_published=self.as_published))

    def _may_go_on(self, row: Trajectory) -> bool:
        return row.attempts[-1].reward < self.settings.good_enough and len(row.attempts) < self.settings.turns

    def _hint(self, turn: tuple[Trajectory, bool]) -> str | None:
        row, gate_is_open = turn
        if not (gate_is_open and self.teacher):
            return RETRY if self.settings.closed_gate == "retry" else None
        quoted = [quote for attempt in row.attempts for quote in attempt.quotes or ()]
        self.feedback.append(feedback := self.teacher.advise(row.item, row.attempts[-1], quoted))
        row.lost = bool(feedback.outage)
        return feedback.text

    def _append_turn(self, row: Trajectory, hint: str) -> bool:
        """Only the new turn is rendered, since a template may drop earlier reasoning. False if there is no room."""
        turns = [("user", "-"), ("assistant", _MARK), ("user", hint)]
        messages = [{"role": role, "content": text} for role, text in turns]
        text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        tokens = self.tokenizer.encode(text.partition(_MARK)[2], add_special_tokens=False)
        tokens = tokens[tokens[0] in self.ends and row.tokens[-1] in self.ends :]
        if len(row.prompt) + len(row.tokens) + len(tokens) + self.turn_tokens > self.settings.trajectory_tokens:
            return False
        row.add(tokens, student=False)
        return True


def _teaches_nothing(rewards: Sequence[float | None]) -> bool:
    return len({round(each, 6) for each in rewards if each is not None}) < 2
