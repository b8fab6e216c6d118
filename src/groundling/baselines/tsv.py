"""TSV: a vector, added to the frozen model's residual stream, that draws true and false answers apart."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from groundling.baselines.base import Arrays, Baseline, Example, Scored, labels, pairs
from groundling.baselines.subject import Pair

_LAYER, _STRENGTH = 9, 5
_SHARPNESS, _DECAY = 0.1, 0.99
_LABELLED, _SUREST, _EPOCHS, _BATCH, _LEARNING_RATE = 32, 128, 20, 32, 0.005


def sinkhorn(chances: Tensor, shares: Tensor, epsilon: float = 0.05, rounds: int = 3) -> Tensor:
    """Soft labels near `chances`, of which each class gets about its share."""
    plan = chances.clamp(min=1e-12).log() / epsilon
    for _ in range(rounds):
        plan = (plan.log_softmax(0) + shares.log()).log_softmax(1)
    return plan.exp()


class Tsv(Baseline):
    def _embed(self, cases: Sequence[Pair], vector: Tensor) -> Tensor:
        """The final state of each case's last token, as a unit vector."""
        local, found = self.subject.local, []
        layers = local.network.base_model.layers

        def steer(_: Any, __: Any, output: Any) -> Any:
            if isinstance(output, tuple):
                return steer(_, __, output[0]), *output[1:]
            return output + _STRENGTH * vector.to(output)

        with local.busy, layers[min(_LAYER, len(layers) - 1)].register_forward_hook(steer):
            for ids, last in self.subject.batches(cases):
                found.append(local.network.base_model(ids, use_cache=False).last_hidden_state[range(len(ids)), last])
        return functional.normalize(torch.cat(found).float().cpu(), dim=1)

    def score(self, question: str, answer: str) -> Scored:
        """The log odds of P(hallucinated)."""
        vector, prototypes = (torch.tensor(self.fitted[name]) for name in ("vector", "prototypes"))
        faithful, hallucinated = self._embed([(question, answer)], vector)[0] @ prototypes.T / _SHARPNESS
        return Scored(float(hallucinated - faithful))

    def learn(self, training: Sequence[Example], tuning: Sequence[Example]) -> Arrays:
        rng = random.Random(0)
        shuffled = rng.sample(training, len(training))
        shuffled.insert(0, shuffled.pop(list(labels(shuffled)).index(not shuffled[0].hallucinated)))  # both classes
        cases, rest = pairs(shuffled[:_LABELLED]), pairs(shuffled[_LABELLED:])
        targets = functional.one_hot(torch.tensor(labels(shuffled[:_LABELLED])).long(), 2).float()
        vector = torch.zeros(self.subject.local.network.config.get_text_config().hidden_size)
        prototypes = functional.normalize(targets.T @ self._embed(cases, vector), dim=1)
        optimizer = torch.optim.AdamW([vector.requires_grad_()], _LEARNING_RATE)

        def train(cases: list[Pair], targets: Tensor) -> None:
            for _ in range(_EPOCHS):
                for batch in torch.split(torch.tensor(rng.sample(range(len(cases)), len(cases))), _BATCH):
                    states = self._embed([cases[index] for index in batch], vector)
                    optimizer.zero_grad()
                    torch.autograd.backward(
                        functional.cross_entropy(states @ prototypes.T / _SHARPNESS, targets[batch])
                    )
                    optimizer.step()
                    centres = functional.normalize(targets[batch].T @ states.detach(), dim=1)
                    prototypes.copy_(functional.normalize(_DECAY * prototypes + (1 - _DECAY) * centres, dim=1))

        train(cases, targets)
        if rest:
            logits = self._embed(rest, vector.detach()) @ prototypes.T / _SHARPNESS
            guesses = sinkhorn(logits.softmax(1), targets.mean(0))
            surest = functional.cross_entropy(logits, guesses, reduction="none").argsort()[:_SUREST]
            train(cases + [rest[index] for index in surest], torch.cat([targets, guesses[surest]]))
        return {"vector": vector.detach().numpy(), "prototypes": prototypes.numpy()}
