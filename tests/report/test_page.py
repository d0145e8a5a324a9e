"""The report in a real browser."""

import os

import chromium
import pytest
import reviews
import tiny
from playwright.sync_api import expect

from llm_explainer import audit, run, write_report
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.baselines.simple import Occlusion

pytestmark = pytest.mark.skipif(not chromium.PATH and not os.environ.get("CI"), reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium.chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Every test also fails on a console message, an error, a dialog or a request for anything but the page."""
    page, problems = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, problems.append)
    page.on("request", lambda request: request.url.endswith("/report.html") or problems.append(request.url))

    def open_report(done):
        page.goto((done.path / "report.html").as_uri())
        page.wait_for_selector("#methods .text")
        return page

    yield open_report
    page.close()
    assert problems == []


def test_an_audits_page_fits_a_phone(browser, tmp_path):
    rows = [{**row, "text": f"{row['text']} {'x' * 80}"} for row in reviews.labelled_reviews(60)]
    audit(rows, tmp_path, reviews.biased, criteria="The wine is organic", embeddings="none", call_limit=3000)
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((tmp_path / "audit.html").as_uri())
    expect(page.locator(".headline")).to_be_in_viewport()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def test_markup_in_a_document_id_or_reply_stays_text(visit, study):
    page = visit(study)
    page.fill("#search", "onerror")
    expect(page.locator("#heading")).to_contain_text(tiny.MARKUP)
    assert page.locator("#methods .text").first.text_content() == f"😀 good {tiny.MARKUP} bad"
    for place in ("#transcripts", "#failures", "[aria-label*=definitions]"):
        assert tiny.MARKUP in page.locator(place).first.text_content()
    assert page.locator("img").count() == 0


def test_markup_in_a_label_stays_text(visit, tmp_path):
    texts = [row["text"] for row in tiny.reviews(3)]
    done = run(texts, tmp_path, tiny.sentiment, ["occlusion"], labels=["no", tiny.MARKUP], target=1)
    write_report(done)
    page = visit(done)
    assert tiny.MARKUP in page.locator("header").text_content()
    assert page.locator("img").count() == 0


def test_the_browser_works_by_keyboard_alone(visit, study):
    page = visit(study)
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "search":
            break
    page.keyboard.type("unblinded")
    expect(page.locator("#heading")).to_contain_text("pieces")
    for key in ("Tab", "Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#values")).to_contain_text("“Un” (unit 0): paper-token missing · occlusion 0")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#transcripts pre", has_text="mask logits probability").first).to_be_visible()


def test_sorting_hovering_and_a_failed_method(visit, study):
    page = visit(study)
    shown = [line.split("disagreement ")[1][:4] for line in page.locator("#list option").all_text_contents()]
    assert shown == sorted(shown, reverse=True)
    page.select_option("#sort", "probability")
    shown = [line.split(" · p ")[1][:5] for line in page.locator("#list option").all_text_contents()]
    assert shown == sorted(shown, reverse=True)
    page.fill("#search", "refused")
    expect(page.locator("#methods")).to_contain_text("Failed: ")
    page.locator("#methods .unit", has_text="good").first.hover()
    (stored,) = [e.units[1].score for name, e in study.results() if (name, e.method) == ("refused", "occlusion")]
    expect(page.locator("#values")).to_contain_text(f"occlusion {stored:.4g}")
    page.fill("#search", "no such text")
    expect(page.locator("#heading")).to_have_text("No document matches.")


def test_attention_is_painted_without_a_sign(visit, saved, tmp_path):
    done = run(tiny.reviews(1), tmp_path, saved(), ["attention"], score=False)
    write_report(done)
    page = visit(done)
    assert [page.locator(f".text .{kind}").count() for kind in ("unsigned", "positive", "negative")] == [10, 0, 0]
    expect(page.locator("#methods h4")).to_have_text("attention (no sign)")


def test_it_fits_a_phone_and_needs_no_colour(visit, study):
    page = visit(study)
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((part) => { part.open = true; })")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    line = "(unit) => getComputedStyle(unit).borderBottomStyle"
    assert [page.locator(f".text .{sign}").first.evaluate(line) for sign in ("positive", "negative")] == [
        "none",
        "dashed",
    ]
    key = page.locator("svg[aria-label^=Key]").first.locator("polyline").all()
    assert len({each.get_attribute("stroke-dasharray") for each in key}) == len(key) == 5


def test_a_score_within_the_noise_has_no_colour(visit, tmp_path, monkeypatch):
    found = Attribution(scores=[0.1, 2, -0.05, -0.5, 0], score_noise=0.1)
    monkeypatch.setattr(Occlusion, "attribute", lambda *_: found)
    write_report(done := run(["a good but slow film"], tmp_path, tiny.sentiment, ["occlusion"]))
    expect(visit(done).locator("#methods :is(.positive, .negative)")).to_have_text(["good", "slow"])
