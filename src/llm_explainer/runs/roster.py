"""Which of a folder's documents an input holds. Results belong to a text, so they follow it to another id.

A stored document that the input lacks is `absent`: readers pass over it, and it keeps its results for its return.
"""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from llm_explainer.runs.intake import Document

ABSENT_TABLE = "absent (number INTEGER PRIMARY KEY)"
_EXPLAINED = "SELECT 1 FROM results INDEXED BY progress WHERE document = documents.number AND error IS NULL"
_UNMATCHED = "documents.number NOT IN (SELECT number FROM input WHERE number NOT NULL)"
_NTH = "text, pair, row_number() OVER (PARTITION BY text, pair) AS nth"  # pairs off the copies of a repeated text
_MATCH = [
    """UPDATE input SET number = documents.number FROM documents
    WHERE documents.id = input.id AND documents.text = input.text AND documents.pair IS input.pair""",
    # In a table with a key, since SQLite would compare every stored text with every new one.
    "CREATE TEMP TABLE unmatched (number, text TEXT, pair TEXT, nth INTEGER, UNIQUE (text, pair, nth))",
    f"INSERT INTO unmatched SELECT number, {_NTH} FROM documents WHERE {_UNMATCHED}",
    f"""WITH moved AS MATERIALIZED (
        SELECT id, old.number FROM (SELECT id, {_NTH} FROM input WHERE number IS NULL) AS new
        CROSS JOIN unmatched AS old ON old.text = new.text AND old.pair IS new.pair AND old.nth = new.nth)
    UPDATE input SET number = moved.number FROM moved WHERE moved.id = input.id""",
    "DROP TABLE unmatched",
]
_ADOPT = [
    "DROP TABLE IF EXISTS temp.absent",
    f"CREATE TABLE IF NOT EXISTS {ABSENT_TABLE}",
    # Ids are unique, so a document first gives up one that has passed to another text.
    """UPDATE documents SET id = documents.id || '#' || hex(randomblob(6)) FROM input
    WHERE input.id = documents.id AND input.number IS NOT documents.number""",
    """INSERT INTO documents SELECT * FROM input WHERE true ORDER BY rowid ON CONFLICT (number) DO UPDATE
    SET (id, label, grp, title_only) = (excluded.id, excluded.label, excluded.grp, excluded.title_only)
    WHERE (id, label, grp, title_only) IS NOT (excluded.id, excluded.label, excluded.grp, excluded.title_only)""",
    "UPDATE input SET number = (SELECT number FROM documents WHERE id = input.id) WHERE number IS NULL",
    "DELETE FROM absent",
    f"INSERT INTO absent SELECT number FROM documents WHERE {_UNMATCHED}",
]


class Overlap(NamedTuple):
    known: int  # documents of the input whose text the folder has
    new: int  # those whose text it lacks
    gone: int  # explained documents whose text the input lacks
    edited: str | None  # an id that was explained with one text, and now has a new one


def match(connection: Connection, documents: Iterable[Document]) -> Overlap:
    """Fills the temporary table `input` with the documents and their numbers in the folder, which it only reads."""
    connection.execute("DROP TABLE IF EXISTS temp.input")
    connection.execute(
        """CREATE TEMP TABLE input (
        number INTEGER, id TEXT UNIQUE, text TEXT, pair TEXT, label TEXT, grp TEXT, title_only INTEGER)"""
    )
    connection.executemany("INSERT INTO input VALUES (NULL, ?, ?, ?, ?, ?, ?)", documents)
    for statement in _MATCH:
        connection.execute(statement)
    query = f"""SELECT count(number), count(*) - count(number),
        (SELECT count(*) FROM documents WHERE {_UNMATCHED} AND EXISTS ({_EXPLAINED})),
        (SELECT id FROM input JOIN documents USING (id) WHERE input.number IS NULL AND EXISTS ({_EXPLAINED}))
        FROM input"""
    return Overlap(*connection.execute(query).fetchone())


def adopt(connection: Connection) -> None:
    """Makes the input that was last matched the folder's own."""
    for statement in _ADOPT:
        connection.execute(statement)
