"""Times the report at 200, 6,000 and 60,000 documents.

One small run is real, with the trivial classifier and the mock LLM; the larger ones repeat its stored results.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import trivial
from chromium import chromium
from command import measured
from corpus import read_texts
from mock_openai import MockOpenAI
from provenance import fill_in, save_baseline, table

from llm_explainer import run

METHODS = ["paper-index", "paper-token", "occlusion", "random"]


def repeat_results(folder, count):
    with closing(sqlite3.connect(folder / "run.sqlite")) as database, database:
        columns = ", ".join(row[1] for row in database.execute("PRAGMA table_info(results)") if row[1] != "document")
        (have,) = database.execute("SELECT count(*) FROM documents").fetchone()
        for number in range(have + 1, count + 1):
            places = [number, (number - 1) % have + 1]
            copy = "INSERT INTO documents SELECT ?1, 'copy ' || ?1, text, pair, label, grp, title_only"
            database.execute(f"{copy} FROM documents WHERE number = ?2", places)
            database.execute(f"INSERT INTO results SELECT ?1, {columns} FROM results WHERE document = ?2", places)


def measure(folder, browser):
    built, page = measured(["report", folder]), browser.new_page()
    assert built.code == 0
    start = time.perf_counter()
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("#methods .text")
    opened = time.perf_counter() - start
    page.close()
    return [
        f"{built.seconds:.1f}",
        built.megabytes,
        f"{(folder / 'report.html').stat().st_size / 1e6:.1f}",
        f"{opened:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("abstracts", help="for the 200 documents")
    parser.add_argument("reviews", help="for the larger runs")
    parser.add_argument("--counts", type=int, nargs="*", default=[6000, 60_000])
    given, rows = parser.parse_args(), []
    for kind, path, counts in (("abstracts", given.abstracts, [200]), ("reviews", given.reviews, given.counts)):
        documents = [{"text": text, "label": n % 2} for n, text in enumerate(read_texts(path)[:20])]
        with tempfile.TemporaryDirectory() as scratch, MockOpenAI(keep_requests=False) as server, chromium() as browser:
            folder, llm = Path(scratch) / "run", {"llm": "mock", "base_url": server.url, "price": 0, "context": 200_000}
            run(documents, folder, trivial.predict, METHODS, cache_dir=Path(scratch) / "cache", **llm)
            for count in counts:
                repeat_results(folder, count)
                rows.append([f"{count:,} {kind}", *measure(folder, browser)])
                print(rows[-1], flush=True)
    header = ["four methods on", "build, s", "peak memory, MB", "page, MB", "opens in, s"]
    fill_in("performance.md", "report", table(header, rows), save_baseline("report", [header, *rows]))


if __name__ == "__main__":
    main()
