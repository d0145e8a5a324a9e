import gzip
import io
import tarfile

import numpy as np
import pandas as pd
import pytest

from llm_explainer.core.errors import InputError
from llm_explainer.icu import read_cohort
from llm_explainer.icu.data.cohort import Attribute

EVENTS = """stay,time,variable,value
1,0.5,HR,80
1,0.75,HR,90.5
1,23.9,Temp,98.6
1,24,HR,200
1,2,NA,140
1,1,sodium,130
1,3,pH,735
1,3,mood,fine
2,,age,70
3,30,HR,70
"""
OUTCOMES = "stay,patient,hospital,death_hours,sex\n1,a,yes,100,F\n2,a,0,,M\n3,b,1,200,\n"


def value(cohort, stay, variable, part=""):
    return cohort.columns((Attribute(variable, part),))[cohort.row_of(stay), 0]


@pytest.fixture
def table(tmp_path):
    def read(events=EVENTS, outcomes=OUTCOMES, **options):
        (tmp_path / "events.csv").write_text(events)
        (tmp_path / "outcomes.csv").write_text(outcomes)
        return read_cohort(tmp_path, **options)

    return read


def test_a_long_table_is_aggregated_and_all_that_is_left_out_is_counted(table):
    cohort = table()
    assert value(cohort, 1, "heart_rate", "hour 1") == 85.25
    assert value(cohort, 1, "temperature", "hour 24") == 37
    assert [value(cohort, 1, "sodium", part) for part in ("minimum", "mean", "last", "count")] == [130, 135, 140, 2]
    assert np.isnan(value(cohort, 1, "ph", "mean"))
    assert [value(cohort, 2, "age"), value(cohort, 2, "male"), value(cohort, 1, "male")] == [70, 1, 0]
    assert [cohort.outcomes[name].tolist() for name in ("hospital", "days-2-7")] == [[1, 0], [1, 0]]
    assert cohort.notes == (
        "1 values of unknown variables: mood (1)",
        "2 values from outside the first 24 hours",
        "1 impossible values: ph (1)",
        "1 stays dropped for having no usable value",
    )


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Ward 5\n\n" + text.upper().replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",0.5,", ",00:30,").replace(",", "\t"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_cohort(table, respell):
    np.testing.assert_array_equal(table(respell(EVENTS)).values, table().values)


@pytest.mark.parametrize(
    ("row", "other"),
    [
        ("1;1.5;urine;1,200", "7.25"),
        ("1.0;1,5;urine;1.200", "7,25"),
        ("1;2 Mar 2020 11:30;urine;1 200", "7"),
        ("1;02.03.2020 11:30;urine;１２００", "7"),
        ("1;43892.5;urine;1,200.0", "7.350"),
    ],
)
def test_numbers_and_dates_as_people_write_them(table, row, other):
    cohort = table(f"stay;time;variable;value\n{row}\n1;1;ph;{other}", "stay,admitted\n1,2020-03-02 10:00")
    assert (cohort.stays.tolist(), value(cohort, 1, "urine", "total"), cohort.notes) == (["1"], 1200, ())


def test_dates_count_from_admission_and_dataframes_work():
    events = pd.DataFrame({"stay": [7], "time": [pd.Timestamp("2020-03-02 01:10")], "variable": ["HR"], "value": [60]})
    cohort = read_cohort(events, pd.DataFrame({"stay": [7], "admitted": ["2020/03/01 22:00"], "died": [True]}))
    assert value(cohort, 7, "heart_rate", "hour 4") == 60


@pytest.mark.parametrize(
    ("events", "outcomes", "cause"),
    [
        ("stay,variable,value\n1,HR,3", OUTCOMES, "no column 'time'"),
        (EVENTS + "1,03/04/2020 10:00,HR,80", OUTCOMES, "line 12: .* day or month first"),
        ('stay,time,variable,value\n1,1,urine,"1,200"', OUTCOMES, "decimal point or separate thousands"),
        (EVENTS + "1,1,HR,80,5", OUTCOMES, "more cells"),
        (EVENTS, OUTCOMES + "1,a,no,,", "listed before"),
        (EVENTS, OUTCOMES + "4,a,perhaps,,", "'perhaps' is neither"),
        ("stay,time,variable,value\n", "stay\n", "no stay with a usable value"),
    ],
)
def test_what_cannot_be_read_surely_is_refused(table, events, outcomes, cause):
    with pytest.raises(InputError, match=cause):
        table(events, outcomes)


def test_users_add_variables(table, tmp_path):
    (tmp_path / "mine.toml").write_text('[mood]\nkind = "measured"\nrange = [0, 2]\nwords = { fine = 2 }')
    assert value(table(variables=tmp_path / "mine.toml"), 1, "mood", "last") == 2


def test_physionet_gives_the_same_packed_and_unpacked(tmp_path):
    record = (
        b"Time,Parameter,Value\n00:00,RecordID,11\n00:00,Height,-1\n00:00,ICUType,3\n01:30,NISysABP,120\n48:00,HR,70\n"
    )
    (tmp_path / "set-a").mkdir()
    (tmp_path / "set-a/11.txt").write_bytes(record)
    (tmp_path / "Outcomes-a.txt").write_text("RecordID,Survival,In-hospital_death\n11,7,0\n12,-1,0\n")
    with tarfile.open(tmp_path / "set-a.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo("set-a/11.txt")
        entry.size = len(record)
        archive.addfile(entry, io.BytesIO(record))
    for path in (tmp_path, tmp_path / "set-a", tmp_path / "set-a.tar.gz"):
        cohort = read_cohort(path)
        assert [value(cohort, 11, "systolic_bp", part) for part in ("hour 2", "count")] == [120, 1]
        assert value(cohort, 11, "icu_type", "medical") == 1
        assert np.isnan(value(cohort, 11, "height"))
        assert [cohort.outcomes[name].tolist() for name in ("hospital", "days-2-7")] == [[0], [1]]


MIMIC = {
    "PATIENTS.csv": "SUBJECT_ID,GENDER,DOB,DOD\n1,F,1850-01-01 00:00:00,\n2,M,2100-01-01 00:00:00,\n",
    "ADMISSIONS.csv": "SUBJECT_ID,HADM_ID,DEATHTIME,ETHNICITY,HOSPITAL_EXPIRE_FLAG\n"
    "1,10,2150-01-03 00:00:00,WHITE - RUSSIAN,1\n"
    "2,20,,UNKNOWN/NOT SPECIFIED,0\n2,21,2151-01-01 09:00:00,ASIAN,1\n",
    "icustays.csv": "subject_id,hadm_id,icustay_id,intime\n1,10,100,2150-01-01 00:00:00\n2,20,200,2150-01-01 00:00:00\n"
    "2,21,201,2151-01-01 00:00:00\n",
    "DIAGNOSES_ICD.csv": "HADM_ID,ICD9_CODE\n10,4321\n10,4019\n20,0431\n21,431\n",
    "CHARTEVENTS.csv.gz": "SUBJECT_ID,ICUSTAY_ID,ITEMID,CHARTTIME,VALUE,VALUENUM,ERROR\n"
    '1,100,211,2150-01-01 00:10:00,"a, b",70,\n1,100,220045,2150-01-01 01:10:00,80,80,0\n'
    "1,100,220045,2150-01-01 02:10:00,99,99,1\n1,100,678,2150-01-01 00:10:00,104,104,\n"
    "1,100,211,2150-01-02 00:10:00,60,60,\n",
    "LABEVENTS.csv": "SUBJECT_ID,ITEMID,CHARTTIME,VALUENUM\n2,50983,2151-01-01 03:00:00,150\n",
}


def test_mimic_gives_the_papers_cohort_from_both_charting_systems(tmp_path):
    for name, text in MIMIC.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    cohort = read_cohort(tmp_path)
    assert cohort.stays.tolist() == ["100", "201"]
    assert [value(cohort, 100, "heart_rate", part) for part in ("hour 1", "hour 2", "count")] == [70, 80, 2]
    assert [
        value(cohort, 100, *a) for a in (["temperature", "hour 1"], ["age"], ["hypertension"], ["race", "white"])
    ] == [40, 90, 1, 1]
    assert cohort.labelled("days-2-7").outcomes["days-2-7"].tolist() == [1]  # the other died in the first day
    assert "OUTPUTEVENTS is not in the folder, so its variables are missing" in cohort.notes
    everyone = read_cohort(tmp_path, diagnoses=["all"])
    assert [value(everyone, stay, "sodium", "count") for stay in (200, 201)] == [0, 1]
