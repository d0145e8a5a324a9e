"""Attention says how much a unit matters, and never to which side."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from rich.console import Console

from llm_explainer import Explanation, explain, replay, run, write_report
from llm_explainer.core.errors import InputError
from llm_explainer.report import wording
from llm_explainer.report.terminal import to_terminal

STORED = Path(__file__).parent.parent / "stored"


@pytest.fixture(params=["new", "stored by 0.2.0", "stored by 0.3.0", "replayed from 0.2.0", "replayed from 0.3.0"])
def attention(request, saved, tmp_path):
    if request.param == "new":
        return explain(tiny.TEXT, saved(), "attention")
    stored = json.loads(gzip.decompress((STORED / request.param[-5:] / "search.json.gz").read_bytes()))
    if request.param.startswith("stored"):
        return next(
            Explanation.model_validate_json(json.dumps(r)) for r in stored["results"] if r["method"] == "attention"
        )
    (tmp_path / "tape.json").write_text(stored["cassette"])
    return replay(tmp_path / "tape.json", ["attention"])[0]


def test_no_view_of_one_text_shows_a_side(attention):
    console = Console(record=True, width=200, force_terminal=True, color_system="truecolor")
    console.print(to_terminal([attention]))
    for shown in (console.export_text(), attention._repr_html_()):
        assert "have no sign" in shown
        assert not [word for word in ("supports", "opposes", "positive,", "+0.") if word in shown]
    assert {len(set(part.colour)) for part in wording.stretches(attention) if part.colour} == {1}  # grey
    assert not {"for", "against"} & dict(wording.facts(attention)).keys()
    assert {tuple(rows[0][1:4]) for _, _, rows in wording.faithfulness_tables([attention])} == {("-", "-", "-")}
    with pytest.raises(InputError, match="have no sign"):
        attention.to_shap()


def test_attention_is_scored_alike_for_either_label(saved):
    first, second = (explain(tiny.TEXT, saved(), "attention", target=target).faithfulness.main for target in (0, 1))
    assert first.gap != 0
    assert (first.gap, first.flip, first.aopc) == (pytest.approx(second.gap), second.flip, None)


def test_no_table_of_the_report_reads_a_sign(saved, tmp_path):
    done = run(tiny.reviews(3), tmp_path, saved(), ["attention", "occlusion"], normalise=False)
    write_report(done)

    def table(name):
        return pd.read_csv(tmp_path / "report" / f"{name}.csv")

    assert set(table("words-1").query("method == 'attention'")["direction"]) == {"no sign"}
    assert table("methods")["share positive"].isna().tolist() == [True, False]
    assert table("faithfulness-masking")["AOPC, positive n"].tolist() == [0, 3, 3]
    assert "attention" not in set(table("sign-inversion")["method"])
    scores = done.to_dataframe("unit").pivot(index=["id", "position"], columns="method", values="score")
    (pair,) = table("correlations").itertuples()
    assert (pair.B, pair.Pearson) == ("size of occlusion", pytest.approx(scores.abs().corr().iloc[0, 1]))
