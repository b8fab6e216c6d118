"""The small models with which baselines compare two texts."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification

from groundling.baselines.subject import Array
from groundling.hardware import chosen_device
from groundling.llm.pretrained import Encoder

_NLI = "cross-encoder/nli-deberta-v3-small"
_BERTSCORE, _BERTSCORE_LAYERS = "FacebookAI/roberta-base", 10  # the layer that BERTScore's authors chose for it


class Nli:
    def __init__(self, device: str) -> None:
        self._encoder = Encoder(AutoModelForSequenceClassification, _NLI, chosen_device(device))
        self.classes: dict[str, int] = self._encoder.network.config.label2id

    def chances(self, premises: Sequence[str], hypotheses: Sequence[str]) -> Array:
        """(pairs, classes)"""
        outputs = self._encoder.read(premises, hypotheses)
        return torch.cat([each.logits for each, _ in outputs]).float().softmax(1).cpu().numpy()


class BertScore:
    def __init__(self, device: str) -> None:
        self._encoder = Encoder(AutoModel, _BERTSCORE, chosen_device(device), add_pooling_layer=False)
        stack: Any = self._encoder.network.encoder
        stack.layer = stack.layer[:_BERTSCORE_LAYERS]

    def embed(self, texts: Sequence[str]) -> list[Tensor]:
        """A unit vector for each token."""
        return [
            torch.nn.functional.normalize(states[mask.bool()][1:-1].float(), dim=1)
            for output, masks in self._encoder.read(texts)
            for states, mask in zip(output.last_hidden_state, masks, strict=True)
        ]

    @staticmethod
    def f1(one: Tensor, other: Tensor) -> float:
        similarity = one @ other.T
        precision, recall = similarity.amax(1).mean(), similarity.amax(0).mean()
        return float(2 * precision * recall / (precision + recall))


nli, bert_score = cache(Nli), cache(BertScore)
