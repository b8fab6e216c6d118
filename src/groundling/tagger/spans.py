"""Give each run of doubtful words its kind and evidence."""

import numpy as np

from groundling.records import Span
from groundling.tagger.document import Document
from groundling.tagger.evidence import find_evidence
from groundling.tagger.reader import Reading
from groundling.text.search import terms
from groundling.text.segments import sentences
from groundling.text.words import Words, overlapping

_SPREAD = 0.85


def find_spans(words: Words, reading: Reading, document: Document, threshold: float) -> tuple[Span, ...]:
    answer, spans = words.answer, []
    claims = np.array(list(sentences(answer)))
    for start, end, risk in words.flagged(threshold, _SPREAD):
        first, stop = overlapping(claims, np.array([[start, end]]))[0]
        opens, closes = claims[first, 0], claims[stop - 1, 1]
        tokens = words.tokens(start, end)
        about = terms(f"{answer[opens:start]} {answer[end:closes]}")
        evidence = find_evidence(reading, document, tokens, words.tokens(opens, closes), about)
        if reading.logits[tokens, 1].mean() >= 0:
            spans.append(Span(start, end, answer[start:end], risk, "contradicted", evidence))
        else:
            related = terms(answer[opens:closes]) & terms(f"{evidence.path or ''} {evidence.text}")
            spans.append(Span(start, end, answer[start:end], risk, "baseless", evidence if related else None))
    return tuple(spans)
