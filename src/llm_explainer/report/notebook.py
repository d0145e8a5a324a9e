"""One explanation as a piece of HTML with no script, in which users' text stays text."""

from typing import Any

import numpy as np
from jinja2 import Environment

from llm_explainer.core.errors import InputError
from llm_explainer.core.explanation import Explanation
from llm_explainer.report import wording

_TEMPLATE = """\
<div style="font-family:sans-serif;max-width:60em">
<p><b>{{ e.method }}</b>{% for line in wording.headline(e) %}<br>{{ line }}{% endfor %}</p>
<p dir="auto" style="white-space:pre-wrap;line-height:1.8;font-size:1.1em">
{%- for part in wording.stretches(e) %}
  {%- if part.unread %}<span title="unread" style="opacity:.55">[unread: {{ part.text }}]</span>
  {%- elif not part.unit %}{{ part.text }}
  {%- elif part.unit.score is none %}<u title="missing">{{ part.text }}</u>
  {%- else %}<span title="{{ wording.shown_score(e, part.unit, 4) }}"
    {%- if part.colour %} style="color:#000;background:rgb{{ part.colour }}"{% endif %}>{{ part.text }}</span>
  {%- endif %}
{%- endfor %}</p>
{% if e.findings %}<ul>{% for line in e.findings.summary %}<li>{{ line }}</li>{% endfor %}</ul>{% endif %}
<p>{{ "Blue supports the target, and orange opposes it." if e.signed else wording.NO_SIGN }}
{%- for name, value in wording.facts(e) %}<br><b>{{ name }}:</b> {{ value }}{% endfor %}</p>
{% for title, header, rows in wording.faithfulness_tables([e]) %}
<table style="text-align:right;border-spacing:1em .2em"><caption style="text-align:left">{{ title }}</caption>
<tr>{% for column in header %}<th>{{ column }}</th>{% endfor %}</tr>
{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}
</table>
{% if loop.last %}<p><small>{{ wording.LEGEND }}</small></p>{% endif %}
{% endfor %}
</div>"""


def to_html(explanation: Explanation) -> str:
    return Environment(autoescape=True).from_string(_TEMPLATE).render(e=explanation, wording=wording)


def to_shap(explanation: Explanation) -> Any:
    import shap
    from scipy.special import logit

    if not explanation.signed:
        raise InputError(
            f"the scores of {explanation.method} have no sign, and shap's plots would show them all as support; "
            "display the explanation itself, or use a method with signs, such as ig"
        )
    if explanation.signs.missing:
        raise InputError(f"{explanation.signs.missing} scores are missing, which shap's plots cannot show")
    pieces: list[str] = []
    for stretch in wording.stretches(explanation):  # shap expects each piece to carry the space after it
        if stretch.unit:
            pieces.append(stretch.text)
        elif pieces and not stretch.unread:
            pieces[-1] += stretch.text
    values, output = np.array(explanation.scores), explanation.probability
    if explanation.classifier.gives_probabilities:
        output = logit(np.clip(output, 1e-15, 1 - 1e-15))
    names = [unit.text for unit in explanation.units]
    return shap.Explanation(values, float(output - values.sum()), np.array(pieces, dtype=object), feature_names=names)
