"""A real SOPO trainer on a tiny model, whose sampled replies are scripted so that the rewards are known.

Run under Accelerate with a model's folder and an output folder, it trains on two processes.
"""

import json
import sys
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig

from groundling import Case, ChatModel, Usage
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.llm.chat import Reply
from groundling.training.chat.recipe import Socratic
from groundling.training.chat.sopo import SopoTrainer
from groundling.training.chat.teacher import Teacher

ANSWER = "abcdefghijklmnopqrstuvwxyz"


def item(number=0, clean=False):
    """Unless it is clean, the first ten letters are wrong."""
    return Labelled(str(number), Case(ANSWER, f"Context {number}."), not clean, () if clean else (Mistake(0, 10),))


def earning(reward):
    """A reply that quotes ten letters, of which so many are wrong that it earns `reward`."""
    start = 10 - round(10 * reward)
    return json.dumps([ANSWER[start : start + 10]])


class Advice:
    """A teacher's model. Each of `replies` is a text or an error, and the last is repeated."""

    model = ChatModel("advice")

    def __init__(self, *replies):
        self.replies, self.requests = list(replies or ["Look again."]), []

    def complete(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, Exception):
            raise reply
        return [Reply(json.dumps(dict.fromkeys(("analysis", "question", "instructions"), reply)), True, Usage())]


class Scripted(SopoTrainer):
    """`calls` holds, for each call for samples, the reply to each prompt."""

    def __init__(self, folder, out, calls, *, advice=None, rows=4, size=4, clean=False, **settings):
        self.script, self.batches, self.calls = list(calls), [], 0
        socratic = Socratic(**{"gate": 1, "refills": 0, **settings})
        config = GRPOConfig(
            str(out),
            use_cpu=True,
            bf16=False,
            report_to="none",
            save_strategy="no",
            logging_steps=1,
            max_steps=1,
            num_generations=size,
            per_device_train_batch_size=rows,
            max_completion_length=64,
            loss_type="grpo",
            learning_rate=1e-3,
            activation_checkpointing=False,
        )
        model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
        super().__init__(
            [item(number, clean) for number in range(8)],
            [item(8)],
            socratic,
            Teacher(advice or Advice(), socratic),
            as_published=True,
            model=model,
            processing_class=tokenizer,
            args=config,
        )

    def _generate_single_turn(self, prompts, images, count):
        self.calls += 1
        self.accelerator.wait_for_everyone()  # as sharded generation would
        replies = self.script.pop(0) if self.script else ["idle"]
        assert len(replies) == len(prompts)
        return [[*self._tokenizer.encode(text), self._tokenizer.eos_token_id] for text in replies], None, None

    def _compute_loss(self, model, inputs):
        self.batches.append(inputs)
        return super()._compute_loss(model, inputs)

    def advantages(self):
        """Those that reached the loss, by their trajectories' text."""
        texts = self._tokenizer.batch_decode(self.batches[0]["completion_ids"], skip_special_tokens=True)
        return sorted(zip(self.batches[0]["advantages"].tolist(), texts, strict=True), reverse=True)


if __name__ == "__main__":
    import os

    # One group of four spans the processes. It is flat and is refilled; then the first is done in one turn, and the
    # second needs three.
    rank = int(os.environ["RANK"])
    later = [[[earning(1)] * 2], [[earning(0)] * 2, [earning(0), earning(1)], [earning(1)]]][rank]
    trainer = Scripted(*sys.argv[1:], [[earning(1)] * 2, *later], rows=2, refills=1)
    trainer.train()
    facts = {"calls": trainer.calls, "advantages": [value for value, _ in trainer.advantages()]}
    Path(sys.argv[2], f"{rank}.json").write_text(json.dumps(facts | {"log": trainer.state.log_history[0]}))
