"""The training commands from end to end, and HCPD's data and reward."""

import json
import signal
import subprocess
import time

import pytest
import torch

from groundling import Case, Detector, InputError
from groundling.evaluation.labelled import Labelled
from groundling.files.shapes import Layout
from groundling.training.chat.data import Parts, load_cases
from groundling.training.chat.hcpd import ScoreReward, judge_row
from groundling.training.chat.recipe import read_recipe
from groundling.training.chat.rewards import alignment_reward, label_score, weak_score
from groundling.training.chat.run import Run
from tests.chat_server import completion, in_turn, judgement, marking, tagged
from tests.helpers import COMMAND, ROOT, TWO_PROCESSES, WRONG, case, cli, json_lines, write_jsonl

RECIPE = """
model = "{model}"
validation = 2
lora = {{ r = 2 }}
sft = {{ max_steps = 2, per_device_train_batch_size = 2 }}
socratic = {{ teacher = "openai:scripted", turns = 2, gate = 1, refills = 1 }}
rl = {{max_steps = 2, num_generations = 2, per_device_train_batch_size = 2, max_completion_length = 4, eval_steps = 1}}
"""
QUESTIONS = [{"question": f"What is item {number}?", "references": ["a red door", "the gate"]} for number in range(8)]


@pytest.fixture
def train(tiny_model, tmp_path):
    """Gives a method's command, less its --out."""
    (tmp_path / "recipe.toml").write_text(RECIPE.format(model=tiny_model))
    rows = [case(context=f"Bridge {n} opened in 1974.", question=f"When did {n}?", spans=[[13, 17]]) for n in range(16)]
    data = write_jsonl(tmp_path / "cases.jsonl", rows)
    return lambda method, data=data: ("train", method, data, "--recipe", tmp_path / "recipe.toml")


def logged(folder, stage="rl"):
    return json_lines((folder / f"log-{stage}.jsonl").read_text())


def test_hcpds_oracles():
    assert list(map(weak_score, (-0.1, 0.25, 0.5, 0.54, 0.96))) == [1, 3, 5, 5, 10]
    assert alignment_reward(7, 4) == pytest.approx(2 / 3)


@pytest.mark.parametrize(("binary", "expected"), [(False, [2 / 3, 1, 0, 0]), (True, [0, 1, 0, 0])])
def test_hcpds_reward(binary, expected):
    row = judge_row(Labelled("", Case("Sydney.", None, "Capital?"), True, None, similarity=0.4), as_published=True)
    replies = [[{"content": text}] for text in (judgement(7), judgement(4), "malformed", judgement(4))]
    columns = {name: [value] * 4 for name, value in row.items()}
    rewards = ScoreReward(binary, 3)(replies, [[0], [0], [0], [0, 0, 0]], **columns, log_metric=lambda *_: None)
    assert rewards == pytest.approx(expected)


def test_no_context_is_in_two_parts():
    items = [Labelled(str(n), Case("a", f"context {n // 3}"), False, ()) for n in range(300)]
    parts = [{item.case.context for item in part} for part in vars(Parts.of(items, 30, 1 / 3, seed=1)).values()]
    assert (list(map(len, parts)), len(set.union(*parts))) == ([10, 30, 60], 100)


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/[sh]*.toml")), ids=lambda path: path.name)
def test_a_shipped_recipe_is_valid(path, tmp_path):
    run = Run(path.name[:4], read_recipe(path, data="any"), tmp_path, Layout())
    assert run.rl.config.loss_type == "grpo"
    assert run.rl.config.scale_rewards == {"sopo": "group", "hcpd": "none"}[path.name[:4]]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("socratic.gates=1", "socratic.gates"),
        ("socratic.gate=2", "socratic.gate"),
        ("rl.lerning_rate=1", "lerning_rate"),
        ("rl.learning_rate=fast", "rl.learning_rate"),
        ("rl.num_generations=3", "num_generations"),
        ("lora.rank=2", "rank"),
        ("socratic.teacher=gpt", "openai:NAME"),
        ("rl.per_device_train_batch_size=64", "A batch needs 32"),
        ("nonsense", "KEY=VALUE"),
    ],
)
def test_a_bad_recipe_fails_before_any_model_loads(train, tmp_path, setting, named):
    result = cli(*train("sopo"), "--start", "no/such-model", "--set", setting, "--out", tmp_path / "out")
    assert (result.exit_code, named in result.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_bad_data_fails_before_any_model_loads(train, tmp_path):
    data = write_jsonl(tmp_path / "bad.jsonl", [case(id="x", hallucinated=True)])
    result = cli(*train("grpo", data), "--start", "no/such-model", "--out", tmp_path / "out")
    assert "The case x cannot be trained on" in result.stderr


def test_sopo_from_a_cold_start_gives_a_reasoner(train, chat, tmp_path):
    def script(body):
        if tagged(body, "student"):
            return json.dumps({"analysis": "You missed a fact.", "question": "What year is given?"})
        return completion(marking(), marking("in 1932"), marking("1932"), "malformed")

    chat.script, out = script, tmp_path / "out"
    assert cli(*train("sopo"), "--set", "cold_start.source=openai:scripted", "--out", out).exit_code == 0
    assert [entry["turns"] for entry in logged(out) if "turns" in entry] == [2, 2]
    assert [entry["step"] for entry in logged(out) if "eval_span_f1" in entry] == [1, 2]
    assert any("eval_loss" in entry for entry in logged(out, "sft"))
    assert Detector(out).check_case(case()).error.code == "unusable_reply"  # four tokens hold no verdict
    with pytest.raises(InputError, match="needs a context"):
        Detector(out).judge(WRONG, "When?")


@pytest.mark.parametrize("sees_gold", [False, True])
def test_the_cold_start_keeps_the_best_sample(chat, sees_gold):
    from groundling.evaluation.labelled import Mistake
    from groundling.llm.backends import connect
    from groundling.training.chat.cold_start import sampled_solutions
    from groundling.training.chat.recipe import ColdStart

    chat.script = in_turn(completion(marking(), marking("in 1932"), marking("1932"), "malformed"))
    items = [Labelled("", Case(**case()), True, (Mistake(*span),)) for span in ((13, 17), (0, 2))]
    found = sampled_solutions(items, connect(chat.model()), ColdStart(sees_gold=sees_gold), as_published=False)
    assert found == [marking("1932"), None]
    assert bool(tagged(chat.bodies[0], "gold")) == sees_gold


def test_a_trained_folder_is_a_start_that_skips_the_cold_start(train, tiny_model, tmp_path):
    from groundling.llm.backends import local_chat

    assert cli(*train("sft"), "--set", "sft.learning_rate=0.1", "--out", tmp_path / "sft").exit_code == 0
    assert cli(*train("capo"), "--start", tmp_path / "sft", "--out", tmp_path / "capo").exit_code == 0
    assert sorted(path.name for path in (tmp_path / "capo").glob("log*")) == ["log-rl.jsonl"]
    before, after = (
        local_chat(Detector(model).card.model, "cpu").network(torch.tensor([[5, 6, 7]])).logits
        for model in (f"hf:{tiny_model}", tmp_path / "capo")
    )
    assert not torch.equal(before, after)


def test_a_killed_run_resumes_as_the_same_run(train, tmp_path):
    command = [*train("hcpd"), "--set", "rl.max_steps=12", "--set", "rl.eval_steps=2", "--out"]
    with subprocess.Popen([*COMMAND, *map(str, command), tmp_path / "killed"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed/unfinished/rl/checkpoint-4").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "--resume" in cli(*command, tmp_path / "killed").stderr
    for out, more in (("killed", ["--resume"]), ("whole", [])):
        assert cli(*command, tmp_path / out, *more).exit_code == 0
    killed, whole = ([e["entropy"] for e in logged(tmp_path / out) if "kl" in e] for out in ("killed", "whole"))
    assert (killed, len(killed)) == (pytest.approx(whole), 12)
    assert Detector(tmp_path / "killed").card.tasks == ("judge",)


def test_the_whole_command_runs_on_two_processes(train, chat, tmp_path):
    chat.script = lambda body: '{"analysis": "No.", "question": "Why?"}' if tagged(body, "student") else marking("1932")
    settings = ("--set", "cold_start.source=openai:scripted", "--set", "socratic.gate=0.5", "--out", tmp_path / "out")
    subprocess.run([*TWO_PROCESSES, "-m", "groundling", *train("sopo"), *settings], check=True, timeout=300)
    assert Detector(tmp_path / "out").card.tasks == ("check",)
    assert all(1 <= entry["turns"] <= 2 for entry in logged(tmp_path / "out") if "turns" in entry)
    assert logged(tmp_path / "out")[-1]["step"] == 2


def candidates(tmp_path, rows, *options):
    result = cli("candidates", write_jsonl(tmp_path / "q.jsonl", rows), "--out", tmp_path / "a.jsonl", *options)
    assert result.exit_code == 0, result.stderr
    return json_lines((tmp_path / "a.jsonl").read_text())


def test_candidates_are_sampled_labelled_and_split_by_question(chat, train, tmp_path):
    chat.script = lambda body: completion("a red door", "a red cat sat down") if body["temperature"] else "gates"
    rows = candidates(tmp_path, QUESTIONS, "--generator", "openai:scripted", "--labels", "rouge", "--samples", 2)
    sides = {side: [row for row in rows if row["split"] == side] for side in ("train", "test")}
    assert [(row["answer"], row["similarity"], row["hallucinated"]) for row in sides["train"][:3]] == [
        ("a red door", 1, False),
        ("a red cat sat down", pytest.approx(0.5), True),
        ("a red door", 1, False),
    ]
    assert [(row["answer"], row["decoding"]) for row in sides["test"]] == [("gates", "greedy")] * 2
    assert not {row["question"] for row in sides["train"]} & {row["question"] for row in sides["test"]}
    assert cli(*train("hcpd", tmp_path / "a.jsonl"), "--out", tmp_path / "m").exit_code == 0
    facts = Detector(tmp_path / "m").card.notes["training"]
    assert facts["rest_cases"] + facts["validation_cases"] == len(sides["train"]) == 18


def test_a_chat_model_labels_answers_and_human_labels_are_kept(chat, tmp_path):
    chat.script = in_turn('{"score": 3}')
    rows = [QUESTIONS[0] | {"answer": "x"}, QUESTIONS[1] | {"answer": "y", "hallucinated": "no", "context": "A story."}]
    weak, human = candidates(tmp_path, rows, "--labels", "openai:scripted")
    assert (weak["similarity"], weak["hallucinated"], len(chat.bodies)) == (0.3, True, 1)
    assert (human["hallucinated"], human["question"], "similarity" in human) == (
        False,
        "A story.\n\nWhat is item 1?",
        False,
    )


def test_bleurt_takes_the_best_reference(tmp_path):
    from transformers import AutoTokenizer, RemBertConfig, RemBertForSequenceClassification

    tokenizer = AutoTokenizer.from_pretrained("answerdotai/ModernBERT-base")
    sizes = dict.fromkeys(("hidden_size", "input_embedding_size", "intermediate_size"), 16)
    config = RemBertConfig(
        vocab_size=len(tokenizer),
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=1,
        initializer_range=1.0,
        **sizes,
    )
    torch.manual_seed(0)
    network = RemBertForSequenceClassification(config).eval()
    for part in (tokenizer, network):
        part.save_pretrained(tmp_path / "bleurt")
    [row] = candidates(tmp_path, [QUESTIONS[0] | {"answer": "a door"}], "--labels", f"bleurt:{tmp_path / 'bleurt'}")
    each = [
        network(**tokenizer(text, "a door", return_tensors="pt")).logits.item() for text in QUESTIONS[0]["references"]
    ]
    assert row["similarity"] == pytest.approx(max(each), abs=1e-4) != pytest.approx(min(each), abs=1e-4)


def test_a_similarity_column_that_means_something_else_is_not_the_target(tmp_path):
    rows = [case(hallucinated=True, similarity=0.9), case(hallucinated=False, similarity=0.8)]
    items = load_cases(str(write_jsonl(tmp_path / "d.jsonl", rows)), None, Layout(judging=True), 0)
    assert list(map(label_score, items)) == [1, 10]
