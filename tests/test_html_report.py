from groundling import Case, Report
from groundling.files.html import html_report
from groundling.files.reading import Row
from tests.helpers import RIGHT, case, cli, write_jsonl

MARKUP = "</script><script>alert(1)</script><!--"


def test_the_report_from_the_keyboard(tmp_path, page):
    parcel = {"answer": "The carrier is FedEx.", "context": {"order": {"carrier": "DHL", "note": MARKUP}}, "id": MARKUP}
    log = write_jsonl(tmp_path / "log.jsonl", [case(RIGHT), parcel, case(context=""), case(id="bridge")])
    cli("check", log, "--html", tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert requests == [address]
    assert page.locator(".rates b").all_text_contents() == ["66.7%", "33.3%", "0.0%", "25.0%"]
    assert page.locator(".verdict").all_text_contents() == ["hallucinated", "hallucinated", "Not checked", "supported"]

    page.keyboard.press("/")
    page.keyboard.type("fedex")
    assert page.locator(".id").all_text_contents() == [MARKUP]
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator(".field:has(mark)").text_content() == "/order/carrierDHL"

    page.get_by_label("Search").fill("")
    page.get_by_label("Filter").select_option("error")
    assert "line 3" in page.locator(".finding").text_content()


def test_ten_thousand_cases_are_drawn_a_page_at_a_time(tmp_path, page):
    with html_report(path := tmp_path / "report.html", "Many", "check") as report:
        for n in range(10_000):
            report.write(
                Row(f"n{n}.", "", n, Case("A", f"C{n % 7}")), Report("supported", n / 1e5, (), "fast", 0.5, answer="A")
            )
    assert path.read_text().count('class="context"') == 7
    page.goto(path.as_uri())
    assert (page.locator("article").count(), page.locator(".id").first.text_content()) == (50, "n9999.")
    page.get_by_role("button", name="Show more").click()
    assert page.locator("article").count() == 100
    page.get_by_label("Search").fill("n17.")
    assert page.locator(".id").all_text_contents() == ["n17."]
