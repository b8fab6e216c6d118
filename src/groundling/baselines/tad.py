"""TAD: a token's confidence, regressed on the confidence of those before it and the attention that it pays them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from groundling.baselines.base import Arrays, Baseline, Example, Scored, labels, pairs
from groundling.baselines.subject import Array
from groundling.llm.prompts import short_answer_prompt

_BACK = 10  # tokens
_FOLDS = 5
_PENALTIES = (1, 10, 100)


def _earlier(values: Array) -> Array:
    """(tokens, _BACK): the values of the tokens before each, the nearest last."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, (_BACK, 0)), _BACK)[:-1]


def _confidences(fitted: Mapping[str, Array], features: Array) -> Array:
    """From left to right. The first token has only its own probability."""
    own = features @ fitted["weight"][_BACK:] + fitted["bias"]
    found = [*[0.0] * _BACK, features[0, 0]]
    for value in own[1:]:
        found.append(np.clip(value + fitted["weight"][:_BACK] @ found[-_BACK:], 0, 1))
    return np.array(found[_BACK:])


def _ridge(cases: Sequence[tuple[Array, Array, float]], penalty: float) -> Arrays:
    """Each case is its features, its tokens' confidences and its quality."""
    rows = np.concatenate([np.hstack((_earlier(known), features), dtype=np.float32) for features, known, _ in cases])
    ridge = Ridge(penalty).fit(rows, np.concatenate([np.full(len(known), quality) for _, known, quality in cases]))
    return {"weight": ridge.coef_, "bias": np.array(ridge.intercept_)}


class Tad(Baseline):
    def _features(self, question: str, answer: str) -> Array:
        trace = self.subject.trace(short_answer_prompt(question), answer, attention=True)
        chances, count = np.exp(trace.logprobs), len(trace.logprobs)
        among = torch.cat([layer[..., -count:] for layer in trace.attention]).float().cpu().numpy()
        paid = [np.pad(among.diagonal(-back, 1, 2).T, ((min(back, count), 0), (0, 0))) for back in range(1, _BACK + 1)]
        return np.hstack((chances[:, None], _earlier(chances), *paid))

    def score(self, question: str, answer: str) -> Scored:
        return Scored(-float(_confidences(self.fitted, self._features(question, answer)).mean()))

    def learn(self, training: Sequence[Example], tuning: Sequence[Example]) -> Arrays:
        features, held = ([self._features(*pair) for pair in pairs(each)] for each in (training, tuning))
        told = [
            (each, np.full(len(each), 1 - bad), 1 - bad)
            for each, bad in zip(features, labels(training) * 1.0, strict=True)
        ]

        def in_two_stages(penalty: float) -> Arrays:
            """At first the earlier tokens' confidence is the target itself, and then what other folds predict."""
            folds = [_ridge([c for i, c in enumerate(told) if i % _FOLDS != fold], penalty) for fold in range(_FOLDS)]
            again = [
                (each, _confidences(folds[i % _FOLDS], each), quality) for i, (each, _, quality) in enumerate(told)
            ]
            return _ridge(again, penalty)

        return max(
            map(in_two_stages, _PENALTIES),
            key=lambda fitted: roc_auc_score(labels(tuning), [-_confidences(fitted, each).mean() for each in held]),
        )
