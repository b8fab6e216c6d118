"""Find the part of the context that bears on a span."""

import numpy as np

from groundling.records import Evidence
from groundling.tagger.document import Document
from groundling.tagger.reader import Reading
from groundling.text.context import Context
from groundling.text.search import terms

_NEARBY_TOKENS = 5
_CANDIDATES = 6
_SIBLINGS = 12
_SHARED_TERM_BOOST = 1.5


def find_evidence(reading: Reading, document: Document, span: slice, claim: slice, about: set[str]) -> Evidence:
    """The part that the network attended to from the `span` of tokens, which lies in the sentence `claim`.

    A word that was lifted from the wrong sentence or row attends to that one. So the words beside it vote too, and a
    part gains from sharing `about`, the terms of the rest of the sentence.
    """
    context = document.context
    nearby = slice(max(claim.start, span.start - _NEARBY_TOKENS), min(claim.stop, span.stop + _NEARBY_TOKENS))
    votes = np.zeros(len(context.parts))
    for looking in (reading[span], reading[nearby]):
        np.add.at(votes, document.parts_at(looking.looks_at), looking.attention / len(looking.attention))
    candidates = np.argsort(-votes, kind="stable")[:_CANDIDATES]
    best = max(candidates, key=lambda i: votes[i] * _SHARED_TERM_BOOST ** min(4, len(about & _subject(context, i))))
    return context.evidence(context.parts[best])


def _subject(context: Context, index: int) -> set[str]:
    """The terms that say what a part is about. For a field, they include the short values of its object."""
    part = context.parts[index]
    texts = [context.text[slice(*part.value)]]
    if part.path:
        parent = part.path.rpartition("/")[0]
        texts.append(part.path)
        for other in context.parts[max(0, index - _SIBLINGS) : index + _SIBLINGS]:
            start, end = other.value
            if other.path and other.path != part.path and other.path.rpartition("/")[0] == parent and end - start < 40:
                texts.append(context.text[start:end])
    return terms("\n".join(texts))
