import re

import reviews
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer import audit
from llm_explainer.report.audit.changes import changes
from llm_explainer.report.audit.page import write_audit_page


def test_it_opens_with_the_answer(city_audit):
    folder, result = city_audit
    page = (folder / "audit.html").read_text()
    answer = re.search(r'id="answer">(.*?)</section>', page, re.S)[1]
    assert f"relies most on {result.rules[0].name}" in answer and "towards good" in answer
    assert f"wrong on {result.errors.count} of 240" in answer
    assert page.count('class="rule"') == len(result.rules) and "<del>" in page
    assert not re.search(r"<script|https?:|src=", page)


def test_the_users_text_stays_text(tmp_path, cli):
    trap = "<img src=x onerror=alert(1)> [bold]\x1b[2J\u202e"
    rows = [
        {**row, "id": f"{n}{trap}", "text": f"{row['text']} {trap}"}
        for n, row in enumerate(reviews.labelled_reviews(60))
    ]
    options = {"labels": ["<b>", "<i>"], "criteria": trap, "label_map": {"0": "<b>", "1": "<i>"}}
    result = audit(rows, tmp_path, reviews.biased, **reviews.QUICK, **options)
    page = write_audit_page(result.model_copy(update={"rules": [r.changed(name=trap) for r in result.rules]}), tmp_path)
    assert "&lt;img" in page.read_text() and not re.search("<img|<i>|\x1b|\u202e", page.read_text())
    assert not re.search("\x1b|\u202e", cli("replay", tmp_path)[1])


@given(*2 * [st.lists(st.sampled_from(["a", "b", "cc", "."]), max_size=5).map(" ".join)])
def test_the_marked_changes_give_both_texts(before, after):
    stretches = list(changes(before, after))
    assert "".join(text for kind, text in stretches if kind != "added") == before
    assert "".join(text for kind, text in stretches if kind != "removed") == after
