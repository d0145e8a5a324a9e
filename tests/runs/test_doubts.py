"""A file is read rightly, or refused with the cause."""

import gzip
from contextlib import closing

import openpyxl
import pytest

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo
from llm_explainer.report.runs import describe_input
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import InputOptions

ONE, TWO, THREE = "We gave aspirin to half of the adults.", "We read all of the trials.", "We fed the rats."
PAPERS = [("1", f"Aspirin\n\n{ONE}"), ("2", f"Trials\n\n{TWO}")]
RIS = (
    f"TY  - JOUR\nID  - 1\nTI  - Aspirin\nAB  - {ONE}\nER  -\n",
    f"TY  - JOUR\nID  - 2\nTI  - Trials\nAB  - {TWO}\nER  -\n",
)
PUBMED_XML = """<?xml version="1.0" ?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "absent.dtd">
<PubmedArticleSet><PubmedArticle><MedlineCitation><PMID>1</PMID><Article>
<ArticleTitle><i>Aspirin</i></ArticleTitle><Abstract><AbstractText>We gave aspirin</AbstractText>
<AbstractText>to half of the adults.</AbstractText><CopyrightInformation>Ours</CopyrightInformation></Abstract>
</Article><OtherAbstract><AbstractText>In plain words</AbstractText></OtherAbstract>
<CommentsCorrectionsList><CommentsCorrections><PMID>9</PMID></CommentsCorrections></CommentsCorrectionsList>
</MedlineCitation></PubmedArticle><PubmedBookArticle><BookDocument><PMID>2</PMID><Book><BookTitle>Trials</BookTitle>
</Book><Abstract><AbstractText Label="UNLABELLED">We read all of the trials.</AbstractText></Abstract></BookDocument>
</PubmedBookArticle></PubmedArticleSet>"""

EXPORTS = {
    "wos.txt": f"PT\tTI\tDT\tID\tAB\tUT\nJ\tAspirin\tArticle\tPAIN\t{ONE}\t1\t\nJ\tTrials\tReview\tPAIN\t{TWO}\t2\t\n",
    "ovid.csv": f"Search for: pain\n\nORN,UI,TI,ID,AB\n7,1,Aspirin,pain,{ONE}\n8,2,Trials,pain,{TWO}\n",
    "refworks.tsv": f"Title Primary\tAbstract\tTitle 2\tPMID\t\nAspirin\t{ONE}\tX\t1\t\nTrials\t{TWO}\t \t2\t\n",
    "joined.csv": f'"QUERY",a\n\n"Title",ID,Abstract\nAspirin,1,{ONE}\n'
    f'"QUERY",b\n\ufeff"TITLE",ID,ABSTRACT\nTrials,2,{TWO}',
    "wide-title.csv": f"Exported by,Jane,today\nid,title,abstract\n1,Aspirin,{ONE}\n2,Trials,{TWO}\n",
    "remarks.csv": f"id,title,abstract,review,comment\n1,Aspirin,{ONE},yes,Ask Jo about it\n2,Trials,{TWO},no,\n",
    "twice.csv": f"id,title,text,abstract\n1,Aspirin,{ONE},{ONE}\n2,Trials,{TWO},\n",
    "above.ris": f"TI  - Aspirin\nID  - 1\nTY  - JOUR\nAB  - {ONE}\nER  -\n\nAB  - {TWO}\nTI  - Trials\nTY  - JOUR\n"
    "ID  - 2\nER  -\n",
    "odd-tags.ris": f"TY  - JOUR\nID  - 1\nTI  - Aspirin\nPMID  - 7\nAB  - {ONE}\nDOI - 10.1/x\nER  -\n"
    f"TY  - JOUR\nID  - 2\nPMID- 8\nTI  - Trials\nPMCID  - PMC1\nAB  - {TWO}\nUser1  - mine\nmore\nER  -\n",
    "narrow.ris": "".join(RIS).replace("ER  -", "KW  - pain\nER  -").replace("  -", " -"),
    "savedrecs.txt": "\ufeffFN Clarivate Analytics Web of Science\nVR 1.0\nPT J\nAU A, B\n   C, D\nTI Aspirin\n"
    f"AB We gave aspirin\n   to half of the adults.\nID PAIN\nUT 1\nER\n\nPT J\nTI Trials\nAB\xa0{TWO}\nUT 2\nER\n\nEF",
    "refs.bib": '% Mine\n@string{t = "Trials"}\n@Article{1,\n Title = {{Aspirin}},\n note = {a}, note = {b},\n'
    f" abstract = {{We gave \\emph{{aspirin}}\n   to half of the adults.}}}}\n"
    f'@book{{2, title = t, abstract = "{TWO}"}}',
    "pubmed.xml": PUBMED_XML,
    "pubmed.xml.gz": gzip.compress(PUBMED_XML.encode()),
    "endnote.xml": (
        '<?xml version="1.0" encoding="UTF-16"?><xml><records><record><rec-number>1</rec-number><titles><title>'
        "<style>Aspi</style><style>rin</style></title><secondary-title>Lancet</secondary-title></titles>"
        f"<abstract><style>{ONE}</style></abstract></record><record><rec-number>2</rec-number>"
        f"<titles><title>Trials</title></titles><abstract>{TWO}</abstract></record></records></xml>"
    ).encode("utf-16"),
}


@pytest.fixture
def read(tmp_path):
    def reader(files, **options):
        """One file is read itself, and several as their folder."""
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with closing(Intake(tmp_path / name if len(files) == 1 else tmp_path, InputOptions(**options))) as intake:
            reader.report = intake.report
            return list(intake)

    return reader


def texts(documents):
    return [document.text for document in documents]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_ids_titles_and_abstracts(read, name):
    assert [document[:2] for document in read({name: EXPORTS[name]})] == PAPERS
    assert read.report.records == 2


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("top", ["", "My review\n", "Review\n\n"])
@pytest.mark.parametrize("value", ["Review", "Comment", "Abstract"])
def test_a_data_row_is_not_taken_for_the_header(read, separator, top, value):
    table = f"abstract,type,screening\n{ONE},Article,exclude\nShort,{value},include\n{THREE},Article,exclude\n"
    assert texts(read({"a.csv": top + table.replace(",", separator)})) == [ONE, "Short", THREE]


def test_rows_that_are_left_out_are_reported(read):
    read({"a.csv": EXPORTS["joined.csv"]})
    assert "The header is in line 3" in read.report.notes[0]
    assert "2, from line 5 on" in read.report.notes[1]


@pytest.mark.parametrize(
    ("name", "content", "cause", "remedy", "expected"),
    [
        (
            "a.csv",
            f"words,type\n{ONE},Article\nShort,Review\n",
            "It has 'words', 'type'",
            {"text_column": "words"},
            ONE,
        ),
        ("a.csv", f"text,abstract\n{ONE},{TWO}\n", "both 'text' and 'abstract'", {"text_column": "abstract"}, TWO),
        ("a.jsonl", f'{{"text": "{ONE}", "Text": "{TWO}"}}', "2 columns", {"text_column": "Text"}, TWO),
        ("a.csv", f"words,review\n{ONE},yes\n{TWO},no\n", "--text-column 'words'", {"text_column": "words"}, ONE),
        ("a.csv", f"title,review\n{ONE},yes\n", "such as 'yes'", {"text_column": ""}, ONE),
        ("a.csv", f"title,Résumé\nAspirin,{ONE}\n", "--text-column 'Résumé'", {"text_column": ""}, "Aspirin"),
        ("a.csv", "title,summary\nAspirin,It works\n", "--text-column 'summary'", {"text_column": ""}, "Aspirin"),
        ("a.csv", f"Study title,abstract\nAspirin,{ONE}\n", "--title-column 'Study title'", {"title_column": ""}, ONE),
        ("a.csv", f"text,label,decision\n{ONE},1,1\n{TWO},1,0\n", "differ in line 3", {"label_column": "label"}, ONE),
        ("a.csv", f"text,label,included\n{ONE},,1\n", "--label-column", {"label_column": "included"}, ONE),
    ],
)
def test_a_doubtful_column_is_asked_for_and_the_answer_is_taken(read, name, content, cause, remedy, expected):
    with pytest.raises(InputError, match=cause):
        read({name: content})
    assert texts(read({name: content}, **remedy))[0] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"review,comment\nyes,{ONE}\nno,{TWO}\n", [ONE, TWO]),
        (f"Journal title,abstract\nThe Lancet,{ONE}\n", [ONE]),
        ('Title,Authors\nAspirin,"Doe J., Roe A. B., van Dyk C., Poe E. A."\n', ["Aspirin"]),
        ("title,abstract\nAspirin,No abstract available.\n", ["Aspirin"]),
        (f"My texts\n\ntext\n{ONE}\nComment\n", [ONE, "Comment"]),
        (f"My texts\ntext\n{ONE}\n", [ONE]),
        (f"sep=,\n# Exported today, by Jo\nreview\n{ONE}\n", [ONE]),
    ],
)
def test_what_is_not_in_doubt_is_read(read, content, expected):
    assert texts(read({"a.csv": content})) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", f"1,{ONE},Article\n2,Short,Review\n3,{THREE},Article\n", "begin the table with a header"),
        ("a.csv", f"{ONE},Review\n{TWO},Article\n", "such as 'Article' in the column 'Review'"),
        ("a.txt", f"{ONE}\ncomment\n{TWO}\n", "begin the table with a header"),
        ("a.csv", f"title,abstract\nAspirin,{ONE}\nabstract,title\n{TWO},Trials\n", "line 3: a second, different"),
        ("a.tsv", 'id\ttext\n1\t"Great film\n2\tDull\n3\tA screen of 12"\n4\tFine\n', "line 2: a quotation mark opens"),
        ("a.tsv", 'text\n"Great film\nDull\nA screen of 12"\n', "line 2: a quotation mark opens"),
        ("a.tsv", 'id\ttext\n1\t"Two\nlines"\n2\t"Great" film\n', "line 4: a quotation mark is out of place"),
        ("a.ris", RIS[0].replace("ER  -\n", "") + RIS[1], "line 1: the record has no ER line before line 5"),
        ("a.ris", f"{RIS[0]}AB  - {THREE}\n{RIS[1]}", "line 6: the AB above TY"),
        ("a.nbib", "PMID- 1\nTI  - Aspirin\n\nTI  - Trials\nPMID- 2\nAB  - x\n", "does not begin with its PMID"),
        ("a.bib", "@article{a,\n title = {Open\n@article{b, title = {Shut}}\n", "line 1: the entry is not valid"),
        ("a.xml", PUBMED_XML[:-30], "not valid XML"),
        ("a.xml", "<article><title>Aspirin</title></article>", "export them as RIS"),
        ("a.xml", '<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><x>&b;</x>', "declares XML entities"),
        ("a.ris", "", "is empty"),
        ("a.enw", "%0 Journal Article\n%T Aspirin\n", "EndNote's tagged format.*as RIS"),
        ("a.txt", "RT Journal Article\nT1 Aspirin\n", "RefWorks' tagged format.*as RIS"),
        ("a.txt", "<1>\nUI  - 1\nTI  - Aspirin\n", "Ovid's text format.*as RIS"),
        ("a.txt", "Record #1 of 2\nID: CN-1\nTI: Aspirin\n", "Cochrane.*as RIS"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read({name: content})


def test_a_tsv_keeps_quoted_cells_of_several_lines(read):
    assert texts(read({"a.tsv": 'id\ttext\tlabel\n1\t"Two\nlines"\tyes\n2\tOne\tno\n'})) == ["Two\nlines", "One"]


def test_a_line_of_an_abstract_is_no_tag_and_any_tag_can_be_named(read):
    files = {"a.ris": "TY  - JOUR\nAB  - On\nHIV - a virus, and\nCI - an interval\nAIMS  - none\nPMID  - 7\nER  -\n"}
    assert read(files, id_column="pmid")[0][:2] == ("7", "On HIV - a virus, and CI - an interval AIMS  - none")
    with pytest.raises(InputError, match="no record with the field 'C1'"):
        read(files, label_column="C1")


def test_latex_becomes_text_and_none_is_lost(read):
    latex = r"50% of \textit{E. coli} & ~5 {DNA}s cost $5 or 6\%, {\"u}ber $\alpha$ {\textless} 1 \mine{x}"
    entries = f"@article{{a, abstract = {{{latex}}}}}\n@article{{a, abstract = {{The same key}}}}"
    assert texts(read({"a.bib": entries})) == [
        r"50% of E. coli & ~5 DNAs cost $5 or 6%, über α < 1 \mine{x}",
        "The same key",
    ]


def test_the_sections_of_an_xml_abstract_keep_their_headings(read):
    assert texts(read({"a.xml": PUBMED_XML.replace("UNLABELLED", "METHODS")}))[1] == f"Trials\n\nMETHODS: {TWO}"


def test_an_xml_record_has_a_limit(read, monkeypatch):
    monkeypatch.setattr("llm_explainer.runs.readers.xml_exports.MAX_LINE_CHARACTERS", 50_000)
    record = "<record><abstract>{}</abstract></record>"
    assert len(read({"a.xml": f"<xml><records>{''.join(map(record.format, range(3000)))}</records></xml>"})) == 3000
    with pytest.raises(InputError, match="within 50,000 bytes"):
        read({"a.xml": f"<xml><records>{record.format('a' * 100_000)}</records></xml>"})


def test_a_second_sheet_with_texts_is_asked_about(tmp_path):
    book = openpyxl.Workbook()
    for sheet, header in ((book.active, ["id", "abstract"]), (book.create_sheet("more"), ["abstract"])):
        sheet.append(header)
        sheet.append([ONE] * len(header))
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        Intake(tmp_path / "a.xlsx", InputOptions())


def test_a_folder_of_exports_gives_their_records(read):
    files = {"in/a.txt": RIS[0], "out/b.txt": RIS[1], "out/c.csv": f"id,text\n3,{THREE}", "README.md": "On these"}
    documents = read(files | {"wos.txt": EXPORTS["wos.txt"], "z.xml": PUBMED_XML})
    assert [(d.id, d.text, d.label) for d in documents] == [
        (*PAPERS[0], "in"),
        (*PAPERS[1], "out"),
        ("3", THREE, "out"),
    ]
    assert (read.report.duplicates, read.report.notes) == (
        4,
        ("1 files of other kinds are left out, such as README.md",),
    )
    with pytest.raises(InputError, match=r"both exports, such as in/a\.txt, and single texts, such as note\.txt"):
        read(files | {"note.txt": THREE})


def test_a_folder_of_texts_may_hold_a_table_about_them(read):
    assert texts(read({"a.txt": ONE, "b.md": TWO, "index.csv": "id,title\na,Aspirin\n"})) == [ONE, TWO]


@pytest.mark.parametrize("role", ["label", "group"])
@pytest.mark.parametrize(
    ("values", "kept", "conflicts"),
    [
        (["", "yes"], "yes", 0),
        (["yes", "", "Yes"], "yes", 0),
        (["yes", "no"], None, 1),
        (["1", "0", "1", "0"], None, 1),
    ],
)
def test_a_repeated_text_keeps_its_label_or_reports_the_conflict(read, role, values, kept, conflicts):
    table = "id,text,x\n" + "".join(f"a,{ONE},{value}\n" for value in values)
    (document,) = read({"a.csv": table}, **{f"{role}_column": "x"})
    assert (getattr(document, role), getattr(read.report, f"conflicting_{role}s")) == (kept, conflicts)
    assert ("1 repeated" in describe_input(read.report).plain) == bool(conflicts)


def mapped(names, theirs, own=None, activation="softmax"):
    info = ClassifierInfo(name="m", labels=tuple(names.split("|")), activation=activation)
    return "|".join(label or "?" for label in LabelMap(info, 1, own or {}).of(theirs.split("|")).values())


@pytest.mark.parametrize(
    ("names", "theirs", "ours"),
    [
        ("HER2+|HER2-", "HER2+|her2 −|HER2(+)|HER2", "HER2+|HER2-|HER2+|?"),
        ("HER2-|other", "HER2+", "?"),
        ("C|C++|C#", "c#|c|C++", "C#|C|C++"),
        ("<5|>5|1.5|15", ">5|<5|1.5|15", ">5|<5|1.5|15"),
        ("RCT|non-RCT", "Non RCT|rct|nonRCT", "non-RCT|RCT|non-RCT"),
        ("non-RCT|RCT", "include|exclude|1|0", "RCT|non-RCT|RCT|non-RCT"),
        ("relevant|not relevant", "include|no", "relevant|not relevant"),
        ("LABEL_0|LABEL_1", "yes|no|0|1", "LABEL_1|LABEL_0|LABEL_0|LABEL_1"),
        ("ham|spam", "0|1.0", "ham|spam"),
        ("1|2", "1|2", "1|2"),
        ("1|0", "0|1|yes", "0|1|1"),
        ("-1|1", "-1|+1|no", "-1|1|-1"),
        ("-1|1", "0|1", "-1|1"),
    ],
)
def test_a_label_whose_meaning_is_evident_is_mapped(names, theirs, ours):
    assert mapped(names, theirs) == ours


@pytest.mark.parametrize(
    ("names", "theirs"),
    [
        ("RCT|non-RCT", "include|exclude"),
        ("RCT|non-RCT", "1|0"),
        ("complaint|other", "yes|no"),
        ("eligible|ineligible", "1|0"),
        ("fake|real", "true|false"),
        ("positive|negative", "1|0"),
        ("negative|positive", "1|2"),
        ("negative|positive", "-1|0|1"),
        ("0|1", "-1|1"),
        ("1|2", "0|1"),
        ("1|2", "yes"),
        ("1 star|2 stars|3 stars", "1|2"),
        ("a|b|c", "1|2|3"),
        ("us|US", "Us"),
    ],
)
def test_a_label_that_could_mean_either_is_asked_for(names, theirs):
    with pytest.raises(InputError, match="--label-map"):
        mapped(names, theirs)


def test_the_users_map_settles_the_doubt_and_no_more():
    assert mapped("RCT|non-RCT", "Include|exclude", {"include": "RCT", "exclude": 1}) == "RCT|non-RCT"
    assert mapped("a|b", "HER2+|HER2-", {"HER2+": "a", "HER2-": "b"}) == "a|b"
    assert mapped("a|b", "-1|0|1", {"-1": ""}) == "?|a|b"
    assert mapped("a|b|c", "yes|0|1|c", activation="sigmoid") == "b|not b|b|c"
    for theirs, own in (("1|2", {"2": "b"}), ("0|1", {"1": "a"})):
        with pytest.raises(InputError, match="--label-map"):
            mapped("a|b", theirs, own)


def test_numbers_are_judged_on_the_whole_file_and_not_on_the_sample():
    rows = [{"text": f"text {n}", "label": 1 if n else 2} for n in range(30)]
    with closing(Intake(rows, InputOptions())) as intake, pytest.raises(InputError, match="--label-map"):
        intake.keep_only([document.id for document in intake][1:], [])
        intake.map_labels(LabelMap(ClassifierInfo(name="m", labels=("a", "b"), activation="softmax"), 1, {}))
