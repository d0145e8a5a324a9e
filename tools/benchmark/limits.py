"""Tries each stated limit, just within it and far past it, in a process whose memory and time are capped."""

import gzip
import json
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from functools import partial
from pathlib import Path

import openpyxl
from benchmark.process import TRIVIAL, run_command
from benchmark.work import ROOT
from mock_openai import MockOpenAI, Response, careful_reply, completion

capped = partial(run_command, gigabytes=3, seconds=120, may_fail=True)
MEGABYTE, MEGABYTE_OF_LINES = "a" * 10**6, ("a" * 999 + "\n") * 1000
LOOPS = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}BODY" + "{% endfor %}" * 3


def written(path, part, times=1, start=""):
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines([start, *[part] * times])
    return path


def text(folder, words, length, method="rank-search,shap,occlusion", model="trivial:predict"):
    file = written(folder / "text", " ".join(f"w{number % 997}".ljust(length, "x") for number in range(words)))
    return capped("explain", "-", "--model", model, "--method", method, input_file=file)


def input_file(folder, name, start, part, times):
    """A text file is read as a document of its folder, and any other file by itself."""
    file = written(folder / name, part, times, start)
    return capped("run", folder if file.suffix == ".txt" else file, *TRIVIAL, "--method", "random", "--dry-run")


def spreadsheet(folder, last_cell, extra_rows):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active[last_cell] = "text", "good", "bad"
    book.save(folder / "small.xlsx")
    large = zipfile.ZipFile(folder / "large.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with zipfile.ZipFile(folder / "small.xlsx") as small, large:
        for name in small.namelist():
            start, end_of_rows, rest = small.read(name).partition(b"</sheetData>")
            with large.open(name, "w", force_zip64=True) as file:
                file.write(start)
                for row in range(3, 3 + extra_rows) if end_of_rows else ():
                    file.write(b'<row r="%d"><c t="inlineStr"><is><t>%s</t></is></c></row>' % (row, b"good " * 2000))
                file.write(end_of_rows + rest)
    return capped("run", folder / "large.xlsx", *TRIVIAL, "--method", "random", "--dry-run")


def template(folder, part, times=1):
    shutil.copytree(ROOT / "prompts/grounded/v1", folder / "own")
    return capped("schemes", "check", written(folder / "own/round.j2", part, times).parent)


def criteria(folder, part, times):
    file = written(folder / "criteria", part, times)
    return capped("schemes", "check", "grounded", "--llm", "gpt-6-luna", "--criteria", file)


def reply(_folder, make_response):
    with MockOpenAI(keep_requests=False) as server:
        server.script.extend([careful_reply, make_response()])
        llm = ["--llm", "mock", "--base-url", server.url, "--price", 0, "--context", 100_000]
        return capped("explain", "a good trial", *TRIVIAL, "--method", "paper-token", "--no-cache", *llm)


def cassette(folder, answers=0, exchanges=(), spaces=0):
    """Replay a committed cassette to which answers, exchanges or spaces were added."""
    tape = json.loads((ROOT / "cassettes/paper-token.json").read_text())
    for n in range(99, answers):
        tape["answers"][f"mask {n},{n + 2},{n + 4}-{n + 9}"] = [-4.123456789012345, 4.123456789012345]
    tape["exchanges"] += exchanges
    tape["llm"] += " " * spaces
    return capped("replay", written(folder / "cassette.json", json.dumps(tape)))


def stored_result(folder):
    run_command("run", written(folder / "a.csv", "text\ngood\n"), *TRIVIAL, "--out", folder / "run")
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b" " * 10**6) for _ in range(5000)) + packer.flush()
    with closing(sqlite3.connect(folder / "run/run.sqlite")) as database, database:
        database.execute("UPDATE results SET explanation = ?", [packed])
    return capped("report", folder / "run")


def cases(model):
    """For each outcome, the inputs that must have it: a function that makes and tries one, and its arguments."""
    keeps_all = {"keeps": 200_000, "adds": [], "reply": {"message": {"role": "assistant"}, "model": ""}}
    finished = {
        "a text of 1,000,000 characters in 10,000 words, default baselines": (text, 10_000, 99),
        "a text of 1,000,000 characters, for a transformer": (text, 200_000, 4, "attention", model),
        "a line of 19,000,000 characters": (input_file, "a.csv", "text\ngood\n", MEGABYTE, 19),
        "a spreadsheet that unpacks to 1.9 GB": (spreadsheet, "A2", 189_000),
        "a template of 100 kB": (template, "{{ count }} ", 8300),
        "1 MB of criteria": (criteria, "The trial was randomised\n", 39_000),
        "a cassette of 190 MB of answers": (cassette, 2_200_000),
    }
    refused = {
        "a text of 10,001 words": (text, 10_001, 4),
        "a text of 100,000,000 characters": (text, 1, 10**8),
        "a gzipped line of 2 GB": (input_file, "a.csv.gz", "text\n", MEGABYTE, 2000),
        "a quoted cell of 2 GB": (input_file, "a.csv.gz", 'text\n"', MEGABYTE_OF_LINES, 2000),
        "a JSON list of 2 GB": (input_file, "a.json.gz", "[\n", f'"{"a" * 996}",\n', 2 * 10**6),
        "an RIS record of 2 GB": (input_file, "a.ris.gz", "TY  - JOUR\nAB  - a\n", MEGABYTE_OF_LINES, 2000),
        "a folder with a text file of 2 GB": (input_file, "a.txt", "", MEGABYTE_OF_LINES, 2000),
        "a spreadsheet that unpacks to 4 GB": (spreadsheet, "A2", 400_000),
        "a spreadsheet with a stray cell at XFD1048576": (spreadsheet, "XFD1048576", 0),
        "a template of 1 GB": (template, MEGABYTE, 1000),
        "a template that would write 1 TB": (template, LOOPS.replace("BODY", "a")),
        "a template that would loop for a day": (template, LOOPS.replace("BODY", "")),
        "1 GB of criteria": (criteria, MEGABYTE, 1000),
        "a reply of 15 MB, all lists": (reply, lambda: completion(calls=[[[0]] * 3_700_000])),
        "a reply of 2 GB": (reply, lambda: Response(b" " * 2 * 10**9)),
        "an error of 2 GB": (reply, lambda: Response(b" " * 2 * 10**9, status=400)),
        "a cassette of 400 MB": (cassette, 0, [], 4 * 10**8),
        "a cassette of 200,000 exchanges that each keep all before": (cassette, 0, [keeps_all] * 200_000),
        "a cassette of 5,000,000 faulty exchanges": (cassette, 0, [0] * 5_000_000),
        "a stored result that unpacks to 5 GB": (stored_result,),
    }
    return {"finished": finished, "refused": refused}


def tried(parent, name, function, *arguments):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        done = function(Path(folder), *arguments)
    print(done["errors"][-200:], flush=True)
    crashed = done["code"] not in (0, 1, 2, 4, 5) or "Traceback" in done["errors"] or "out of memory" in done["errors"]
    outcome = f"**failed** ({done['code']})" if crashed else "refused" if done["code"] else "finished"
    return {"input": name, "outcome": outcome, "seconds": f"{done['seconds']:.1f}", "peak MB": f"{done['megabytes']:,}"}


def measure_limits(work, model, *, only=""):
    """Each stated limit, tried under a cap on memory and time."""
    for expected, inputs in cases(model).items():
        for name in [name for name in inputs if only in name]:
            row = work.piece(name, tried, work.folder, name, *inputs[name])
            work.check(row["outcome"] == expected, f"{name} is {expected}")
    work.check(work.pieces, "some input is tried")
    yield list(work.pieces.values())
