from html.parser import HTMLParser

import tiny

from llm_explainer import Explanation, explain


def test_markup_in_a_text_or_label_stays_text():
    text = 'good <script>alert("x")</script> bad'
    html = explain(text, tiny.sentiment, "occlusion", labels=["no", "<img src=x>"])._repr_html_()
    tags, shown, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), shown.append
    parser.feed(html)
    assert not tags & {"script", "img"}
    assert text in "".join(shown)
    assert 'background:rgb(86, 160, 233)">good' in html


def test_a_record_survives_json(planted):
    result = explain(tiny.TEXT, planted, "ig")
    assert Explanation.model_validate_json(result.model_dump_json()) == result
