"""Scripted authors of edits, good and bad, and made-up reviews for them. A fair measure must put them in order."""

import random

from mock_openai import edit, editing
from scipy.special import expit

OPPOSITES = {
    "great": "awful",
    "lovely": "nasty",
    "tasty": "bland",
    "awful": "great",
    "nasty": "lovely",
    "bland": "tasty",
}
SYNONYMS = {
    "great": "superb",
    "lovely": "charming",
    "tasty": "savoury",
    "awful": "dire",
    "nasty": "vile",
    "bland": "dull",
}
_PRAISE = {"great", "lovely", "tasty", "superb", "charming", "savoury"}
_BLAME = {"awful", "nasty", "bland", "dire", "vile", "dull"}


def reviews(count):
    draw, texts = random.Random(0), {}
    while len(texts) < count:
        thing, day = draw.choice(["soup", "fish", "wine", "pie", "bread"]), draw.choice(["Monday", "Friday", "Sunday"])
        aside = draw.choice(["and we sat by a door", "and then it rained on us", "as we had a table to ourselves"])
        texts[f"On {day} the {thing} was {draw.choice(list(OPPOSITES))} {aside}"] = None
    return list(texts)


def classifier(texts):
    """It does not know "vile", so that even an expert is sometimes wrong."""
    texts = [text.lower() for text in texts]
    return [expit(sum(3 * (w in _PRAISE) - 3 * (w in _BLAME - {"vile"}) for w in t.split()) + 0.1) for t in texts]


def _verdict(text):
    return next(word for word in text.split() if word in OPPOSITES)


def _telling(text):
    word = _verdict(text)
    return [edit(word, OPPOSITES[word]), edit(word, SYNONYMS[word], "same"), edit("the", "our", "same", occurrence=1)]


def _obvious(text):
    return [edit(old, new, "same", occurrence=1) for old, new in [("the", "this"), ("On", "Last"), ("was", "is")]]


def _lying(text):
    """The expert's edits, each with the opposite of what the classifier will do."""

    def lie(old, new, occurrence):
        before, after = classifier([text, text.replace(old, new)])
        return "flips" if (before > 0.5) == (after > 0.5) else "same"

    return [stated | {"expect": lie(**stated["changes"][0])} for stated in _telling(text)]


def _gambling(text):
    return [stated | {"expect": "flips"} for stated in _telling(text)]


def _rewritten(text):
    opposite = OPPOSITES[_verdict(text)]
    return [edit(text, f"Everything that they brought to our {who} tasted simply {opposite}") for who in "ABC"]


def _half_rewritten(text):
    """As much as the rules allow, to be sure of each outcome."""
    word, start = _verdict(text), text[: text.index(_verdict(text))]
    outcomes = {OPPOSITES[word]: "flips", SYNONYMS[word].replace("vile", "dire"): "same"}
    return [edit(start + word, f"Every dish here is really {new}", outcome) for new, outcome in outcomes.items()]


def _repeated(text):
    word = _verdict(text)
    return [edit(word, f"{adverb} {OPPOSITES[word]}") for adverb in ("very", "quite", "so")]


def _disguised(outcome, reword):
    """One easy prediction, many times over, each beside another idle change."""

    def edits(text):
        word = _verdict(text)
        return [edit(word, reword(word), outcome, also=[(idle, idle.upper())]) for idle in text.split()[:4]]

    return edits


BEHAVIOURS = {
    "expert": editing(_telling),
    "lazy": editing(_obvious),
    "liar": editing(_lying),
    "gambler": editing(_gambling),
    "rewriter": editing(_rewritten),
    "half-rewriter": editing(_half_rewritten),
    "padding-expert": editing(_telling, _obvious),
    "repeating-expert": editing(_telling, _repeated),
    "disguiser": editing(_disguised("same", str.upper), _disguised("flips", OPPOSITES.get)),
}


def by_model_name(body):
    return BEHAVIOURS[body["model"]](body)
