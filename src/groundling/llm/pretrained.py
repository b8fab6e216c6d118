"""Load a transformers model from the hub or a folder."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from groundling.errors import ModelError
from groundling.hardware import has_bfloat16
from groundling.text.segments import encodable

_ENCODER_BATCH = 32


def load_tokenizer(name: str) -> Any:
    return _load(AutoTokenizer, name)


def load_network(kind: Any, name: str, device: str, **options: Any) -> Any:
    """`kind` is one of transformers' Auto classes. Unless `options` say otherwise, the fastest type is used."""
    options.setdefault("dtype", torch.bfloat16 if has_bfloat16(device) else torch.float32)
    return _load(kind, name, **options).to(device).eval()


def _load(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(str(Path(name).expanduser()), trust_remote_code=False, **options)
    except Exception as error:  # the hub client lets its transport's own error classes through
        raise ModelError(f"Cannot load {name}: {str(error).strip().partition(chr(10))[0]}") from error


class Encoder:
    """A small model that scores or embeds texts, or pairs of them. It reads the first 512 tokens of each."""

    def __init__(self, kind: Any, name: str, device: str, **options: Any) -> None:
        self._tokenizer, self.network = load_tokenizer(name), load_network(kind, name, device, **options)
        self._busy = threading.Lock()

    @torch.inference_mode()
    def read(self, *columns: Sequence[str]) -> list[tuple[Any, torch.Tensor]]:
        """The output and the attention mask of each batch."""
        outputs = []
        with self._busy:
            for first in range(0, len(columns[0]), _ENCODER_BATCH):
                texts = (list(map(encodable, column[first : first + _ENCODER_BATCH])) for column in columns)
                inputs = self._tokenizer(*texts, padding=True, truncation=True, max_length=512, return_tensors="pt")
                outputs.append((self.network(**inputs.to(self.network.device)), inputs["attention_mask"]))
        return outputs
