"""MIMIC-III's own tables, as CSV or csv.gz. The event tables are scanned, and only the cohort's rows are kept."""

from collections.abc import Sequence
from pathlib import Path

from llm_explainer.core.errors import InputError
from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.data.events import Events

STROKE = ("430", "431", "436", "432.0", "432.1", "432.9")
OLDEST = 90  # birth dates of those over 89 are shifted by about 300 years
_TABLE = "read_csv(?, header = true, all_varchar = true, delim = ',', quote = '\"')"
# The field of a variable that lists its items, the column of values, what ties a row to a stay, and valid rows.
_EVENTS = {
    "chartevents": ("chart_items", "valuenum", "e.icustay_id = stay", "e.error IS DISTINCT FROM '1'"),
    "labevents": ("lab_items", "valuenum", "e.subject_id = patient", "true"),
    "outputevents": ("output_items", "value", "e.icustay_id = stay", "e.iserror IS DISTINCT FROM '1'"),
}


def tables_in(folder: Path) -> dict[str, str]:
    files = sorted(folder.glob("*"), reverse=True) if folder.is_dir() else []
    return {f.name.lower().partition(".")[0]: str(f) for f in files if f.name.lower().endswith((".csv", ".csv.gz"))}


def read_mimic(folder: Path, diagnoses: Sequence[str], events: Events) -> None:
    tables = tables_in(folder)
    for name in ("icustays", "admissions", "patients", "diagnoses_icd"):
        if name not in tables:
            raise InputError(f"{folder} lacks MIMIC-III's table {name.upper()}")
        events.all(f"CREATE TABLE {name} AS FROM {_TABLE}", tables[name])
    _choose_stays(events, diagnoses)
    _add_demographics(events)
    for name, (field, column, belongs, valid) in _EVENTS.items():
        if name not in tables:
            events.notes.append(f"{name.upper()} is not in the folder, so its variables are missing")
            continue
        items = [(str(item), key) for key, variable in events.variables.items() for item in getattr(variable, field)]
        events.all("CREATE OR REPLACE TABLE items (itemid TEXT, name TEXT)")
        events.insert("items", list(zip(*items, strict=True)))
        events.all(
            f"""INSERT INTO events SELECT stay, epoch(e.charttime::TIMESTAMP - admitted) / 3600 AS hours, name,
                try_cast(e.{column} AS DOUBLE)
            FROM {_TABLE} e JOIN items USING (itemid) JOIN chosen ON {belongs}
            WHERE {valid} AND hours >= 0 AND hours < {HOURS}""",
            tables[name],
        )


def _choose_stays(events: Events, diagnoses: Sequence[str]) -> None:
    events.all(
        """CREATE TABLE chosen AS SELECT icustay_id AS stay, i.subject_id AS patient, hadm_id, gender, ethnicity,
            intime::TIMESTAMP AS admitted, hospital_expire_flag::INT AS hospital,
            date_sub('year', dob::TIMESTAMP, admitted) AS age,
            epoch(coalesce(deathtime, dod)::TIMESTAMP - admitted) / 3600 AS died_after
        FROM icustays i JOIN admissions USING (hadm_id) JOIN patients p ON p.subject_id = i.subject_id
        WHERE ? OR hadm_id IN (SELECT hadm_id FROM diagnoses_icd WHERE list_contains(?, icd9_code))""",
        list(diagnoses) == ["all"],
        [code.replace(".", "").upper() for code in diagnoses],
    )
    events.note(
        "stays left out for their diagnoses",
        "SELECT count(*), NULL FROM icustays ANTI JOIN chosen ON icustay_id = stay",
    )
    events.all(
        f"""INSERT INTO stays SELECT stay, patient, if(died_after < {HOURS}, NULL, hospital),
            if(died_after < {HOURS}, NULL, coalesce(died_after <= 168, false)::INT) FROM chosen"""
    )


def _add_demographics(events: Events) -> None:
    races = " ".join(
        f"WHEN ethnicity ILIKE '{race}%' THEN {number}"
        for number, race in enumerate(("white", "black", "hispanic", "asian"), 1)
    )
    unknown = "WHEN regexp_matches(ethnicity, 'UNKNOWN|UNABLE|DECLINED') THEN NULL"
    columns = {
        "age": f"if(age > {OLDEST}, {OLDEST}, age)",
        "male": "gender = 'M'",
        "race": f"CASE {races} {unknown} ELSE 5 END",
    }
    for name, expression in columns.items():
        events.all(f"INSERT INTO events SELECT stay, 0, ?, {expression} FROM chosen", name)
    for name, variable in events.variables.items():
        if variable.icd9:
            coded = "SELECT hadm_id FROM diagnoses_icd, unnest(?) AS codes(code) WHERE starts_with(icd9_code, code)"
            events.all(
                f"INSERT INTO events SELECT stay, 0, ?, hadm_id IN ({coded}) FROM chosen", name, list(variable.icd9)
            )
