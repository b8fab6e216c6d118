"""Text to tokens, laid out as the network was trained to read them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tokenizers

from groundling.tagger.architecture import ANSWER_ROLE, QUESTION_ROLE, Ints

CLS, SEP, NEWLINE = 50281, 50282, 187
QUESTION_TOKENS = 200
_LONGEST_MATCH = 4


@dataclass(frozen=True)
class Tokens:
    ids: Ints
    offsets: Ints
    """(tokens, 2): where each starts and ends in the text, in code points."""

    def __len__(self) -> int:
        return len(self.ids)

    def containing(self, places: list[int]) -> Ints:
        """The first token that ends after each place in the text."""
        return np.searchsorted(self.offsets[:, 1], np.array(places, np.int64), "right")


class Tokenizer:
    def __init__(self, path: Path) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text stays text

    def encode(self, text: str) -> Tokens:
        # Unlike `encode`, the batch call lets other threads run meanwhile.
        [encoding] = self._tokenizer.encode_batch([text], add_special_tokens=False)
        return Tokens(np.array(encoding.ids, np.int64), np.array(encoding.offsets, np.int64).reshape(-1, 2))

    def fold_table(self) -> Ints:
        """Token id -> an id shared by the tokens that differ only in case and outer space."""
        every_id = [[index] for index in range(self._tokenizer.get_vocab_size())]
        texts = self._tokenizer.decode_batch(every_id, skip_special_tokens=False)
        first_seen: dict[str, int] = {}
        return np.array([first_seen.setdefault(text.strip().lower(), index) for index, text in enumerate(texts)])


def match_levels(context: Ints, answer: Ints) -> Ints:
    """For each answer token, the longest n up to 4 such that an n-gram which covers it occurs in the context."""
    levels = np.zeros(len(answer), np.int64)
    context_grams, answer_grams = context, answer
    for n in range(1, min(_LONGEST_MATCH, len(answer), len(context)) + 1):
        if n > 1:  # ids are below 2**16, so four pack into one integer
            context_grams = (context_grams[:-1] << 16) | context[n - 1 :]
            answer_grams = (answer_grams[:-1] << 16) | answer[n - 1 :]
        starts = np.flatnonzero(np.isin(answer_grams, context_grams))
        levels[starts[:, None] + np.arange(n)] = n
    return levels


def context_input(context: Ints) -> Ints:
    return np.concatenate(([CLS], context, [SEP]))


def answer_input(context: Ints, question: Ints, answer: Ints, fold: Ints) -> tuple[Ints, Ints, slice]:
    """The ids and roles of `question [SEP] answer [SEP]`, and where the answer lies in them."""
    question = question[-QUESTION_TOKENS:]
    ids = np.concatenate((question, [SEP], answer, [SEP]))
    place = slice(len(question) + 1, len(ids) - 1)
    roles = np.full_like(ids, QUESTION_ROLE)
    roles[place] = ANSWER_ROLE + match_levels(fold[context], fold[answer])
    return ids, roles, place
