"""Any LettuceDetect checkpoint, run by LettuceDetect's own code."""

import threading
from importlib.util import find_spec

import numpy as np

from groundling.baselines.base import Baseline, token_finding
from groundling.engine import NO_CLAIM, Finding
from groundling.errors import MissingExtraError, ModelError, refuse_over
from groundling.hardware import chosen_device
from groundling.text.context import Context
from groundling.text.segments import encodable

_TEMPLATE_TOKENS = 96


class LettuceDetect(Baseline):
    def prepare(self) -> None:
        if not find_spec("lettucedetect"):
            raise MissingExtraError("baseline:lettucedetect needs its own package. Run: pip install lettucedetect")
        from lettucedetect.detectors.transformer import TransformerDetector

        try:
            self._peer = TransformerDetector(self.card.model.bare_name, device=chosen_device(self.device))
        except (OSError, ValueError) as error:
            raise ModelError(f"Cannot load {self.card.model.bare_name}: {error}") from error
        self._busy = threading.Lock()

    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        if not answer.strip():
            return NO_CLAIM
        text, asked, passages = encodable(answer), encodable(question), list(map(encodable, context.passages))
        with self._busy:
            tokenizer = self._peer.tokenizer
            ranges = np.array(tokenizer(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping)
            # It would cut a passage that does not fit, and say nothing.
            needed = max(len(tokenizer.encode(asked + each)) for each in passages) + len(ranges) + _TEMPLATE_TOKENS
            refuse_over(self._peer.max_length, needed, "longest passage, with the question and answer,", "tokens")
            tokens = self._peer.predict(passages, text, asked or None, output_format="tokens")
        risks = np.array([token["prob"] for token in tokens[: len(ranges)]])  # the last is a separator
        return token_finding(answer, ranges, risks, threshold, since)
