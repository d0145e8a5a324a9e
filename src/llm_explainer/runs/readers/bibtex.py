"""BibTeX, with its LaTeX turned into text. A field's column is its name."""

import logging
import re
from functools import cache, lru_cache
from pathlib import Path

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table, chosen_names
from llm_explainer.runs.readers.references import Records, Tags, tagged_table
from llm_explainer.runs.readers.tables import MAX_LIST_CHARACTERS, Lines, joined

_FIELDS: Tags = {"id": ("citation key",), "title": ("title",), "abstract": ("abstract",)}
_FORMULA = re.compile(r"(?<!\\)\$(?=[^$\s]{0,20}[\\^_])([^$]{1,80})\$")
_MARKUP = re.compile(
    r"""(?P<style>\\(text(it|bf|sc|tt|rm|sf|sl|up|subscript|superscript)|math(rm|it|bf)|emph|mbox|url|ensuremath)
                  (?=\{)|\\(it|em|bf|rm|sc)\ |[{}])
      | \\[`'^"~=.](\{\\?\w\}|\\?\w) | \\[cvuHkrdb](\{\\?\w\}|\ \w)  # accents
      | \\[A-Za-z]+(\{[^{}]+\})? | \\[%&\#_${}\ ,]""",
    re.VERBOSE,
)


def read_bibtex(path: Path, lines: Lines, named: Named) -> Table:
    from bibtexparser.entrypoint import parse_string
    from bibtexparser.model import Entry, ParsingFailedBlock

    for name in ("bibtexparser", "pylatexenc"):  # what they would log is raised, or kept as text
        logging.getLogger(name).setLevel(logging.CRITICAL)
    refusal = f"{path} is longer than {MAX_LIST_CHARACTERS:,} characters; export it as RIS"
    library = parse_string(joined(lines(), MAX_LIST_CHARACTERS, refusal), parse_stack=[])
    strings = {string.key.lower(): string.value for string in library.strings}
    wanted = {*_FIELDS, *map(str.lower, chosen_names(named).values())}

    def records() -> Records:
        for block in library.blocks:
            place = f"line {(block.start_line or 0) + 1}"
            if isinstance(block, ParsingFailedBlock):
                if block.ignore_error_block is None:
                    raise InputError(f"{path}, {place}: the entry is not valid BibTeX; a brace or comma may be missing")
                block = block.ignore_error_block  # exports repeat keys and fields
            if isinstance(block, Entry):
                record = {"citation key": [block.key]}
                for field in block.fields:
                    if field.key.lower() in wanted:
                        value = strings.get(field.value.lower(), field.value)
                        record.setdefault(field.key.lower(), []).append(_text(value))
                yield place, record

    return tagged_table(path, records(), _FIELDS, named)


def _text(value: str) -> str:
    """Command by command: exports leave %, $ and ~ unescaped, and read as LaTeX they would take text with them."""
    value = _FORMULA.sub(r"\1", value[1:-1] if value.startswith('"') else value)
    return " ".join(_MARKUP.sub(lambda match: "" if match["style"] else _character(match[0]), value).split())


@lru_cache(10_000)
def _character(command: str) -> str:
    """A command that stands for no single character is kept as it is."""
    from pylatexenc.latex2text import LatexNodes2Text

    if "{" in command and command[2].isalpha():  # it has an argument, and is no accent
        return command
    character = str(LatexNodes2Text().latex_to_text(command))
    return character if len(character) == 1 else _symbols().get(command, command)


@cache
def _symbols() -> dict[str, str]:
    """The library's decoder drops commands that exports use. Its encoder knows most of them."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    known = {command: chr(code) for code, command in get_builtin_uni2latex_dict().items()}
    return known | {r"\textless": "<", r"\textgreater": ">", r"\textbar": "|"}
