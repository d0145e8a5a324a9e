import json
from contextlib import closing

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import InputOptions

FIRST = 'Cats, and "dogs"; both.'
ROWS = [{"id": 1, "title": "Pets", "abstract": FIRST}, {"id": 2, "title": "Bare", "abstract": None}]
EXPECTED = [("1", f"Pets\n\n{FIRST}", False), ("2", "Bare", True)]
QUOTED = '"Cats, and ""dogs""; both."'
FILES = {
    "plain.csv": f"id,title,abstract\n1,Pets,{QUOTED}\n2,Bare,\n",
    "EXCEL.CSV": f"\ufeffsep=;\r\n Record_ID ;TITLE;Abstract;\r\n;;;\r\n1;Pets;{QUOTED};\r\n\r\n2;Bare;NA;",
    "titled.csv": f'Title,My search\n"QUERY","a:b"\n-----\n\n'
    f"PMID, ArticleTitle, Abstract\n1, Pets, {QUOTED}\n2, Bare\n",
    "tabs.tsv": f"abstract\ttitle\tid\n{FIRST}\tPets\t1\n\tBare\t2\n",
    "lines.jsonl": f'{json.dumps(ROWS[0])}\n\n{{"ID": 2.0, "Title": "Bare"}}\n',
    "list.json": json.dumps(ROWS, indent=1),
    "export.ris": "Record #1\nTY  - JOUR\nID  - 1\nT1  - Pets\nAB  -\nN2  - Cats, and\n"
    '"dogs";\nN2  - both.\nER  -\n\n2.\n'
    "\ufeffTY  - JOUR\nAN  - 2\nZZ  - odd\nmore\nTI  - Bare\nER  - ",
    "pubmed.txt": f"PMID- 1\r\nTI  - Pets\r\nAB  - Cats, and\r\n      {FIRST[10:]}\r\n\r\n"
    "PMID- 2\nTI  - Bare\nOAB - No.\n",
}


def read(source, **settings):
    with closing(Intake(source, InputOptions(**settings))) as intake:
        return list(intake), intake.report


def essence(source, **settings):
    return [(d.id, d.text, bool(d.title_only)) for d in read(source, **settings)[0]]


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name):
    assert essence(write(tmp_path, name, FILES[name])) == EXPECTED


def test_parquet_spreadsheets_dataframes_and_lists(tmp_path):
    frame, book = pd.DataFrame(ROWS), openpyxl.Workbook()
    frame.to_parquet(tmp_path / "a.parquet")
    book.active.append(["Notes on the search"])
    sheet = book.create_sheet("data")
    for row in (["My export"], [], ["", *ROWS[0]], *(["", *row.values()] for row in ROWS)):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for source in (tmp_path / "a.parquet", tmp_path / "a.xlsx", frame, frame.set_index("id"), ROWS):
        assert essence(source) == EXPECTED
    assert [text for _, text, _ in essence(pd.Series(["a", "b"]))] == [text for _, text, _ in essence(["a", "b"])]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read(tmp_path / "a.xlsx")
    assert essence(tmp_path / "a.xlsx", sheet="data") == EXPECTED


def test_a_folder_of_texts_takes_labels_from_subfolders(tmp_path):
    (tmp_path / "in/pos").mkdir(parents=True)
    write(tmp_path, "in/pos/a.TXT", "good")
    write(tmp_path, "in/scan.pdf", "x")
    documents, report = read(tmp_path / "in")
    assert [(d.id, d.text, d.label) for d in documents] == [("pos/a.TXT", "good", "pos")]
    assert "1 files" in report.notes[0]


def test_quotation_marks_in_an_unquoted_tsv_are_text(tmp_path):
    path = write(tmp_path, "a.tsv", 'id\ttext\n1\t"Great" film\n2\t"unclosed\n')
    assert [text for _, text, _ in essence(path)] == ['"Great" film', '"unclosed']


def test_columns_and_joining_can_be_chosen():
    rows = [{"title": "T {abstract}", "summary": "S", "text": "other", "set": "dev"}]
    assert essence(rows, text_column="Summary", join="{abstract} / {title}")[0][1] == "S / T {abstract}"
    assert essence(rows, title_column="")[0][1] == "other"
    assert read(rows, join="pair", group_column="set")[0][0][1:5] == ("T {abstract}", "other", None, "dev")


def test_records_without_text_and_repeated_ids_are_counted_and_none_is_lost():
    rows = [{"id": "a", "text": t} for t in ("one", "one", "two", " ")] + [{"text": "three"}]
    documents, report = read(rows)
    assert [d.text for d in documents] == ["one", "two", "three"]
    assert documents[1].id.startswith("a#")
    counts = report.records, report.with_text, report.without_text, report.duplicates, report.clashing_ids
    assert counts == (5, 4, 1, 1, 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,text\n", "no record with a text"),
        ("a.csv", "id,words\n1,x\n", "--text-column. It has 'id', 'words'"),
        ("a.csv", "text,Text\nx,y\n", "2 columns"),
        ("a.csv", "id,text\n1,fine\n2,cats, dogs\n", "line 3: more cells"),
        ("a.csv", 'id,text\n1,"open\n2,next\n', "line 2: a quotation mark"),
        ("a.csv", "text\ncafé".encode("cp1252"), "--encoding"),
        ("a.jsonl", '{"text": "x"}\n{"text": ', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": {"a": 1}}', "the text is a dict"),
        ("a.jsonl", '{"text": "\\ud800"}', "surrogate"),
        ("a.ris", "TY  - JOUR\nTI  - Cut", "cut short"),
        ("a.nbib", "PMID- 1\nAB  - One\nunindented", "neither a tag nor indented"),
        ("a.xlsx", "text", "not a readable spreadsheet"),
        ("a.parquet", "text", "not a readable Parquet"),
        ("a.docx", "text", "none of CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, name, content))


@given(
    st.lists(st.text('ab,;\t"\n é', min_size=1).map(lambda text: f"x{text}y"), min_size=1, unique=True),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    pd.DataFrame({"id": range(len(texts)), "text": texts}).to_csv(path, sep=separator, index=False)
    try:
        assert [text for _, text, _ in essence(path)] == texts
    except InputError as error:  # a TSV cell with a tab after its line break looks just like two rows
        assert separator == "\t" and "rows of their own" in str(error)
        assert all("\t" in text.rpartition("\n")[2] for text in texts if "\n" in text)


@pytest.mark.parametrize(
    ("labels", "theirs", "ours"),
    [
        (("other", "trial"), ["Include", "yes.", "1", "1.0", "TRUE", "Trial", "keep"], "trial"),
        (("other", "trial"), ["exclude", "No", "0"], "other"),
        (("other", "trial"), ["-1", "maybe", "2"], None),
        (("relevant", "irrelevant"), ["include", "yes"], "relevant"),
        (("a", "b", "c"), ["2", "C"], "c"),
        (("a", "b", "c"), ["yes"], None),
    ],
)
def test_the_users_labels_map_to_the_models(labels, theirs, ours):
    mapping = LabelMap(ClassifierInfo(name="m", labels=labels, activation="softmax"), 1, {"Keep": 1})
    assert set(mapping.of(theirs).values()) == {ours}


def test_ris_tags_survive_a_word_processor(tmp_path):
    (tmp_path / "a.ris").write_text("TY  - JOUR\nTI  – A trial\nAB\xa0\xa0-\xa0It worked.\nER  -\n", encoding="utf-8")
    assert [document.text for document in Intake(tmp_path / "a.ris", InputOptions())] == ["A trial\n\nIt worked."]


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("a.json", "[\n", "save it as JSON Lines"),
        ("a.ris", "TY  - JOUR\nAB  - a\n", "line 1: the record is longer than 100 characters"),
        ("a.nbib", "PMID- 1\nAB  - a\n", "line 1: the record is longer than 100 characters"),
        ("folder/a.txt", "", "a.txt is longer than 100 characters"),
    ],
)
def test_short_lines_do_not_add_up_without_limit(tmp_path, monkeypatch, name, start, cause):
    for limit in ("tables.MAX_LIST_CHARACTERS", "tables.MAX_LINE_CHARACTERS", "references.MAX_LINE_CHARACTERS"):
        monkeypatch.setattr(f"llm_explainer.runs.readers.{limit}", 100)
    (tmp_path / "folder").mkdir()
    (tmp_path / name).write_text(start + "      more\n" * 20)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name.partition("/")[0])
