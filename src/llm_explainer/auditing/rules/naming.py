"""A condition in plain words. Such a name says no more than the condition does."""

import re
import unicodedata

from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.patterns import PATTERNS

_NAMED_PATTERNS = {pattern: name for name, pattern in PATTERNS.items()}
_AFFIX = re.compile(r"\(\?i\)\\b(?:([a-z]+)\[a-z\]\*|\[a-z\]\+([a-z]+)\\b)")


def describe(condition: Condition, words_shown: int = 3) -> str:
    return ", together with ".join(_describe_cue(cue, words_shown) for cue in condition.cues)


def _describe_cue(cue: Cue, words_shown: int) -> str:
    if cue.is_length:
        return f"{'more' if cue.longer_than else 'fewer'} than {cue.longer_than or cue.shorter_than:,} {cue.unit}"
    subject = _subject(cue, words_shown)
    if cue.at_least > 1:
        subject += f", {'fewer than' if cue.absent else 'at least'} {cue.at_least} times"
    elif cue.absent:
        subject = "no " + subject.removeprefix("a ").removeprefix("an ")
    if cue.where:
        subject += f" {'at' if cue.where in ('start', 'end') else 'in'} the {cue.where}"
    return subject


def _subject(cue: Cue, words_shown: int) -> str:
    if cue.form:
        return f"a {cue.form}"
    if affix := _AFFIX.fullmatch(cue.pattern or ""):
        return f"a word that starts with “{affix[1]}”" if affix[1] else f"a word that ends in “{affix[2]}”"
    if cue.pattern:
        return _NAMED_PATTERNS.get(cue.pattern, f"the pattern {cue.pattern}")
    if len(cue.words) == len(mark := cue.words[0]) == 1 and not mark.isalnum():
        return f"“{mark}” ({unicodedata.name(mark, 'a mark').lower()})"
    shown = [f"“{phrase}”" for phrase in cue.words[:words_shown]]
    if (others := len(cue.words) - len(shown)) > 0:
        shown.append(f"{others} more")
    return " or ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
