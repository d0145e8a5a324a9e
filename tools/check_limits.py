"""Tries each stated limit, just within it and far past it, in a process whose memory and time are capped."""

import argparse
import gzip
import json
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import openpyxl
import trivial
from command import measured
from mock_openai import MockOpenAI, Response, careful_reply, completion
from provenance import ROOT, fill_in, save_baseline, table

from llm_explainer import run

GIGABYTES, SECONDS = 3, 120
CHEAP = ["--model", "trivial:predict"]
FINISHED, REFUSED = (0,), (1, 2, 4, 5)


def words(count, length=4):
    return " ".join(f"w{n % 997}".ljust(length, "x") for n in range(count))


def written(path, *parts):
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(parts)
    return path


def texts(folder, model):
    for name, text, given, expected in (
        ("1,000,000 characters in 10,000 words, default baselines", words(10_000, 99), CHEAP, FINISHED),
        ("1,000,000 characters, for a transformer", words(200_000), ["--model", model], FINISHED),
        ("10,001 words", words(10_001), CHEAP, REFUSED),
        ("100,000,000 characters", "a" * 10**8, CHEAP, REFUSED),
    ):
        methods = "rank-search,shap,occlusion" if given is CHEAP else "attention"
        yield (
            f"a text of {name}",
            ["explain", "-", *given, "--method", methods],
            expected,
            written(folder / "text", text),
        )


def spreadsheet(path, *, cell="A2", padding=0):
    book, plain = openpyxl.Workbook(), path.with_suffix(".zip")
    book.active["A1"], book.active["A2"], book.active[cell] = "text", "good", "bad"
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            with target.open(name, "w", force_zip64=True) as file:
                start, end, rest = source.read(name).partition(b"</sheetData>")
                file.write(start)
                for row in range(3, 3 + padding * bool(end)):
                    file.write(b'<row r="%d"><c t="inlineStr"><is><t>%s</t></is></c></row>' % (row, b"good " * 2000))
                file.write(end + rest)
    return path


def files(folder):
    def dry(name, path, expected):
        return name, ["run", path, *CHEAP, "--method", "random", "--dry-run"], expected

    yield dry("a line of 19,000,000 characters", written(folder / "a.csv", "text\ngood\n", "a" * 19 * 10**6), FINISHED)
    yield dry("a gzipped line of 2 GB", written(folder / "a.csv.gz", "text\n", *["a" * 10**6] * 2000), REFUSED)
    cell = ["a" * 999 + "\n"] * 2 * 10**6
    yield dry("a quoted cell of 2 GB", written(folder / "b.csv.gz", 'text\n"', *cell), REFUSED)
    yield dry("a JSON list of 2 GB", written(folder / "a.json.gz", "[\n", *[f'"{"a" * 996}",\n'] * 2 * 10**6), REFUSED)
    yield dry("an RIS record of 2 GB", written(folder / "a.ris.gz", "TY  - JOUR\nAB  - a\n", *cell), REFUSED)
    (folder / "texts").mkdir()
    written(folder / "texts/a.txt", *cell)
    yield dry("a folder with a text file of 2 GB", folder / "texts", REFUSED)
    shutil.rmtree(folder / "texts")
    yield dry("a spreadsheet that unpacks to 1.9 GB", spreadsheet(folder / "a.xlsx", padding=189_000), FINISHED)
    yield dry("a spreadsheet that unpacks to 4 GB", spreadsheet(folder / "a.xlsx", padding=400_000), REFUSED)
    yield dry(
        "a spreadsheet with a stray cell at XFD1048576", spreadsheet(folder / "a.xlsx", cell="XFD1048576"), REFUSED
    )


def schemes(folder):
    own = Path(shutil.copytree(ROOT / "prompts/grounded/v1", folder / "own"))
    loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}BODY" + "{% endfor %}" * 3
    for name, source, expected in (
        ("of 100 kB", "{{ count }} " * 8300, FINISHED),
        ("of 1 GB", " " * 10**9, REFUSED),
        ("that would write 1 TB", loops.replace("BODY", "a"), REFUSED),
        ("that would loop for a day", loops.replace("BODY", ""), REFUSED),
    ):
        written(own / "round.j2", source)
        yield f"a template {name}", ["schemes", "check", own], expected
    check = ["schemes", "check", "grounded", "--llm", "gpt-6-luna", "--criteria"]
    yield "1 MB of criteria", [*check, written(folder / "criteria", "The trial was randomised\n" * 39_000)], FINISHED
    yield "1 GB of criteria", [*check, written(folder / "criteria", *["a" * 10**6] * 1000)], REFUSED


def replies(server):
    talk = ["explain", "a good trial", *CHEAP, "--method", "paper-token", "--no-cache", "--llm", "mock"]
    talk += ["--base-url", server.url, "--price", 0, "--context", 100_000]
    for name, response in (
        ("a reply of 15 MB, all lists", completion(calls=[[[0]] * 3_700_000])),
        ("a reply of 2 GB", Response(b" " * 2 * 10**9)),
        ("an error of 2 GB", Response(b" " * 2 * 10**9, status=400)),
    ):
        server.script.extend([careful_reply, response])
        yield name, talk, REFUSED


def cassettes(folder):
    usual = json.loads((ROOT / "cassettes/paper-token.json").read_text())
    more = {f"mask {n},{n + 2},{n + 4}-{n + 9}": [-4.123456789012345, 4.123456789012345] for n in range(99, 2_200_000)}
    last = {"keeps": 200_000, "adds": [], "reply": {"message": {"role": "assistant"}, "model": ""}}
    for name, changes, expected in (
        ("190 MB of answers", {"answers": usual["answers"] | more}, FINISHED),
        ("400 MB", {"llm": " " * 4 * 10**8}, REFUSED),
        ("200,000 exchanges that each keep all before", {"exchanges": usual["exchanges"] + [last] * 200_000}, REFUSED),
        ("5,000,000 faulty exchanges", {"exchanges": [0] * 5_000_000}, REFUSED),
    ):
        yield f"a cassette of {name}", ["replay", written(folder / "a.json", json.dumps(usual | changes))], expected


def stored(folder):
    run(["a good trial"], folder / "run", trivial.predict, ["occlusion"])
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b" " * 10**6) for _ in range(5000)) + packer.flush()
    with closing(sqlite3.connect(folder / "run/run.sqlite")) as database, database:
        database.execute("UPDATE results SET explanation = ?", [packed])
    yield "a stored result that unpacks to 5 GB", ["report", folder / "run"], REFUSED


def tried(name, arguments, expected, standard_input=None):
    done = measured(arguments, gigabytes=GIGABYTES, seconds=SECONDS, standard_input=standard_input)
    clean = done.code in expected and "Traceback" not in done.errors and "out of memory" not in done.errors
    outcome = f"**failed** ({done.code})" if not clean else "refused" if done.code else "finished"
    print(name, outcome, round(done.seconds, 1), done.megabytes, done.errors[-200:].strip(), sep=" | ", flush=True)
    return [name, outcome, f"{done.seconds:.1f}", f"{done.megabytes:,}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model.resolve()
    with tempfile.TemporaryDirectory() as scratch, MockOpenAI(keep_requests=False) as server:
        folder = Path(scratch)
        kinds = texts(folder, model), files(folder), schemes(folder), replies(server), cassettes(folder), stored(folder)
        rows = [tried(*case) for kind in kinds for case in kind]
    header = ["input", "outcome", "seconds", "peak MB"]
    fill_in("limits.md", "limits", table(header, rows), save_baseline("limits", [header, *rows]))


if __name__ == "__main__":
    main()
