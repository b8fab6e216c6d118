"""Multi-View Attention: a small Transformer that tags tokens by how a language model attends to them."""

import copy
import random
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from groundling.baselines.base import Arrays, Baseline, Example, token_finding
from groundling.baselines.subject import Array
from groundling.engine import NO_CLAIM, Finding
from groundling.errors import InputError
from groundling.llm.prompts import conversation
from groundling.text.context import Context

_WIDTH, _HEADS, _LAYERS = 128, 4, 2
_EPOCHS, _LEARNING_RATE = 20, 5e-4


def views(attention: Tensor) -> Tensor:
    """From one layer's (heads, answer tokens, all tokens) to (answer tokens, 3 * heads).

    They are the mean attention that a token gets, the entropy of that, and the entropy of the attention that it pays.
    """
    count, total = attention.shape[1:]
    incoming = attention[..., -count:]
    readers = torch.arange(count, 0, -1, device=attention.device)
    seen = total + 1 - readers
    received = incoming.sum(1)
    spread_in = torch.special.entr(incoming / received[:, None].clamp(min=1e-12)).sum(1) / readers.clamp(min=2).log()
    spread_out = torch.special.entr(attention).sum(2) / seen.clamp(min=2).log()
    return torch.cat([received / readers, spread_in, spread_out]).T


class _Tagger(nn.Module):
    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(mean), nn.Buffer(scale)
        self.inlet, self.outlet = nn.Conv1d(len(mean), _WIDTH, 3, padding=1), nn.Linear(_WIDTH, 1)  # it gives order
        layer = nn.TransformerEncoderLayer(_WIDTH, _HEADS, 2 * _WIDTH, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, _LAYERS, enable_nested_tensor=False)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.outlet(self.encoder(self.inlet(((features - self.mean) / self.scale).T).T))
        return logits[:, 0]


class MultiViewAttention(Baseline):
    def _features(self, answer: str, context: str, question: str) -> tuple[Array, Tensor]:
        messages = conversation("Answer from the context.", context=context, question=question)
        trace = self.subject.trace(messages, answer, attention=True)
        return trace.ranges, torch.cat([views(layer.float()) for layer in trace.attention], 1).cpu().clone()

    @cached_property
    def _tagger(self) -> _Tagger:
        state = {name: torch.tensor(value) for name, value in self.fitted.items()}
        tagger = _Tagger(state["mean"], state["scale"])
        tagger.load_state_dict(state)
        return tagger.eval().requires_grad_(False)

    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        if not answer.strip():
            return NO_CLAIM
        ranges, features = self._features(answer, context.text, question)
        return token_finding(answer, ranges, self._tagger(features).sigmoid().numpy(), threshold, since)

    def _labelled(self, example: Example) -> tuple[Tensor, Tensor]:
        if example.mistakes is None:
            raise InputError("multi-view-attention learns from spans, and a hallucinated case has none.")
        ranges, features = self._features(example.answer, example.context, example.question)
        wrong = [any(start < b and a < end for start, end in example.mistakes) for a, b in ranges.tolist()]
        return features, torch.tensor(wrong).float()

    def learn(self, training: Sequence[Example], tuning: Sequence[Example]) -> Arrays:
        cases, held = (list(map(self._labelled, each)) for each in (training, tuning))
        features, wrong = map(torch.cat, zip(*cases, strict=True))
        weight = ((1 - wrong.mean()) / wrong.mean()).sqrt()  # wrong tokens are rare
        torch.manual_seed(0)
        tagger, rng, epochs = _Tagger(features.mean(0), features.std(0) + 1e-6), random.Random(0), []
        optimizer = torch.optim.AdamW(tagger.parameters(), _LEARNING_RATE)

        def loss(features: Tensor, wrong: Tensor) -> Tensor:
            return binary_cross_entropy_with_logits(tagger(features), wrong, pos_weight=weight)

        for _ in range(_EPOCHS):
            tagger.train()
            for case in rng.sample(cases, len(cases)):
                optimizer.zero_grad()
                torch.autograd.backward(loss(*case))
                optimizer.step()
            tagger.eval()
            epochs.append((sum(loss(*case).item() for case in held), copy.deepcopy(tagger.state_dict())))
        return {name: value.numpy() for name, value in min(epochs, key=lambda each: each[0])[1].items()}
