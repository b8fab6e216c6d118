"""One pass of the network: a window of the answer against a window of the context, which is encoded once."""

import threading
from dataclasses import dataclass, fields

import numpy as np
from cachetools import LRUCache, cached

from groundling.tagger.architecture import Floats, Ints, Memory, Runtime
from groundling.tagger.tokens import answer_input, context_input

CACHE_BYTES = 384 << 20
_LOOKS = 4


@dataclass(frozen=True)
class Reading:
    """What the network made of some answer tokens; one row for each."""

    logits: Floats
    """See `Runtime.read`."""
    looks_at: Ints
    """The few context tokens that the evidence heads attend to most, as indices into the whole context."""
    attention: Floats
    """How much, for each of those."""

    @property
    def risks(self) -> Floats:
        return sigmoid(self.logits[:, 0])

    def __getitem__(self, rows: slice) -> "Reading":
        return Reading(self.logits[rows], self.looks_at[rows], self.attention[rows])

    def __setitem__(self, rows: slice, other: "Reading") -> None:
        self.logits[rows], self.looks_at[rows], self.attention[rows] = other.logits, other.looks_at, other.attention

    @classmethod
    def join(cls, readings: "list[Reading]") -> "Reading":
        return cls(*(np.concatenate([getattr(each, field.name) for each in readings]) for field in fields(cls)))


def sigmoid(logits: Floats) -> Floats:
    return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)


@dataclass(frozen=True)
class Window:
    """Context tokens to be read together."""

    ids: Ints
    sources: Ints
    """Where each lies in the whole context."""


class Reader:
    def __init__(self, runtime: Runtime, fold: Ints, cache_bytes: int = CACHE_BYTES) -> None:
        self._runtime = runtime
        self.fold = fold
        self.cache: LRUCache[bytes, Memory] = LRUCache(cache_bytes, getsizeof=lambda memory: memory.nbytes)
        # With a condition, threads that want the same context wait for one encoding.
        self._encode = cached(self.cache, key=np.ndarray.tobytes, condition=threading.Condition())(runtime.encode)

    def read(self, window: Window, question: Ints, answer: Ints, *, keep: bool = True) -> Reading:
        """Without `keep`, the window stays out of the cache: a long context would only flush it."""
        memory = (self._encode if keep else self._runtime.encode)(context_input(window.ids))
        ids, roles, place = answer_input(window.ids, question, answer, self.fold)
        logits, attention = self._runtime.read(memory, ids, roles)
        attention = attention[place, 1:-1]
        best = np.argpartition(attention, -min(_LOOKS, len(window.ids)))[:, -_LOOKS:]
        short = ((0, 0), (0, _LOOKS - best.shape[1]))
        weights = np.take_along_axis(attention, best, axis=1)
        return Reading(logits[place], np.pad(window.sources[best], short), np.pad(weights, short))
