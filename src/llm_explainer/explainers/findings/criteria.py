"""Reading the user's criteria, as people write them in a protocol."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llm_explainer.core.findings import Criterion

_BULLET = re.compile(r"(?:[-*+•◦▪‣·–—]|\(?(?:\d+(?:\.\d+)*|[a-z]|[A-Z](?!\.\s+[a-z])|[ivx]+)[.)])\s+|[•◦▪‣]")
_KIND = r"(?:(?:key|main|study)\s+)?(?:(?:in|ex)clusions?|eligibility)(?:\s+criteria|\s+criterion)?|(?:in|ex)clude"
_KIND_OF_CRITERIA = re.compile(rf"[*_]*({_KIND})[*_]*\s*(?::[*_]*\s*(.*))?", re.IGNORECASE)
_RULE = re.compile(r"[-=_*]{3,}")
_UNFINISHED = re.compile(r"(?:,|\b(?:and|or|of|the|a|an|with|to|in|for|by|than|versus))$")
_STEM = 6
_COMMON = {"about", "after", "also", "been", "each", "from", "have", "into", "least", "more", "must", "only", "other"}
_COMMON |= {"should", "some", "such", "than", "that", "their", "there", "they", "this", "were", "when", "which", "with"}


@dataclass
class _Item:
    text: str
    indent: int
    has_bullet: bool
    after_blank: bool

    def continues(self, before: "_Item") -> bool:
        """Whether this line is the rest of a wrapped one, or a point beneath it."""
        if self.indent > before.indent and (before.has_bullet or not self.has_bullet):
            return before.has_bullet or not before.text.endswith(":")
        if self.has_bullet or self.after_blank or self.text.endswith(":") or before.text.endswith(":"):
            return False
        in_mid_sentence = self.text[0].islower() and not before.text[0].islower()
        return before.has_bullet or in_mid_sentence or bool(_UNFINISHED.search(before.text))


def read_criteria(criteria: str | None) -> list[Criterion]:
    """Each is whole, without its bullet or number, and under the heading that it stood beneath."""
    found, heading = [], None
    for item in (items := _joined(_lines(criteria or ""))):
        if item.text.endswith(":") and (item is not items[-1] or _KIND_OF_CRITERIA.fullmatch(item.text)):
            heading = item.text.rstrip(": ")
        else:
            found.append(Criterion(text=item.text.rstrip(": "), heading=heading, verdict="not tested"))
    return found


def _lines(criteria: str) -> Iterator[_Item]:
    """However a heading is written, it comes out ending in a colon."""
    after_blank = False
    for line in criteria.expandtabs().splitlines():
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if not text or _RULE.fullmatch(text):
            after_blank = True
            continue
        bullet = _BULLET.match(text)
        text = text[bullet.end() :].strip() if bullet else text
        if kind := _KIND_OF_CRITERIA.fullmatch(text.lstrip("# ")):
            yield _Item(f"{kind[1]}:", 0, has_bullet=False, after_blank=True)
            text, bullet = kind[2], None
        elif text.startswith("# ") or text.startswith("##") or text.rstrip("*_").endswith(":"):
            text = text.strip("#*_: ") + ":"
        if text:
            yield _Item(text, indent, bool(bullet), after_blank)
        after_blank = False


def _joined(lines: Iterator[_Item]) -> list[_Item]:
    items: list[_Item] = []
    for line in lines:
        if items and line.continues(items[-1]):
            another_point = line.has_bullet and not items[-1].text.endswith((":", ";", ","))
            items[-1].text += f"{';' if another_point else ''} {line.text}"
        else:
            items.append(line)
    return items


def criteria_naming(phrase: str, criteria: Sequence[str]) -> list[int]:
    """The numbers of those that share the stem of a word with the phrase."""
    wanted = stems(phrase)
    return [number for number, criterion in enumerate(criteria, 1) if wanted & stems(criterion)]


def stems(text: str) -> set[str]:
    words = set(re.findall(r"[^\W\d_]{4,}", text.casefold())) - _COMMON
    return {re.sub(r"(?<=....)(?:ing|ed|s)$", "", word)[:_STEM] for word in words}


def format_1_criteria(criteria: str | None) -> list[str]:
    """The list that the LLM was shown in a cassette of format 1: each line but the headings."""
    lines = (re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).strip() for line in (criteria or "").splitlines())
    return [line for line in lines if line and not line.endswith(":")]
