import math
import random

import numpy as np
import pytest
import torch

from groundling import Detector, InputError
from groundling.baselines.attention import views
from groundling.baselines.catalog import BASELINES
from groundling.baselines.confidence import surprise
from groundling.baselines.consistency import eigen_score, lexical_score, semantic_entropy
from groundling.baselines.probes import ccs_loss, ccs_score
from groundling.baselines.tsv import sinkhorn
from tests.chat_server import completion, in_turn
from tests.helpers import CONTEXT, SMALL, WRONG, cli, filler, json_lines, write_jsonl

ASKED = "What is the capital of France?"


def test_the_oracles():
    assert math.exp(surprise(np.log([0.5, 0.125]))) == pytest.approx(4)
    assert lexical_score(["a b c", "a b d"]) == pytest.approx(1 / 3)
    assert eigen_score(np.eye(2)) == pytest.approx(-1.4998, abs=1e-4)
    assert float(ccs_loss(torch.tensor(0.8), torch.tensor(0.3))) == pytest.approx(0.1)
    assert ccs_score(0.8, 0.3) == pytest.approx(0.25)


def test_a_cluster_needs_entailment_both_ways():
    def entails(premises, hypotheses):
        return np.array([set(b.split()) <= set(a.split()) for a, b in zip(premises, hypotheses, strict=True)])

    assert semantic_entropy(["a b", "b a", "a", "a b"], np.ones(4), entails) == pytest.approx(0.5623, abs=1e-4)


def test_sinkhorn_moves_labels_towards_the_class_ratio():
    chances = torch.linspace(0.45, 0.49, 100)[:, None] * torch.tensor([1, -1]) + torch.tensor([0, 1])
    assert sinkhorn(chances, torch.tensor([0.8, 0.2])).mean(0).tolist() == pytest.approx([0.8, 0.2], abs=0.05)


def test_the_views_of_even_attention():
    even = torch.ones(4, 4).tril() / torch.arange(1, 5)[:, None]
    received, _, paid = views(even[None, 2:]).T
    assert received.tolist() == pytest.approx([(1 / 3 + 1 / 4) / 2, 1 / 4])
    assert paid.tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("name", ["lexical-similarity", "semantic-entropy", "selfcheckgpt", "selfcheckgpt-nli"])
def test_samples_that_disagree_raise_the_risk(chat, name):
    def risk(question, *samples):
        chat.script = in_turn(completion(*(f"It is {each}." for each in samples)))
        return (
            Detector(f"baseline:{name}@openai:scripted", samples=3).judge("It is Paris.", f"{question} ({name})").risk
        )

    assert risk("Which city?", "Paris", "Paris", "Paris") < risk("What city?", "Rome", "Oslo", "New York")


def test_self_eval_reads_logprobs_or_else_counts_votes(chat):
    top = [{"token": token, "logprob": math.log(p)} for token, p in (("True", 0.1), (" false", 0.3), ("The", 0.6))]
    chat.script = in_turn(completion("The", logprobs={"content": [top[2] | {"top_logprobs": top}]}))
    detector = Detector("baseline:self-eval@openai:scripted")
    assert detector.judge("Rome.", ASKED).risk == 0.75
    chat.script = in_turn("False", *["False."] * 2, "True")
    assert detector.judge("Rome.", ASKED).risk == 0.2


@pytest.mark.parametrize(
    "name", [name for name, entry in BASELINES.items() if entry.inside and name != "lettucedetect"]
)
def test_one_that_needs_the_models_insides_says_so(name):
    with pytest.raises(InputError, match="which a server does not give"):
        Detector(f"baseline:{name}@openai:any")


def test_a_real_model_finds_a_wrong_answer_more_perplexing_and_an_obscure_question_less_certain():
    detector = Detector(f"baseline:perplexity@hf:{SMALL}")
    right, wrong = (detector.judge(f"The capital of France is {city}.", ASKED).risk for city in ("Paris", "Lagos"))
    assert right < wrong
    torch.manual_seed(0)
    for name in ("ln-entropy", "eigenscore"):
        detector = Detector(f"baseline:{name}@hf:{SMALL}", samples=5)
        assert detector.judge("Paris.", ASKED).risk < detector.judge("Nine.", "Who was Zorblat Quince's uncle?").risk


def separable(path, first, count):
    """The wrong answers all end in the same made-up word, which even a random network's states show."""
    rng, rows = random.Random(first), []
    for number in range(first, first + count):
        for bad in (False, True):
            answer = f"{rng.choice(['It is', 'That was', 'We think'])} {'zork' if bad else rng.choice(['red', 'blue'])}"
            spans = [[len(answer) - 4, len(answer)]] * bad
            rows.append(
                {
                    "context": f"Door {number} is red or blue.",
                    "question": f"Door {number}?",
                    "answer": answer,
                    "spans": spans,
                }
            )
    return write_jsonl(path, rows)


@pytest.mark.parametrize("name", [name for name, entry in BASELINES.items() if entry.learns])
def test_one_that_learns_is_fitted_kept_and_used(name, tiny_model, tmp_path):
    model, known, fresh = (
        f"baseline:{name}@hf:{tiny_model}",
        separable(tmp_path / "a.jsonl", 0, 30),
        separable(tmp_path / "b.jsonl", 50, 10),
    )
    with pytest.raises(InputError, match="train baseline"):
        Detector(model).load()
    assert cli("train", "baseline", known, "--model", model, "--out", tmp_path / "m").exit_code == 0
    [summary] = json_lines(cli("eval", fresh, "--model", tmp_path / "m", "--json", "--save", tmp_path).stdout)
    assert summary["errors"] == 0
    assert summary["auroc"] > (0.5 if name in ("ccs", "haloscope") else 0.8)  # those two hardly see the labels


def test_fitting_is_one_flag_away_but_not_on_the_cases_that_are_scored(tiny_model, tmp_path):
    model, known = f"baseline:saplma@hf:{tiny_model}", separable(tmp_path / "a.jsonl", 0, 30)
    result = cli("judge", "--model", model, "--fit", known, "--question", "Door 99?", "--answer", "It is zork")
    assert (result.exit_code, result.stdout.split()[0]) == (1, "hallucinated")
    assert "in both --fit and DATA" in cli("eval", known, "--model", model, "--fit", known).stderr


def test_a_lettucedetect_checkpoint_gives_its_own_tokens_risks(tmp_path):
    peer = pytest.importorskip("lettucedetect.detectors.transformer")
    from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

    base = "answerdotai/ModernBERT-base"
    config = AutoConfig.from_pretrained(base, hidden_size=48, intermediate_size=48)
    torch.manual_seed(0)
    AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(base).save_pretrained(tmp_path)
    detector = Detector(f"baseline:lettucedetect@{tmp_path}")
    theirs = peer.TransformerDetector(str(tmp_path)).predict([CONTEXT], WRONG, None, "tokens")
    ours = [risk for _, _, risk in detector.check(WRONG, CONTEXT).word_risks]
    assert ours == pytest.approx([token["prob"] for token in theirs[:-1]], abs=1e-4)
    assert detector.check_case({"answer": WRONG, "context": filler(5000)}).error.code == "too_long"
