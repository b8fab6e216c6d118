import asyncio
import random
import runpy

import pytest

import groundling
from groundling.tagger.reader import Reader
from tests.helpers import CONTEXT, ROOT

ANSWER = "The bridge is 210 metres long. It opened in 1932.\nIt is a bridge."


def chunked(text, seed):
    cuts = sorted(random.Random(seed).choices(range(len(text)), k=seed * 9))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@pytest.mark.parametrize("seed", range(4))
def test_a_report_for_each_sentence_then_the_one_that_check_gives(detector, seed):
    first, second, final = detector.stream([None, *chunked(ANSWER, seed)], CONTEXT)
    assert (first.provisional, first.verdict, first.answer) == (True, "supported", "The bridge is 210 metres long.")
    assert [second.answer[span.start : span.end] for span in second.spans] == ["1932"]
    assert final == detector.check(ANSWER, CONTEXT)
    assert not final.provisional


def test_async_chunks_give_the_same_reports(detector):
    async def chunks():
        for chunk in chunked(ANSWER, 2):
            yield chunk

    async def collect():
        return [report async for report in detector.stream(chunks(), CONTEXT)]

    assert asyncio.run(collect()) == list(detector.stream(chunked(ANSWER, 2), CONTEXT))


def test_a_sentence_costs_no_more_as_the_answer_grows(detector, monkeypatch):
    sizes, read, cache = [], Reader.read, detector.load().reader.cache
    monkeypatch.setattr(Reader, "read", lambda *given: (sizes.append(len(given[-1])), read(*given))[1])
    cache.clear()
    reports = detector.stream(["The bridge opened in 1974, and it is 210 metres long. "] * 30, CONTEXT)
    assert all(next(reports).provisional for _ in range(29))
    assert max(sizes) == max(sizes[:10])
    assert len(cache) == 1


def test_a_bad_context_fails_before_any_chunk_is_taken(detector):
    chunks = iter(["One. "])
    with pytest.raises(groundling.LanguageError):
        next(detector.stream(chunks, "Le pont a été ouvert en 1974 et il est très long."))
    assert list(chunks) == ["One. "]


def test_another_language_never_gives_a_clean_report(detector):
    with pytest.raises(groundling.LanguageError):
        next(detector.stream(["Die Brücke wurde im Jahr 1932 eröffnet. "] * 3, CONTEXT))


def test_the_example_stops_at_the_first_bad_sentence(capsys):
    runpy.run_path(str(ROOT / "examples/stop_early.py"))
    assert capsys.readouterr().out == "The bridge is 210 metres long.\n[stopped: '1932' is contradicted]\n"
