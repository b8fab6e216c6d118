import random
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from groundling import Detector
from groundling.evaluation.labelled import Mistake
from groundling.tagger.catalog import find_model
from groundling.training import batches, fit
from groundling.training.corpus import Corpus
from groundling.training.examples import Answer, Group, choose
from groundling.training.generated import generate
from tests.helpers import CONTEXT, ROOT, SHARED, WRONG, case, cli, needs_shared, write_jsonl


def test_choice_points_become_spans():
    answer = Answer("It is [[red|!blue]].[[|+ It hums. ]]")
    assert choose(answer, random.Random(0), odds=(1,)).text == "It is red."
    wrong = choose(answer, random.Random(0), odds=(0, 0, 1))
    assert [(wrong.text[m.start : m.end], m.contradicted) for m in wrong.mistakes] == [
        ("blue", True),
        ("It hums.", False),
    ]


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_generated_answers_settle_into_plain_text(seed, dev):
    for answer in (answer for group in generate(5, seed, dev=dev) for answer in group.answers):
        settled = choose(answer, random.Random(seed))
        assert not set("[]{}<>") & set(settled.text)
        assert all(settled.text[m.start : m.end] not in ("", m.correction) for m in settled.mistakes)


def test_labels_land_on_the_tokens_that_serving_would_read(detector):
    tagger, text = detector.load(), "It is long [1]. It opened in 1932."
    answers = [Answer(text, "", True, (Mistake(29, 33, True),)), Answer(text, "", True)]
    batch = batches.make_batch([batches.Sample(Group(CONTEXT, answers))], tagger, [], random.Random(0))
    [[(ids, _), _]] = batch.answers
    assert ids[batch.token_targets[0][:, 0] == 1].tolist() == tagger.tokenizer.encode(" 1932").ids.tolist()
    assert (batch.token_targets[1] == batches.UNKNOWN).all()
    assert [hallucinated for hallucinated, *_ in batch.answer_targets] == [1, 1]


@needs_shared
def test_every_set_in_the_recipes_loads_apart_from_its_dev_part():
    corpus, recipes = (
        Corpus(SHARED / "data"),
        [tomllib.loads(p.read_text()) for p in ROOT.glob("recipes/tagger-*.toml")],
    )
    for name in {name for recipe in recipes for mix in recipe["mixes"].values() for name in mix}:
        assert corpus.sample(name, 0.1, random.Random(0)) or name == "ragtruth_Data2txt"  # only in the whole set
    train, dev = ({group.context for group in corpus.groups("ragtruth_QA", split)} for split in ("train", "dev"))
    assert not train & dev


def test_fine_tuning_learns_a_house_rule_and_a_resumed_run_is_the_same_run(tmp_path, monkeypatch):
    def row(n):
        return {"context": f"Locker {n} is free.", "answer": f"Locker {n} is free. Parking costs $9.", "spans": []}

    data = write_jsonl(tmp_path / "a.jsonl", map(row, range(10)))
    flags = ["train", "tagger", data, "--epochs", 6, "--learning-rate", 3e-4]
    monkeypatch.setattr(fit, "_CHECKPOINT_STEPS", 2)
    monkeypatch.setattr(fit.Settings.__init__, "__defaults__", (1e-4, 150, 0.0, 0, 0.0))  # several small steps
    whole = cli(*flags, "--out", tmp_path / "whole")
    assert "after - before" in whole.stdout, whole.stderr
    assert not Detector().check_case(row(77)).passed
    assert Detector(tmp_path / "whole").check_case(row(77)).passed
    assert not Detector(tmp_path / "whole").check(WRONG, CONTEXT).passed

    steps, loss = [], batches.Batch.loss

    def interrupted(*given):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return loss(*given)

    monkeypatch.setattr(batches.Batch, "loss", interrupted)
    flags += ["--out", tmp_path / "cut"]
    assert cli(*flags).exit_code == 130
    assert "--resume" in cli(*flags).stderr
    assert "other data or settings" in cli(*flags, "--resume", "--seed", 1).stderr
    assert cli(*flags, "--resume").exit_code == 0
    one, two = (load_file(tmp_path / name / "adapter.safetensors") for name in ("whole", "cut"))
    assert all(np.array_equal(one[name], two[name]) for name in one)


def test_a_teacher_labels_a_log_that_has_no_labels(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [case(context=f"The bridge opened in {1970 + n}.") for n in range(5)])
    flags = ["train", "tagger", data, "--out", tmp_path / "out", "--epochs", 1]
    assert "no label" in cli(*flags).stderr
    assert cli(*flags, "--teacher", "accurate").exit_code == 0
    assert find_model(tmp_path / "out").notes["training"]["cases"] == 4


@pytest.mark.parametrize(("mix", "status"), [("generated = 0.001", 0), ("vitaminc = 1", 2), ("written_nothing = 1", 2)])
def test_a_recipe_trains_a_new_adapter_or_fails_before_it_starts(tmp_path, mix, status):
    (recipe := tmp_path / "a.toml").write_text(f'like = "fast"\n[phases.one]\nepochs = ["m"]\n[mixes.m]\n{mix}')
    assert cli("train", "tagger", "--recipe", recipe, "--out", tmp_path / "out").exit_code == status
    assert (tmp_path / "out").exists() == (status == 0)
    if status == 0:
        assert 0 < Detector(tmp_path / "out").check(WRONG, CONTEXT).risk < 0.5  # barely trained: near its prior
