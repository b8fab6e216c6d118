import pytest

from groundling.tagger.reader import Reader
from tests.helpers import filler


@pytest.fixture
def passes(monkeypatch):
    """The context and answer tokens of each pass of the network."""
    sizes, read = [], Reader.read

    def counted(self, window, question, answer, **options):
        sizes.append((len(window.ids), len(answer)))
        return read(self, window, question, answer, **options)

    monkeypatch.setattr(Reader, "read", counted)
    return sizes


def test_one_sentence_can_rest_on_two_far_passages(detector):
    context = ["The Harlin mill was built in 1861.", filler(5000), "The Harlin mill became a museum in 1990."]
    assert detector.check("The Harlin mill was built in 1861 and became a museum in 1990.", context).passed
    [span] = detector.check("The Harlin mill was built in 1861 and became a museum in 1975.", context).spans
    assert (span.text, span.evidence.passage, span.evidence.text) == ("1975", 2, context[2])


def test_a_paraphrase_with_no_shared_words_is_found(detector):
    context = "\n\n".join([filler(1500), "The physician told him to stop smoking.", filler(1500, seed=1)])
    assert detector.check("His doctor recommended quitting cigarettes.", context).passed


def test_a_row_deep_in_a_long_record_is_found(detector):
    record = {"orders": [{"id": f"A{1000 + n}", "carrier": "UPS" if n == 170 else "DHL"} for n in range(200)]}
    assert detector.check("Order A1170 goes by UPS.", record).passed
    [span] = detector.check("Order A1170 goes by FedEx.", record).spans
    assert (span.text, span.evidence.text) == ("FedEx", "UPS")


def test_a_doubted_claim_meets_the_whole_context_and_the_work_is_linear(detector, passes):
    work = []
    for words in (2000, 4000):
        context, answer = filler(words), " ".join(f"Reactor {n} makes {n}00 megawatts." for n in range(words // 20))
        passes.clear()
        report = detector.check(answer, context)
        assert report.spans[-1].end > len(answer) - 20
        assert sum(size for size, _ in passes) >= len(detector.load().tokenizer.encode(context))
        work.append(sum(map(sum, passes)))
    assert work[1] < 2.4 * work[0]


def test_text_with_no_stops_or_spaces_stays_within_the_networks_reach(detector, passes):
    assert not detector.check("🍵" * 500, "1🫖" * 900).error
    assert detector.check("The door is red.", "Hello." + " \t" * 5000 + "The door is red.").passed
    assert max(map(sum, passes)) < 3800
