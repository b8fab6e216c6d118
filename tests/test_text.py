import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundling.text.context import Context
from groundling.text.fields import fields
from groundling.text.segments import LONGEST_SENTENCE, WORD, sentences

TEXT = st.text() | st.text('ab AB.!?"\\\n/~,')
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def resolve(record, pointer):
    for step in pointer.split("/")[1:]:
        record = record[int(step) if isinstance(record, list) else step.replace("~1", "/").replace("~0", "~")]
    return record


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Lee paid $4.50 in the U.S. Army shop.", "Was it fair?", '"Yes!"', "She left."],
        ["It costs 5.", "10 were sold, e.g. To Mr. J. Smith."],
        ["1. Open the lid.", "Pour."],
    ],
)
def test_sentences(expected):
    text = " ".join(expected)
    assert [text[start:end] for start, end in sentences(text)] == expected


def test_words():
    words = ["-$1,200.50", "don't", "well-known", "9:30", "5%", "cafe\u0301", "👩🏽‍🍳", ","]
    assert WORD.findall(" ".join(words)) == words


@given(TEXT, st.integers(1, 300))
def test_sentences_lose_only_space(text, times):
    found = [(text * times)[start:end] for start, end in sentences(text * times)]
    assert all(0 < len(sentence) <= LONGEST_SENTENCE for sentence in found)
    assert "".join("".join(found).split()) == "".join((text * times).split())


@given(JSON, st.sampled_from([None, 2]), st.booleans())
def test_each_field_is_where_its_pointer_says(value, indent, ensure_ascii):
    text = json.dumps(record := {"root": value}, indent=indent, ensure_ascii=ensure_ascii)
    found = list(fields(text))
    assert found
    assert all(json.loads(text[slice(*field.value)]) == resolve(record, field.path) for field in found)


@given(JSON)
def test_evidence_in_a_record_is_a_slice_of_its_field(value):
    context = Context(record := {"root": value})
    for found in map(context.evidence, context.parts):
        field = resolve(record, found.path)
        shown = field if isinstance(field, str) else json.dumps(field)
        assert shown[found.start : found.end] == found.text
