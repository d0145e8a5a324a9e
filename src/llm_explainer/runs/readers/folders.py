"""A folder holds either one document a file, or exports and tables with many records each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table, candidates
from llm_explainer.runs.readers.files import head_of, suffix_of, text_of
from llm_explainer.runs.readers.formats import export_format
from llm_explainer.runs.readers.header import known_roles
from llm_explainer.runs.readers.sources import TABLE_SUFFIXES, open_table

_TEXTS = (".txt", ".md")
_EXPORTS = (".ris", ".nbib", ".ciw", ".bib", ".bibtex", ".enw")
_ABOUT_THE_FOLDER = re.compile("readme|licen[cs]e", re.IGNORECASE)


def open_folder(folder: Path, named: Named, encoding: str, sheet: str | None) -> Iterator[tuple[str, Table]]:
    """Each table with its name, for messages. The subfolder that holds a file is its label."""
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith((".", "~$")) for part in name.parts)]
    exports = {name for name in names if _is_export(folder / name, named, encoding)}
    texts = [name for name in names if name.suffix.lower() in _TEXTS and name not in exports]
    document = next((name for name in texts if not _ABOUT_THE_FOLDER.match(name.name)), None)
    if document and exports:
        raise InputError(
            f"{folder} holds both exports, such as {min(exports)}, and single texts, such as {document}; "
            "move one kind out of it"
        )
    files = [] if document else [name for name in names if name in exports or suffix_of(name) in TABLE_SUFFIXES]
    if not (files or texts):
        raise InputError(f"{folder} holds no .txt or .md file, export or table")
    left_out = _left_out(names, files or texts)
    if not files:
        rows = ((str(n), [n.as_posix(), text_of(folder / n, encoding), n.parent.name]) for n in texts)
        yield str(folder), Table(["id", "text", "label"], rows, left_out)
    for name in files:
        table = open_table(folder / name, named, encoding, sheet)
        yield str(folder / name), _in_folder(table, name, named, left_out if name == files[-1] else [])


def _is_export(file: Path, named: Named, encoding: str) -> bool:
    if suffix_of(file) not in (".txt", ".xml"):
        return suffix_of(file) in _EXPORTS
    head = head_of(file, encoding if suffix_of(file) == ".txt" else "latin-1")  # XML declares its own
    first_row = head.partition("\n")[0].split("\t")  # Web of Science and RefWorks name their tables .txt
    return export_format(head.removeprefix("ï»¿")) is not None or len(known_roles(first_row, named)) > 1


def _left_out(names: Sequence[Path], read: Sequence[Path]) -> list[str]:
    others = sorted(set(names) - set(read))
    return [f"{len(others):,} files of other kinds are left out, such as {others[0]}"] if others else []


def _in_folder(table: Table, name: Path, named: Named, last_notes: Sequence[str]) -> Table:
    notes: list[str] = []
    is_labelled = not name.parent.name or "label" in candidates(table.header, named)
    label = [] if is_labelled else [name.parent.name]

    def rows() -> Iterator[tuple[str, Sequence[object]]]:
        for place, cells in table.rows:
            if any(cell != "" for cell in cells):
                yield f"{place} of {name}", [*label, *cells]
        notes.extend([*(f"{name}: {note}" for note in table.notes), *last_notes])

    return replace(table, header=["label"] * len(label) + list(table.header), rows=rows(), notes=notes)
