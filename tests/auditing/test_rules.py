import time
from random import Random

import pytest
import reviews
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer import read_rules
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.file import rules_as_toml
from llm_explainer.auditing.rules.forms import FORMS
from llm_explainer.auditing.rules.naming import describe
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.patterns import PATTERNS
from llm_explainer.core.errors import InputError

CASES = [
    ({"words": ["Pisa"]}, "word", ["PISA's tower", "to pisa."], ["Pisan", "sopisa"]),
    ({"words": ["café"]}, "word", ["a CAFE\u0301"], ["a cafe"]),
    ({"words": ["don't"]}, "word", ["I don’t"], ["Don said it"]),
    ({"words": ["东京"]}, "word", ["我们去了东京旅行"], ["我们去了北京旅行"]),
    ({"words": ["go back"]}, "phrase", ["Go\nback!"], ["go, back", "back go"]),
    ({"words": ["Oslo", "New York"]}, "family", ["in new york", "Oslo"], ["a new fork"]),
    ({"words": ["<number> mg"]}, "pattern", ["2.5 mg", "10mg/kg"], ["some mg", "10 mgx"]),
    ({"pattern": r"\b[A-Z]+:"}, "pattern", ["é😀 METHODS: x"], ["Methods: x"]),
    ({"words": ["a"], "at_least": 2}, "word", ["a b a"], ["a b"]),
    ({"words": ["we"], "where": "start"}, "position", ["We went"], ["So we went"]),
    ({"words": ["x"], "where": "last sentence"}, "position", ["It is. So x."], ["So x. It is."]),
    ({"words": ["x"], "where": "first 2 words"}, "position", ["a x b"], ["a b x"]),
    ({"words": ["x"], "where": "last 50%"}, "position", ["a b x c"], ["a x b c"]),
    ({"words": ["x"], "together_with": {"pattern": r"\d"}}, "together", ["1 x"], ["x", "1"]),
    ({"longer_than": 2}, "length", ["a b c"], ["a b", ""]),
    ({"shorter_than": 4, "unit": "characters"}, "length", ["a b"], ["a bc"]),
    ({"words": ["!"]}, "form", ["Oh!"], ["Oh."]),
    ({"form": "capital letter", "absent": True}, "form", ["all small"], ["Élan"]),
]


@pytest.mark.parametrize(("fields", "kind", "having", "lacking"), CASES)
def test_what_a_rule_matches(fields, kind, having, lacking):
    rule = Condition(**fields)
    assert rule.kind == kind
    assert [rule.matches(text) for text in having + lacking] == [True] * len(having) + [False] * len(lacking)


def test_a_place_can_be_one_text_of_a_pair():
    rule = Condition(words=["not"], where="second text")
    assert (rule.matches("it is", "it is not"), rule.matches("it is not", "it is")) == (True, False)


CONDITIONS = [
    *(Condition(**fields) for fields, *_ in CASES if "pattern" not in fields),
    *(Condition(form=form) for form in FORMS),
    Condition(pattern=PATTERNS["a dose"]),
    Condition(pattern=r"^We\b"),
    Condition(pattern=r"#\w+", instances=["#tag"]),
    Condition(words=["."], where="end", absent=True),
    Condition(words=["window"], together_with={"longer_than": 15}),
    Condition(longer_than=3, unit="sentences"),
]
CORPUS = Corpus([Passage(text) for text in reviews.reviews(60)], seed=0)


@pytest.mark.parametrize("condition", CONDITIONS, ids=lambda each: each.model_dump_json(exclude_defaults=True))
def test_every_kind_has_minimal_pairs_whose_controls_leave_it_alone(condition):
    pairs = [pair for _, pair in CORPUS.pairs(condition, 10)]
    assert len(pairs) == 10
    for on, off, control_on, control_off in pairs:
        assert (condition.matches(on), condition.matches(off)) == (True, False)
        assert condition.matches(control_on) == condition.matches(control_off)


@given(st.text("ab A.!\n,'东5é", min_size=1).filter(str.strip), st.sampled_from(CONDITIONS), st.booleans())
def test_any_text_is_switched_or_left_out(text, condition, is_pair):
    passage = Passage.of(text, "the other" if is_pair else None)
    if pair := CORPUS.toggler.pair(condition, passage, Random(0)):
        assert condition.applies_to(pair.on) and not condition.applies_to(pair.off)
        assert {len(each.segments) for each in pair} == {1 + is_pair}


@given(st.lists(st.sampled_from(["a", "bb", "c-d", "(e)", "f.", "\n"]), min_size=1).map(" ".join), st.randoms())
def test_deleting_tokens_leaves_the_others_and_the_lines(text, random):
    passage = Passage(text)
    gone = [n for n in range(len(passage.tokens)) if random.random() < 0.5]
    left = passage.without(passage.spans[n] for n in gone)
    assert left.tokens == [token for n, token in enumerate(passage.tokens) if n not in gone]
    assert (left.count("\n"), "  " in left) == (text.count("\n"), False)


def test_a_longer_text_says_nothing_new():
    for _, (on, off, *_) in CORPUS.pairs(Condition(longer_than=18), 20):
        assert on.vocabulary == off.vocabulary


def test_no_pattern_hangs():
    start = time.process_time()
    assert not Condition(pattern=r"(a+)+$").matches("a" * 100_000 + "b")
    assert time.process_time() - start < 30  # a backtracking engine would not end


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("name = 'x'", "exactly one of words"),
        ("words = ['a']\npattern = 'b'", "exactly one of words"),
        ("words = [' ']", "blank"),
        ("word = ['a']", "unknown key 'word'; the keys are words"),
        ('pattern = "\\bwine"', "single quotes"),
        ("pattern = 'a+'\ninstances = ['b']", "'b' does not match"),
        ("words = ['disappoint*']", "no wildcard"),
        ("words = ['a']\nwhere = 'Last 200%'", "unknown place 'last 200%'"),
        ("pattern = '('", "bad pattern"),
        ("pattern = '(?<=a)b'", "look-behind"),
        ("pattern = 'a*'", "at least one whole character"),
        ("pattern = '\\pL{900}'", "pattern"),
        ("form = 'shouting'", "the forms are word in capitals"),
        ("words = ['a']\nwhere = 'middle'", "unknown place"),
        ("longer_than = 5\nwhere = 'start'", "a length takes none"),
        ("words = ['a']\nmust = 'vanish'", "must"),
    ],
)
def test_a_bad_rule_is_named(tmp_path, entry, message):
    (file := tmp_path / "rules.toml").write_text(f"[[rules]]\nwords = 'fine'\n[[rules]]\n{entry}\n")
    with pytest.raises(InputError, match=f"rule 2: .*{message}"):
        read_rules(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [("format = 2", "upgrade"), ("[rules]\nwords=['a']", "starts with"), ("[[rule]]", "unknown key")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (file := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rules(file)


@given(st.lists(st.text(min_size=1, max_size=40).filter(str.strip), min_size=1, max_size=12))
def test_the_file_keeps_any_words(city_audit, words):
    folder, result = city_audit
    rule = result.rules[0].changed(name=words[0], words=tuple(words), together_with=Condition(pattern=r"\d'").cues[0])
    (file := folder / "any.toml").write_bytes(rules_as_toml([rule]).encode() + b'must = "Not_Matter"\n')
    (read,) = read_rules(file)
    assert (read.condition, read.name, read.must) == (rule.condition, words[0], "not matter")


def test_an_affix_is_named_in_words():
    names = [describe(Condition(pattern=pattern)) for pattern in (r"(?i)\bun[a-z]*", r"(?i)\b[a-z]+ly\b")]
    assert names == ["a word that starts with “un”", "a word that ends in “ly”"]
