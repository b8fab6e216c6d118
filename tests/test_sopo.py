import json
import subprocess
from dataclasses import replace

import pytest
import torch

from groundling import Case, ModelError, Usage
from groundling.evaluation.labelled import Labelled, Mistake
from groundling.llm.chat import Reply
from groundling.training.chat.cold_start import gold_solution
from groundling.training.chat.recipe import Socratic
from groundling.training.chat.rewards import Attempt, turn_factor
from groundling.training.chat.teacher import Teacher, leaks
from tests.helpers import CONTEXT, ROOT, TWO_PROCESSES
from tests.scripted_student import Advice, Scripted, earning, item

# Turn rewards [1], [0.2, 0.8], [0, 0.3, 0.9] and [0], whose teacher then has only leaks to offer.
ORACLE = [[earning(1), earning(0.2), earning(0), "malformed"], [earning(0.8), earning(0.3)], [earning(0.9)]]
BRIDGE = Labelled("", Case("It opened in 1932 in Old Town.", CONTEXT), True, (Mistake(13, 17, True), Mistake(21, 29)))


class NoHelpWithMalformed(Advice):
    def complete(self, request):
        return (Advice("abcdefghij") if "malformed" in str(request.messages) else Advice()).complete(request)


def trained(*arguments, **settings):
    trainer = Scripted(*arguments, **settings)
    trainer.train()
    return trainer


def values(trainer):
    return [value for value, _ in trainer.advantages()]


def reward(text, case=None, finished=True):
    return Attempt.of(Reply(text, finished, Usage()), case or item(), as_published=True).reward


def test_a_turns_reward():
    clean = item(clean=True)
    assert reward('["fghijklmno"]', replace(item(), mistakes=(Mistake(10, 26),))) == pytest.approx(10 / 26)
    assert reward('["abcdef", "efghij"]') == reward("[]", clean) == 1
    assert reward('["abcdefghij", "0123456789"]') == pytest.approx(2 / 3)  # an unmatched quote counts against it
    assert reward("none", clean) == reward("[]", clean, finished=False) == reward('["0"]', clean) == reward("[]") == 0
    assert [turn_factor(turns, 0.2) for turns in range(1, 8)] == [1, 0.8, 0.6, 0.4, 0.2, 0, 0]


@pytest.mark.parametrize("published", [False, True])
def test_a_gold_solution_earns_the_whole_reward(published):
    reply = Reply(gold_solution(BRIDGE, as_published=published), True, Usage())
    assert Attempt.of(reply, BRIDGE, as_published=published).reward == 1


def test_the_advantages_that_reach_the_loss_are_the_hand_computed_ones(tiny_model, tmp_path):
    trainer = trained(tiny_model, tmp_path, ORACLE, advice=NoHelpWithMalformed())
    assert values(trainer) == pytest.approx([1.3837, -0.0235, -0.3987, -0.9615], abs=1e-4)
    assert [text.count("Look again") for _, text in trainer.advantages()] == [0, 2, 4, 0]
    log = trainer.state.log_history[0]
    assert (log["turns"], log["reward"], log["leak_rate"], log["groups_dropped"]) == pytest.approx((1.75, 0.41, 0.5, 0))
    assert {"entropy", "completions/mean_length"} <= log.keys()


def test_scaling_after_normalisation(tiny_model, tmp_path):
    means = torch.tensor([1, 0.5, 0.4, 0])
    expected = (means - means.mean()) / (means.std() + 1e-4) * torch.tensor([1, 0.8, 0.6, 1])
    trainer = trained(tiny_model, tmp_path, ORACLE, advice=NoHelpWithMalformed(), scale="after")
    assert values(trainer) == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("weight", "kind", "best", "worst"),
    [(1, "predicted", 0.8659, -0.8659), (0.5, "predicted", 0.4329, -0.8659), (0.5, "gold", 0.4329, -0.4329)],
)
def test_grpo_and_capo(tiny_model, tmp_path, weight, kind, best, worst):
    calls = [["[]", "[]", earning(1), earning(1)]]
    trainer = trained(tiny_model, tmp_path, calls, clean=True, turns=1, clean_weight=weight, clean_class=kind)
    assert values(trainer) == pytest.approx([best, best, worst, worst], abs=1e-4)


def test_the_teachers_tokens_get_no_gradient(tiny_model, tmp_path):
    trainer, logprobs = Scripted(tiny_model, tmp_path, ORACLE, advice=NoHelpWithMalformed()), []
    compute = trainer._get_per_token_logps_and_entropies

    def watched(*arguments, **options):
        logprobs.append((result := compute(*arguments, **options))[0])
        result[0].retain_grad()
        return result

    trainer._get_per_token_logps_and_entropies = watched
    trainer.train()
    ids, learnt = trainer.batches[0]["completion_ids"], logprobs[0].grad != 0
    texts = {
        trainer._tokenizer.decode(row[mask]).replace("<|im_end|>", "|") for row, mask in zip(ids, learnt, strict=True)
    }
    turns = [(1,), (0.2, 0.8), (0, 0.3, 0.9)]
    assert texts == {"malformed|", *("".join(f"{earning(each)}|" for each in rewards) for rewards in turns)}


def test_a_trajectory_is_the_conversation_that_the_template_would_give(tiny_model, tmp_path):
    trainer = trained(tiny_model, tmp_path, [[earning(0)] * 4, [earning(1)] * 4], feedback="question")
    batch, tokenizer = trainer.batches[0], trainer._tokenizer
    hint = "Question: Look again.\nCheck the answer again, and reply in the same form."
    turns = [("user", "-"), ("assistant", earning(0)), ("user", hint), ("assistant", earning(1))]
    whole = tokenizer.apply_chat_template([{"role": role, "content": text} for role, text in turns], tokenize=False)
    assert whole.rstrip().endswith(f"assistant\n{tokenizer.decode(batch['completion_ids'][0])}")


def test_a_step_raises_the_better_trajectory_and_lowers_the_worse(tiny_model, tmp_path):
    trainer = Scripted(tiny_model, tmp_path, [[earning(1), "malformed"]], rows=2, size=2, turns=1)
    start = {name: value.clone() for name, value in trainer.model.state_dict().items()}
    trainer.train()
    batch = trainer.batches[0]
    ids, mask = (torch.cat([batch[f"prompt_{name}"], batch[f"completion_{name}"]], 1) for name in ("ids", "mask"))

    def logprobs():
        found = trainer._get_per_token_logps_and_entropies(trainer.model, ids, mask, batch["completion_ids"].shape[1])
        return (found[0] * batch["completion_mask"]).sum(1)

    after = logprobs()
    trainer.model.load_state_dict(start)
    assert (after - logprobs()).sign().tolist() == batch["advantages"].sign().tolist() != [0, 0]


def test_a_flat_group_is_refilled_with_another_case(tiny_model, tmp_path):
    flat, mixed = [earning(0.7)] * 2, [earning(1), earning(0.9)]
    trainer = trained(tiny_model, tmp_path, [mixed + flat, flat, [earning(0.8), earning(0.6)]], size=2, refills=3)
    assert {text for value, text in trainer.advantages() if value} == {earning(each) for each in (1, 0.9, 0.8, 0.6)}
    assert (trainer.calls, trainer.state.log_history[0]["groups_dropped"]) == (3, 0.5)
    assert trained(tiny_model, tmp_path, [flat * 2] * 9, size=2, refills=3).calls == 4


@pytest.mark.parametrize(
    ("settings", "calls"),
    [({"gate": 0}, 1), ({"gate": 0, "closed_gate": "retry"}, 6), ({"turns": 3}, 3), ({"trajectory_tokens": 250}, 1)],
)
def test_the_gate_and_the_limits_end_a_trajectory(tiny_model, tmp_path, settings, calls):
    assert trained(tiny_model, tmp_path, [[earning(0.5)] * 4] * 9, **settings).calls == calls


def test_a_teachers_outage_is_not_a_zero_reward(tiny_model, tmp_path):
    first = [earning(1), earning(0.8), earning(0.6), earning(0)]
    trainer = trained(tiny_model, tmp_path, [first], advice=Advice(ModelError("down")))
    assert {text: value for value, text in trainer.advantages()} == pytest.approx(
        dict(zip(first, (1, 0, -1, 0), strict=True)), abs=1e-3
    )
    trainer = Scripted(tiny_model, tmp_path, [first] * 9, advice=Advice(ModelError("down")))
    trainer.args.max_steps = 9
    with pytest.raises(ModelError, match="out for 3 steps"):
        trainer.train()


@pytest.mark.parametrize(
    ("feedback", "leaked"),
    [
        ("Is 'old town' in the context?", True),
        ("Look at characters 21-29.", True),
        ("There are two unsupported spans.", True),
        ("You were right about 1932. Where does the context say that the bridge is?", False),
        ("Check two things: the year and the place.", False),
    ],
)
def test_the_leak_filter(feedback, leaked):
    assert leaks(feedback, BRIDGE, quoted=["in 1932"]) == leaked


def test_the_teachers_settings():
    def advise(*replies, **settings):
        chat = Advice(*replies)
        feedback = Teacher(chat, Socratic(**settings)).advise(BRIDGE, Attempt("[]", [], None), [])
        return feedback, str(chat.requests[0].messages)

    assert "Why?" in advise("Old Town", "Old Town", "Why?")[0].text
    assert (advise("Old Town")[0].text, advise("Old Town")[0].leaked) == (None, 3)
    assert "Old Town" in advise("Old Town", allow_leaks=True)[0].text
    assert ("<gold>" in advise()[1], "<gold>" in advise(sees_gold=False)[1]) == (True, False)
    for part in ("question", "analysis", "instructions"):
        assert advise("Why?", feedback=part)[0].text.splitlines()[:-1] == [f"{part.capitalize()}: Why?"]


def test_two_processes_that_need_different_numbers_of_turns_finish(tiny_model, tmp_path):
    subprocess.run(
        [*TWO_PROCESSES, "-m", "tests.scripted_student", tiny_model, tmp_path], cwd=ROOT, check=True, timeout=300
    )
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    rewards = torch.tensor([1, 1, 0.8 * 0.5, 0.6 / 3])
    assert first["advantages"] + second["advantages"] == pytest.approx(
        ((rewards - rewards.mean()) / (rewards.std() + 1e-4)).tolist(), abs=1e-4
    )
    assert (first["calls"], second["calls"], first["log"]["turns"]) == (4, 4, 1.75)
