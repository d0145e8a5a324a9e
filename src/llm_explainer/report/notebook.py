"""One explanation as a piece of HTML with no script, in which users' text stays text."""

from jinja2 import Environment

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
  {%- else %}<span title="{{ '%+.4g' % part.unit.score }}"
    {%- if part.colour %} style="color:#000;background:rgb{{ part.colour }}"{% endif %}>{{ part.text }}</span>
  {%- endif %}
{%- endfor %}</p>
{% if e.findings %}<ul>{% for line in e.findings.summary %}<li>{{ line }}</li>{% endfor %}</ul>{% endif %}
<p>Blue supports the target, and orange opposes it.
{%- for name, value in wording.facts(e) %}<br><b>{{ name }}:</b> {{ value }}{% endfor %}</p>
{% for title, rows in wording.faithfulness_tables([e]) %}
<table style="text-align:right;border-spacing:1em .2em"><caption style="text-align:left">{{ title }}</caption>
<tr><th>method</th>{% for column in wording.COLUMNS %}<th>{{ column }}</th>{% endfor %}</tr>
{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}
</table>
{% if loop.last %}<p><small>{{ wording.LEGEND }}</small></p>{% endif %}
{% endfor %}
</div>"""


def to_html(explanation: Explanation) -> str:
    return Environment(autoescape=True).from_string(_TEMPLATE).render(e=explanation, wording=wording)
