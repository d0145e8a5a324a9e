"""The PhysioNet Challenge 2012: a file for each stay, in archives or unpacked, and Outcomes files."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from llm_explainer.core.errors import InputError, first_line
from llm_explainer.icu.data.events import Events

_RECORD = re.compile(r"(\d+)\.txt")
_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
MAX_RECORD_BYTES = 10_000_000


def parts_of(path: Path) -> list[Path]:
    """Its archives and record files; none if it is no such data."""
    files = [path] if path.is_file() else sorted([*path.glob("*"), *path.glob("set-*/*")])
    return [file for file in files if file.name.endswith(_ARCHIVES) or _RECORD.fullmatch(file.name)]


def read_physionet(path: Path, outcomes: Path | None, events: Events) -> None:
    joined, seen = events.scratch / "events.csv", set()
    with joined.open("wb") as file:
        for stay, content in (record for part in parts_of(path) for record in _records(part)):
            header, *lines = content.split() or [b""]
            if not header.endswith(b"Time,Parameter,Value") or len(content) > MAX_RECORD_BYTES:
                raise InputError(f"{path}: {stay}.txt is no record of Time,Parameter,Value")
            if stay not in seen:  # an archive may lie beside its unpacked copy
                seen.add(stay)
                file.write(b"".join(b"%s,%s\n" % (stay.encode(), line) for line in lines))
    events.all(
        """INSERT INTO events SELECT stay, split_part(time, ':', 1)::INT + split_part(time, ':', 2)::INT / 60, name,
            nullif(try_cast(value AS DOUBLE), -1)
        FROM read_csv(?, auto_detect = false, columns = {stay: TEXT, time: TEXT, name: TEXT, value: TEXT})
        WHERE coalesce(name, '') NOT IN ('RecordID', '')""",
        str(joined),
    )
    nearby = (file for folder in (path, path.parent) for file in sorted(folder.glob("[Oo]utcomes*.txt")))
    if tables := [str(file) for file in ([outcomes] if outcomes else nearby)]:
        events.all(
            """INSERT INTO stays SELECT DISTINCT RecordID, RecordID,
                "In-hospital_death"::INT, Survival::INT BETWEEN 1 AND 7
            FROM read_csv(?, all_varchar = true) WHERE RecordID IN (SELECT stay FROM events)""",
            tables,
        )


def _records(part: Path) -> Iterator[tuple[str, bytes]]:
    """Nothing is unpacked to disk, so the paths in an archive do not matter."""
    try:
        if name := _RECORD.fullmatch(part.name):
            yield name[1], part.read_bytes()
        elif part.suffix == ".zip":
            with zipfile.ZipFile(part) as zipped:
                for entry in zipped.namelist():
                    if name := _RECORD.fullmatch(Path(entry).name):
                        yield name[1], zipped.open(entry).read(MAX_RECORD_BYTES + 1)
        else:
            with tarfile.open(part) as archive:
                for member in archive:
                    name = _RECORD.fullmatch(Path(member.name).name)
                    if name and member.isfile() and (file := archive.extractfile(member)):
                        yield name[1], file.read(MAX_RECORD_BYTES + 1)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {part}: {first_line(error)}") from None
