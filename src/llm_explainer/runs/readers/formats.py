"""Telling exports of references apart by how they begin. PubMed's come as .nbib, .txt and even .ris."""

import re
from functools import partial
from pathlib import Path

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers import references
from llm_explainer.runs.readers.bibtex import read_bibtex
from llm_explainer.runs.readers.columns import Named, Table
from llm_explainer.runs.readers.files import lines_of, opened
from llm_explainer.runs.readers.xml_exports import read_xml

XML, BIBTEX = "XML", "BibTeX"

# The first that matches counts. A format that is not read is here so that it is refused by name.
_SIGNS = {
    XML: r"\A<(?s:.{0,1000}?)(PubmedArticleSet|<records>)",
    "RIS": r"^[ \t]*TY[ \t\xa0]*[-–][ \t\xa0]+[A-Z]{3,}[ \t]*$|^TY  -",
    "MEDLINE": r"^PMID-\s*\d+\s+[A-Z][A-Z\s]{3}[-–]",
    "Web of Science's plain text": r"\A(FN .*\n+VR |PT [A-Z] *\n+[A-Z][A-Z\d] )",
    BIBTEX: r"\A(.*\n){0,4}@\w+ *\{[^,\n]*,\s*[\w-]+\s*=",
    "EndNote's tagged format": r"\A%0 .*\n+%\w ",
    "RefWorks' tagged format": r"\A(.*\n){0,10}RT (Journal|Book|Conference|Report|Generic).*\n+[A-Z][A-Z\d] ",
    "Ovid's text format": r"^<\d+>.*\n+([A-Z]{2,4} *- |Accession Number|Unique Identifier|Database)",
    "the Cochrane Library's plain text": r"\ARecord #\d+ of \d+ *\n+[A-Z]{2}: ",
    "Scopus' plain text": r"\AScopus *\n+EXPORT DATE:",
}
_READERS = {
    "RIS": references.read_ris,
    "MEDLINE": references.read_medline,
    "Web of Science's plain text": references.read_web_of_science,
    BIBTEX: read_bibtex,
}


def export_format(head: str) -> str | None:
    return next((name for name, sign in _SIGNS.items() if re.search(sign, head, re.MULTILINE)), None)


def read_export(path: Path, name: str, named: Named, encoding: str) -> Table:
    if name == XML:
        return read_xml(path, partial(opened, path), named)
    if name not in _READERS:
        raise InputError(f"{path} is in {name}, which is not read; export the references as RIS")
    return _READERS[name](path, partial(lines_of, path, encoding), named)
