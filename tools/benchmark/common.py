"""What several measures need: texts, timing, the mock server, and the tables of reports."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tiktoken
from mock_openai import MockOpenAI, scores
from scipy import stats

from benchmark.records import cell
from llm_explainer import explain

_SCHEME_THAT_ONLY_ASKS = """
format = 1
description = "The LLM gives the scores at once."
unit = "token"
steps = [{ kind = "attribute", template = "ask.j2", batch = 1000, max_tokens = 200, max_tokens_per_unit = 40 }]
"""


def read_rows(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


def read_texts(path):
    return [row["text"] for row in read_rows(path)]


def timed(function, *arguments, **options):
    start = time.perf_counter()
    answer = function(*arguments, **options)
    return time.perf_counter() - start, answer


def billing_mock():
    """A mock server that counts tokens as GPT-4o does."""
    vocabulary = tiktoken.get_encoding("o200k_base")
    return MockOpenAI(lambda text: len(vocabulary.encode_ordinary(text)), keep_requests=False)


def free_llm(server):
    """The options of `explain` that make it talk to a mock server at no cost."""
    return {"llm": "mock", "base_url": server.url, "price": 0, "context": 100_000}


def own_server(base_url, context=8192):
    return {"base_url": base_url, "price": 0, "context": context, "timeout": 3600} if base_url else {}


def faithfulness_of(values, text, model, **options):
    """Score a given explanation of label 1, by having the mock state it in a scheme that does not probe."""
    with MockOpenAI(keep_requests=False) as server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "scheme.toml").write_text(_SCHEME_THAT_ONLY_ASKS)
        for template in ("ask.j2", "correction.j2"):
            Path(folder, template).write_text("Give the scores.")
        server.behaviour = lambda _: scores(enumerate(values))
        return explain(text, model, folder, target=1, cache=False, **free_llm(server), **options).faithfulness.main


def report_tables(folder, names):
    """Some of the CSV tables that lie beside a report, by name."""
    tables = {name: pd.read_csv(folder / "report" / f"{name}.csv", encoding="utf-8-sig") for name in names}
    return {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}


def mean_with_margin(values):
    """The mean, and half the width of its 95% t-interval."""
    margin = f" ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.3f}" if len(values) > 1 else ""
    return f"{np.mean(values):z.3f}{margin}"


def with_margin(interval):
    mean, low, high, _ = interval
    return None if mean is None else f"{mean:z.2f}" + ("" if low is None else f" ± {(high - low) / 2:.2f}")


def with_margins(rows):
    """A report's table in which the four columns of each interval become one."""

    def shown(row, column):
        low, high = row.get(f"{column} low"), row.get(f"{column} high")
        return row[column] if low is None else f"{cell(row[column])} ± {(high - low) / 2:.3f}"

    columns = [column for column in rows[0] if not column.endswith((" low", " high", " n"))]
    return [{column: shown(row, column) for column in columns} for row in rows]
