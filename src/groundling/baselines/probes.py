"""Baselines that fit a small classifier to the last token's hidden state."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from groundling.baselines.base import Arrays, Baseline, Example, Scored, labels, pairs
from groundling.baselines.subject import Array, Pair

_LAYERS_TRIED = 8
_RESTARTS, _CCS_STEPS = 10, 300
_DIRECTIONS = 10
_SHARES = (0.2, 0.35, 0.5, 0.65, 0.8)  # of the unlabelled cases that HaloScope calls hallucinated


def _layers(states: Array) -> list[int]:
    """Evenly spaced, up to the last."""
    return sorted(set(np.linspace(0, states.shape[1] - 1, _LAYERS_TRIED + 1).round().astype(int)[1:].tolist()))


def _standard(states: Array, layer: int) -> Arrays:
    return {"layer": np.array(layer), "mean": states[:, layer].mean(0), "scale": states[:, layer].std(0) + 1e-6}


def _standardised(fitted: Mapping[str, Array], states: Array) -> Array:
    values: Array = (states[:, int(fitted["layer"])] - fitted["mean"]) / fitted["scale"]
    return values


def _mlp(states: Array, layer: int, gold: Array, **settings: Any) -> Arrays:
    fitted = _standard(states, layer)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are the papers' own
        mlp = MLPClassifier(random_state=0, **settings).fit(_standardised(fitted, states), gold)
    for index, (weight, bias) in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True)):
        fitted |= {f"weight{index}": weight, f"bias{index}": bias}
    return fitted


class _Probe(Baseline):
    def features(self, cases: Sequence[Pair]) -> Array:
        """(cases, layers, …)"""
        return self.subject.states(cases)

    def candidates(self, states: Array, gold: Array, tuning_states: Array, tuning_gold: Array) -> Iterator[Arrays]:
        raise NotImplementedError

    def apply(self, fitted: Mapping[str, Array], states: Array) -> Array:
        """An MLP's logit."""
        values = _standardised(fitted, states)
        for index in range(sum(name.startswith("weight") for name in fitted)):
            values = (values.clip(min=0) if index else values) @ fitted[f"weight{index}"] + fitted[f"bias{index}"]
        return values[:, 0]

    def learn(self, training: Sequence[Example], tuning: Sequence[Example]) -> Arrays:
        states, gold = self.features(pairs(tuning)), labels(tuning)
        candidates = self.candidates(self.features(pairs(training)), labels(training), states, gold)
        return max(candidates, key=lambda fitted: roc_auc_score(gold, self.apply(fitted, states)))

    def score(self, question: str, answer: str) -> Scored:
        return Scored(float(self.apply(self.fitted, self.features([(question, answer)]))[0]))


class Saplma(_Probe):
    def candidates(self, states: Array, gold: Array, tuning_states: Array, tuning_gold: Array) -> Iterator[Arrays]:
        for layer in _layers(states):
            yield _mlp(
                states, layer, gold, hidden_layer_sizes=(256, 128, 64), max_iter=5, batch_size=min(32, len(gold))
            )


class HaloScope(_Probe):
    """Only the tuning cases' labels are used."""

    def candidates(self, states: Array, gold: Array, tuning_states: Array, tuning_gold: Array) -> Iterator[Arrays]:
        found = []
        for layer in _layers(states):
            centre = states[:, layer].mean(0)
            _, strengths, directions = np.linalg.svd(states[:, layer] - centre, full_matrices=False)
            own, tuned = (
                (strengths[:_DIRECTIONS] * ((each[:, layer] - centre) @ directions[:_DIRECTIONS].T) ** 2).cumsum(1)
                for each in (states, tuning_states)
            )
            for k, sign in product(range(own.shape[1]), (1, -1)):
                found.append((roc_auc_score(tuning_gold, sign * tuned[:, k]), layer, sign * own[:, k]))
        _, layer, membership = max(found, key=lambda each: each[0])
        ranks = membership.argsort().argsort() / len(membership)
        settings = {"hidden_layer_sizes": (1024,), "solver": "sgd", "learning_rate_init": 0.05, "max_iter": 50}
        for share in _SHARES:
            yield _mlp(states, layer, ranks >= 1 - share, **settings)


def ccs_loss(true: Tensor, false: Tensor) -> Tensor:
    """The probe's chances for a statement and for its denial should sum to 1, and be far from a half."""
    return (true + false - 1) ** 2 + torch.minimum(true, false) ** 2


def ccs_score(true: Array, false: Array) -> Array:
    return np.asarray(1 - (true + 1 - false) / 2)


class Ccs(_Probe):
    """Labels only fix the sign and the layer."""

    def features(self, cases: Sequence[Pair]) -> Array:
        """(cases, layers, 2, width)"""
        verdicts = [
            (question, f"{answer}\nThis answer is {word}") for question, answer in cases for word in ("true", "false")
        ]
        states = self.subject.states(verdicts)
        return np.stack((states[::2], states[1::2]), 2)

    def apply(self, fitted: Mapping[str, Array], states: Array) -> Array:
        values = _standardised(fitted, states)
        true, false = expit(values @ fitted["weight"] + fitted["bias"]).T
        return ccs_score(true, false)

    def candidates(self, states: Array, gold: Array, tuning_states: Array, tuning_gold: Array) -> Iterator[Arrays]:
        for layer in _layers(states):
            fitted = _standard(states, layer)
            values = torch.from_numpy(_standardised(fitted, states))
            width = values.shape[-1]
            weights = torch.randn(width, _RESTARTS, generator=torch.Generator().manual_seed(0)) / width**0.5
            biases = torch.zeros(_RESTARTS)
            optimizer = torch.optim.AdamW([weights.requires_grad_(), biases.requires_grad_()], 0.01)
            for _ in range(_CCS_STEPS):
                losses = ccs_loss(*(values @ weights + biases).sigmoid().unbind(1)).mean(0)
                optimizer.zero_grad()
                torch.autograd.backward(losses.sum())
                optimizer.step()
            weight, bias = (each.detach()[..., losses.argmin()].numpy() for each in (weights, biases))
            yield from (fitted | {"weight": sign * weight, "bias": sign * bias} for sign in (1, -1))
