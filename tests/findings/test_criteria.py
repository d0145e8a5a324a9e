import pytest

from llm_explainer.explainers.findings.criteria import read_criteria

IN, OUT = "Inclusion criteria", "Exclusion criteria"
CLEAN = [(IN, "Adults"), (IN, "Compared with usual care or placebo"), (OUT, "Animal studies")]


@pytest.mark.parametrize(
    "written",
    [
        f"{IN}:\n- Adults\n- Compared with usual care\n  or placebo\n\n{OUT}:\n- Animal studies\n",
        f"{IN}:\r\n1. Adults\r\n2. Compared with usual care\r\nor placebo\r\n{OUT}:\r\n1) Animal studies",
        f"{IN}\nAdults\nCompared with usual care\nor placebo\n{OUT}\nAnimal studies",
        f"{IN}:\n  Adults\n  Compared with usual care or\n  placebo\n{OUT}:\n  Animal studies",
        f"## {IN}\n\n* Adults\n* Compared with usual care\nor placebo\n## {OUT}\n\n* Animal studies",
        f"**{IN}:**\n•\tAdults\n•\tCompared with usual care or placebo\n---\n**{OUT}**\n(a) Animal studies",
        f"1. {IN}\n   a. Adults\n   b. Compared with usual care\n      or placebo\n2. {OUT}\n   a. Animal studies",
        f"{IN}: Adults\nCompared with usual care or placebo\n{OUT}: Animal studies",
    ],
)
def test_both_kinds_are_read_whole(written):
    assert [(each.heading, each.text) for each in read_criteria(written)] == CLEAN


@pytest.mark.parametrize(
    ("written", "texts"),
    [
        ("randomised\nin adults\nblinded", ["randomised", "in adults", "blinded"]),
        ("Randomised\nIn adults\n\nE. coli infections", ["Randomised", "In adults", "E. coli infections"]),
        ("- One of these:\n  - Stroke\n  - Sepsis\n- Adults", ["One of these: Stroke; Sepsis", "Adults"]),
        ("Adults\nReports at least:", ["Adults", "Reports at least"]),
    ],
)
def test_no_line_is_lost_or_joined_to_another_criterion(written, texts):
    assert [each.text for each in read_criteria(written)] == texts
