import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

from tests.helpers import CONTEXT, QUESTION, RIGHT, WRONG, case, run, serving

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def url(detector):
    with serving("--max-body-mb", "1") as (address, _):
        yield address


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        yield client


def test_check_gives_the_librarys_report(client, detector):
    assert client.post("/v1/check", json=case(id=7)).json() == {"id": 7, **detector.check_case(case()).to_dict()}


def test_a_batch_goes_on_after_a_bad_case(client):
    results = client.post("/v1/check/batch", json=[case(id="a"), {"answer": 5}, 5, case(RIGHT)]).json()
    assert [result["verdict"] for result in results] == ["hallucinated", "error", "error", "supported"]
    assert results[0]["id"] == "a"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (json.dumps(case(context=[""])), "empty_context"),
        (json.dumps(case("Die Brücke wurde im Jahr 1932 eröffnet.")), "unsupported_language"),
        (json.dumps({"answer": ["secret \ud83d"]}), "invalid_input"),
        ("{secret", "invalid_input"),
        (b"\xff\xfe\xfd", "invalid_input"),
        ("[" * 100_000, "invalid_input"),
    ],
    ids=range(6),
)
def test_bad_input_is_422(client, body, code):
    response = client.post("/v1/check", content=body, headers=JSON)
    assert (response.status_code, response.json()["error"]["code"]) == (422, code)
    assert "secret" not in response.text


def test_an_oversized_body_is_413_with_or_without_a_stated_length(client):
    body = json.dumps(case(context="a" * 1_100_000)).encode()
    assert [client.post("/v1/check", content=each, headers=JSON).status_code for each in (body, iter([body]))] == [
        413
    ] * 2


def test_32_clients_each_get_their_own_answer(client):
    def ask(year):
        result = client.post("/v1/check", json=case(f"It opened in {year}.", id=year)).json()
        return result["id"], result["spans"][0]["text"]

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(1800, 1896))) == [(year, str(year)) for year in range(1800, 1896)]


def test_openapi_and_metrics(client):
    client.post("/v1/check", json=case())
    assert {"/v1/check", "/v1/check/batch", "/health"} <= client.get("/openapi.json").json()["paths"].keys()
    assert 'groundling_checks_total{verdict="hallucinated"}' in client.get("/metrics").text


def test_lettucedetects_own_client(url):
    client = pytest.importorskip("lettucedetect_api.client").LettuceClient(url)
    [span] = client.detect_spans([CONTEXT], QUESTION, WRONG).predictions
    assert (span.start, span.end, span.text) == (13, 17, "1932")
    tokens = client.detect_token([CONTEXT], QUESTION, WRONG).predictions
    assert "".join(each.token for each in tokens) == WRONG
    assert max(tokens, key=lambda each: each.hallucination_score).token == " 1932"


def test_the_key_a_full_queue_and_a_quiet_log(detector):
    key = {"authorization": "Bearer sesame"}
    with serving("--max-queue", "1", env={"GROUNDLING_API_KEY": "sesame"}) as (url, process):

        def post(headers):
            return httpx.post(f"{url}/v1/check?q=1932", json=case(), headers=headers, timeout=60)

        keys = [{}, {"authorization": "Bearer sesam"}, {"authorization": b"Bearer \xe9"}, key, {"x-api-key": "sesame"}]
        assert [post(headers).status_code for headers in keys] == [401, 401, 401, 200, 200]
        assert httpx.get(f"{url}/metrics").status_code == 401
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as slow:
            slow.sendall(
                b"POST /v1/check HTTP/1.1\r\nHost: x\r\nX-API-Key: sesame\r\n"
                b"Content-Length: 9\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b"100" in slow.recv(99)
            assert ((full := post(key)).status_code, full.headers["retry-after"]) == (503, "1")
            assert httpx.get(f"{url}/health").json()["status"] == "ok"
        assert any(post(key).status_code == 200 for _ in range(20))
        process.terminate()
        assert process.stdout.read() == ""


def test_another_address_needs_a_key_or_an_opt_out():
    result = run("serve", "--host", "0.0.0.0", env={"GROUNDLING_API_KEY": ""}, timeout=60)
    assert (result.returncode, "GROUNDLING_API_KEY" in result.stderr) == (2, True)


def test_the_page_marks_an_answer_and_keeps_scripts_as_text(url, page):
    answer = f"🍵 {WRONG} <script>alert(1)</script><img src=x onerror=alert(2)>"
    page.goto(url)
    page.get_by_label("Context").fill(f"🍵 {CONTEXT}")
    page.get_by_label("Answer").fill(answer)
    page.get_by_role("button", name="Check").click()
    assert page.locator(".answer").text_content() == answer
    assert page.locator(".answer mark").first.text_content().startswith("1932")
    assert page.locator(".passages mark").text_content() == "🍵 The bridge opened in 1974."
    page.get_by_label("Context").fill(" ")
    page.get_by_role("button", name="Check").click()
    assert "missing or empty" in page.locator(".error .finding").text_content()
