"""PubMed's and EndNote's XML, one record at a time. No DTD is fetched, and no entity may be declared."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError

from llm_explainer.core.errors import InputError, first_line
from llm_explainer.runs.readers.columns import Named, Table, chosen_names
from llm_explainer.runs.readers.references import Records, Tags, tagged_table
from llm_explainer.runs.readers.tables import MAX_LINE_CHARACTERS

# Paths from a record. Plain-language summaries and the titles of cited works lie elsewhere.
_FIELDS: Tags = {
    "id": ("*/PMID", "rec-number", "accession-num", "electronic-resource-num"),
    "title": ("*/Article/ArticleTitle", "BookDocument/ArticleTitle", "BookDocument/Book/BookTitle", "titles/title"),
    "abstract": ("*/Article/Abstract/AbstractText", "BookDocument/Abstract/AbstractText", "abstract"),
}
_RECORDS = {("PubmedArticleSet", "PubmedArticle"), ("PubmedArticleSet", "PubmedBookArticle"), ("records", "record")}


def read_xml(path: Path, opened: Callable[[], AbstractContextManager[IO[Any]]], named: Named) -> Table:
    own = chosen_names(named).values()

    def records() -> Records:
        number = 0
        with opened() as file:
            for number, record in enumerate(_record_elements(path, file), 1):
                found = {field: record.findall(field) for fields in _FIELDS.values() for field in fields}
                found |= {name: list(record.iter(name)) for name in own if name not in found}
                yield f"record {number}", {name: list(map(_text, each)) for name, each in found.items() if each}
        if not number:
            raise InputError(f"{path} holds no records in PubMed's or EndNote's XML; export them as RIS or CSV")

    return tagged_table(path, records(), _FIELDS, named)


def _record_elements(path: Path, file: IO[bytes]) -> Iterator[Element]:
    from defusedxml import DefusedXmlException, ElementTree

    def read(size: int) -> bytes:
        if file.tell() - last_end > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}: no PubMed or EndNote record ends within {MAX_LINE_CHARACTERS:,} bytes")
        return file.read(size)

    last_end = 0
    parents: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(SimpleNamespace(read=read), ("start", "end")):
            if event == "start":
                parents.append(element)
                continue
            parents.pop()
            if parents and (parents[-1].tag, element.tag) in _RECORDS:
                yield element
                parents[-1].remove(element)
                last_end = file.tell()
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which no export does; export it again") from None
    except (ParseError, LookupError, ValueError) as error:  # the last two are for the encoding that it declares
        raise InputError(f"{path} is not valid XML ({first_line(error)})") from None


def _text(element: Element) -> str:
    """A section of an abstract follows its heading, as in MEDLINE."""
    heading, text = element.get("Label"), " ".join("".join(element.itertext()).split())
    return f"{heading}: {text}" if heading and heading != "UNLABELLED" else text
