import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer.core.errors import InputError
from llm_explainer.explainers.schemes.mask_grammars import NewLists
from llm_explainer.explainers.schemes.scheme import find_scheme, shipped
from llm_explainer.explainers.schemes.steps.attribute import read_scores

RELEASED = {
    "few-shot@1": "84808dd15a65dd8a",
    "given-attention@1": "9905fe85d2a6f82d",
    "given-ig@1": "cc9c0e19221a2a2d",
    "given-shap@1": "9f3b4069d79c55c6",
    "grounded@1": "642c407c9744a621",
    "grounded@2": "fb5e26c46003d0d3",
    "llm-partition@1": "025c2297e287d608",
    "whole-words@1": "b45d61cd1cb1802f",
    "paper-index@1": "1cd2204615d7975b",
    "paper-token@1": "dc5322541471a790",
}


def test_a_shipped_version_never_changes():
    names = [f"{name}@{version}" for name, versions in shipped().items() for version in versions]
    assert {name: find_scheme(name).digest for name in names} == RELEASED


def test_a_scheme_is_found_by_name_version_or_folder(converse, server, own_scheme):
    assert converse(method="paper-token@1").conversation.scheme == converse().conversation.scheme == "paper-token@1"
    definition = own_scheme / "scheme.toml"
    definition.write_text(definition.read_text().replace("rounds = 10", "rounds = 2"))
    assert converse(method=own_scheme).conversation.requests == 6
    with pytest.raises(InputError, match="no version 7; it has 1"):
        converse(method="paper-token@7")


def test_editing_a_late_step_pays_only_from_there(converse, server, own_scheme):
    converse()
    (own_scheme / "redefine.j2").write_text("Think again.")
    assert converse(method=own_scheme).conversation.cached_requests == 12


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("attribute.j2", "{{ tokens }}", "attribute.j2: 'tokens' is undefined"),
        ("correction.j2", "{{ oops }}", "correction.j2: 'oops' is undefined"),
        ("round.j2", "{% if %}", "round.j2, line 1"),
        ("round.j2", "{{ units.__class__.__mro__ }}", "unsafe"),
        ("round.j2", "{% include 'scheme.toml' %}", "cannot use include"),
        ("round.j2", "x" * 100_001, "larger than the limit"),
        ("scheme.toml", "steps = [", "not valid TOML"),
        ("scheme.toml", 'format = 1\ndescription = ""\nsteps = []', "last step"),
        ("scheme.toml", 'format = 1\ndescription = ""\nsteps = [{kind = "say", template = "../x"}]', "template"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_scheme_is_refused_before_any_request(converse, server, own_scheme, file, content, cause):
    (own_scheme / file).write_text(content)
    with pytest.raises(InputError, match=cause):
        converse(method=own_scheme)
    assert not server.requests


def test_a_scheme_cannot_link_to_other_files(converse, own_scheme, tmp_path):
    (tmp_path / "private").write_text("private")
    (own_scheme / "define.j2").unlink()
    (own_scheme / "define.j2").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="is a link"):
        converse(method=own_scheme)


def test_template_syntax_in_the_users_text_stays_text(converse, server):
    converse('good {{7*7}} "x"', criteria="{{ count }}", unit="sentence")
    developer, given, _ = server.requests[0]["messages"]
    assert "{{ count }}" in developer["content"]
    assert r'"good {{7*7}} \"x\""' in given["content"]


def test_criteria_that_no_method_reads_are_refused(converse):
    with pytest.raises(InputError, match="none of the methods reads them"):
        converse(method="paper-index", criteria="Randomised.")


@given(st.integers(2, 8), st.randoms(use_true_random=False))
def test_any_path_through_the_form_gives_new_valid_lists(size, generator):
    tried = {(index,) for index in range(size)}
    while count := min(10, 2**size - 1 - len(tried)):
        pieces, text, choice = NewLists(size, frozenset(tried), count, count).pieces(), "", None
        while not text.endswith("}"):
            choice = re.sub(r"\\(.)", r"\1", generator.choice(pieces.send(choice).split("|")))
            text += choice
        new = {tuple(mask) for mask in json.loads(text)["masks"]} - tried
        assert len(new) == count
        assert all(list(mask) == sorted(set(mask)) and mask[-1] < size for mask in new)
        tried |= new


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner) | st.fixed_dictionaries({"index": st.integers(0, 3) | inner, "score": inner}),
)


@given(VALUES)
def test_any_json_gives_only_wanted_finite_scores(value):
    scores = read_scores(json.dumps({"attributions": value}), [0, 1], Counter())
    assert all(index in (0, 1) and abs(score) < float("inf") for index, score in scores.items())
