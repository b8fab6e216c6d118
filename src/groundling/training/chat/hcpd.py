"""HCPD's training is plain GRPO. These are its rows and its reward."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from groundling.engine import DEFAULT_THRESHOLD
from groundling.errors import ReplyError
from groundling.evaluation.labelled import Labelled
from groundling.llm.chat import Message, Reply
from groundling.llm.judge import risk_of
from groundling.llm.prompts import judge_prompt
from groundling.llm.replies import Judgement, Probe, parse
from groundling.records import Usage
from groundling.training.chat.cold_start import sft_row
from groundling.training.chat.rewards import alignment_reward, label_score

SELECTED_ON = "eval_reward"


def _prompt(item: Labelled, as_published: bool) -> list[Message]:
    return judge_prompt(item.case.answer, item.case.question or "", as_published=as_published)


def judge_row(item: Labelled, *, as_published: bool) -> dict[str, Any]:
    given = [item.case.answer, item.case.question or ""]
    return {"prompt": _prompt(item, as_published), "given": given, "label": label_score(item), "bad": item.hallucinated}


def form_row(item: Labelled, rng: random.Random, *, as_published: bool) -> dict[str, Any]:
    """For a model too small to keep to the form unaided. The score is random, so that it teaches nothing else."""
    score = rng.randint(1, 10)
    probe = Probe(general="factual", name="It is right", weight=1, evidence="From memory.", score=score)
    reply = Judgement(criteria=[probe], score=score).model_dump(exclude={"makes_claim"} if as_published else None)
    return sft_row(_prompt(item, as_published), json.dumps(reply))


@dataclass
class ScoreReward:
    binary: bool
    """The ablation: 1 on the right side of the threshold, and else 0."""
    max_tokens: int
    __name__ = "score"

    def __call__(
        self, completions: Sequence[list[Message]], completion_ids: Sequence[list[int]], **columns: Any
    ) -> list[float | None]:
        rewards: list[float | None] = []
        for index, ([message], tokens) in enumerate(zip(completions, completion_ids, strict=True)):
            reply = Reply(message.get("content") or "", len(tokens) < self.max_tokens, Usage())
            try:
                score = parse(Judgement, reply, *columns["given"][index]).score
            except ReplyError:
                score = None
            columns["log_metric"]("malformed", float(score is None))
            if score is None or not self.binary:
                rewards.append(alignment_reward(score, columns["label"][index]) if score else 0.0)
            else:
                rewards.append(float((risk_of(score) >= DEFAULT_THRESHOLD) == columns["bad"][index]))
        return rewards
