"""Traits of a text's form that are undone by rewriting, where a word or a mark would be deleted."""

from collections.abc import Callable
from typing import NamedTuple

import regex


class Form(NamedTuple):
    """`undo` rewrites a match of `pattern`, and `make` rewrites a match of `site` into one."""

    pattern: regex.Pattern[str]
    undo: Callable[[str], str]
    site: regex.Pattern[str]
    make: Callable[[str], str]


def _form(pattern: str, undo: Callable[[str], str], site: str, make: Callable[[str], str]) -> Form:
    return Form(regex.compile(pattern), undo, regex.compile(site), make)


def _capitals(letters: int) -> Form:
    return _form(rf"\b\p{{Lu}}{{{letters},}}+\b", str.lower, rf"\b\p{{Ll}}{{{letters},}}+\b", str.upper)


_SPACE = r"(?<=\S) (?=\S)"
_INSIDE_SENTENCE = r"(?<=[\p{Ll},] )"

FORMS = {
    "word in capitals": _capitals(2),
    **{f"word of {letters} or more capitals": _capitals(letters) for letters in (3, 4, 5)},
    "capital letter": _form(r"\p{Lu}++", str.lower, r"\b\p{Ll}", str.upper),
    "lower-case letter": _form(r"\p{Ll}++", str.upper, r"\B\p{Lu}++", str.lower),
    "capital inside a sentence": _form(
        _INSIDE_SENTENCE + r"\p{Lu}(?=\p{Ll})", str.lower, _INSIDE_SENTENCE + r"\p{Ll}(?=\p{Ll})", str.upper
    ),
    "line break": _form(r"[\r\n]++", lambda _: " ", _SPACE, lambda _: "\n"),
    "blank line": _form(r"\n(?:[ \t\r]*+\n)++", lambda _: "\n", _SPACE, lambda _: "\n\n"),
    "double space": _form(r" {2,}+", lambda _: " ", _SPACE, lambda _: "  "),
    "stretched letter": _form(r"(\p{L})\1{2,}+", lambda run: run[0], r"[aeiou](?=\p{L}?\b)", lambda letter: 4 * letter),
}
