"""Damaged and hostile files give our own errors, quickly, or a result."""

import json
import random
import shutil
import sqlite3
import tomllib
import tracemalloc
import zlib
from contextlib import closing, suppress

import pytest
import tiny
from mock_openai import Response, careful_reply, completion
from pydantic import ValidationError

import llm_explainer
from llm_explainer import ExplainerError, Run, run, write_report
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.core.example import Window
from llm_explainer.explainers.schemes import sandbox
from llm_explainer.llm import remote as remote_module

JUNK = [None, True, -1, 0, 10**30, 1e308, "", "x", "\ud83d", "../x", [], [[]], [-1, 99], {}, {"a": 1}]


def damaged(data, generator):
    """A copy of JSON data with one part replaced or removed, at a depth drawn evenly."""
    if not (isinstance(data, dict | list) and data) or generator.random() < 0.12:
        return generator.choice(JUNK)
    data = data.copy()
    key = generator.choice(list(data) if isinstance(data, dict) else range(len(data)))
    if generator.random() < 0.12:
        del data[key]
    else:
        data[key] = damaged(data[key], generator)
    return data


def assert_fair_shares(accepted, refused, tried):
    """Refusing everything would avoid crashes too. The bounds are loose, since the shares move with every new field."""
    assert accepted >= 0.03 * tried, f"only {accepted} of {tried} damaged inputs gave a result"
    assert refused >= 0.2 * tried, f"only {refused} of {tried} damaged inputs were refused"


def test_cassettes(converse, planted, tmp_path):
    converse("good bad film", "grounded", planted, record=tmp_path / "tape.json", score=True)
    whole = json.loads((tmp_path / "tape.json").read_text())
    assert llm_explainer.replay(tmp_path / "tape.json")[0].units
    accepted = 0
    for seed in range(400):
        (tmp_path / "tape.json").write_text(json.dumps(damaged(whole, random.Random(seed))))
        with suppress(ExplainerError):
            assert llm_explainer.replay(tmp_path / "tape.json")[0].units
            accepted += 1
    assert_fair_shares(accepted, 400 - accepted, 400)


@pytest.mark.parametrize("method", ["grounded", "paper-token", "llm-partition"])
def test_replies(converse, server, method):
    generator = random.Random(0)

    def reply(body):
        answer = careful_reply(body).body
        message = answer["choices"][0]["message"]
        holder, key = (
            (message["tool_calls"][0]["function"], "arguments") if message["tool_calls"] else (message, "content")
        )
        if holder[key].startswith("{") and generator.random() < 0.8:
            holder[key] = json.dumps(damaged(json.loads(holder[key]), generator))
            return Response(answer)
        return Response(json.dumps(damaged(answer, generator)).encode())

    server.behaviour = careful_reply
    assert not any(converse("good bad film", method, cache=False).conversation.faults.values())
    server.behaviour, results = reply, []
    for _ in range(25):
        with suppress(ExplainerError):
            results.append(converse("good bad film", method, cache=False))
    assert all(result.model_dump_json() for result in results)
    # A refused reply need not end the conversation: it can be counted as a fault, and corrected or left out.
    faultless = sum(not any(result.conversation.faults.values()) for result in results)
    assert_fair_shares(len(results), 25 - faultless, 25)


@pytest.mark.parametrize("name", ["grounded", "paper-token"])
def test_scheme_files(cli, root, tmp_path, name):
    folder = shutil.copytree(root / "prompts" / name / "v1", tmp_path / "mine")
    lines = (folder / "scheme.toml").read_text().splitlines()
    assert tomllib.loads("\n".join(lines))
    assert cli("schemes", "check", folder)[0] == 0
    accepted = 0
    for generator in map(random.Random, range(60)):
        place, changed = generator.randrange(len(lines)), list(lines)
        key = lines[place].partition("=")[0]
        changed[place] = generator.choice(["", generator.choice(lines), f"{key}= {json.dumps(generator.choice(JUNK))}"])
        (folder / "scheme.toml").write_text("\n".join(changed))
        code = cli("schemes", "check", folder)[0]
        assert code in (0, 2)
        accepted += code == 0
    assert_fair_shares(accepted, 60 - accepted, 60)


@pytest.mark.parametrize(
    "template",
    [
        "{{ 9 ** 999999999 }}",
        "{{ 'a' * 99999999999 }}",
        "{{ 'a'.ljust(99999999999) }}",
        "{{ 'a' | center(99999999999) }}",
        "{{ '%99999999999s' | format('a') }}",
        "{{ '%99999999999s' % 'a' }}",
        "{% set a = [units, units] %}",
        "{{ '\"'" + " | quoted" * 50 + " }}",
        "{{ range(99999) | join(range(99999) | join) }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ lipsum(99999999) }}",
    ],
    ids=lambda template: template[:24],
)
def test_a_template_cannot_exhaust_time_or_memory(converse, own_scheme, monkeypatch, template):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.3)
    (own_scheme / "define.j2").write_text(template)
    with pytest.raises(InputError, match=r"define\.j2"):
        converse(method=own_scheme)


def test_an_endless_reply_is_refused(converse, server, monkeypatch):
    monkeypatch.setattr(remote_module, "MAX_REPLY_BYTES", 1000)
    server.behaviour = lambda body: Response(b" " * 2000)
    with pytest.raises(LLMError, match="more than 1,000 bytes"):
        converse()
    assert len(server.requests) == 1


def test_only_the_start_of_an_endless_error_is_read(converse, server):
    converse("good")  # so that no import is counted
    content = b"no " * 20_000_000
    server.behaviour = lambda body: Response(content, status=400)
    tracemalloc.start()
    try:
        with pytest.raises(LLMError, match="HTTP 400: no no no"):
            converse()
        assert tracemalloc.get_traced_memory()[1] < len(content)
    finally:
        tracemalloc.stop()


def test_a_call_with_absurdly_many_lists_is_corrected(converse, server):
    server.script.extend([None, completion(calls=[[[0]] * 50_001])])
    assert converse("good film", context=10**6).conversation.faults["malformed_json"] == 1


def test_a_million_faults_are_reported_as_one():
    with pytest.raises(ValidationError) as caught:
        Window(ids=["x"] * 10**6, type_ids=[0], owners=[0])
    assert caught.value.error_count() == 1


def test_a_cassette_cannot_multiply_its_messages(root, tmp_path):
    data = json.loads((root / "cassettes/grounded.json").read_text())
    data["exchanges"] += [data["exchanges"][-1] | {"keeps": 5000}] * 5000
    (tmp_path / "tape.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match="more than 10,000,000 messages"):
        llm_explainer.replay(tmp_path / "tape.json")


def test_run_folders(remote, tmp_path):
    run(["good film", "bad plot but good"], tmp_path / "whole", tiny.sentiment, ["grounded", "occlusion"], **remote)
    undamaged = shutil.copytree(tmp_path / "whole", tmp_path / "undamaged")
    assert len(Run.open(undamaged).to_dataframe()) == 4
    assert write_report(undamaged).exists()
    accepted = 0
    for seed in range(80):
        generator, folder = random.Random(seed), shutil.copytree(tmp_path / "whole", tmp_path / str(seed))
        table, column = generator.choice(
            [("results", "explanation")] * 3 + [("results", "transcript"), ("facts", "value")]
        )
        with closing(sqlite3.connect(folder / "run.sqlite")) as database, database:
            row, value = generator.choice(
                database.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL").fetchall()
            )
            text = json.dumps(damaged(json.loads(value if table == "facts" else zlib.decompress(value)), generator))
            value = text if table == "facts" else zlib.compress(text.encode())
            database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [value, row])
        with suppress(ExplainerError):
            assert len(Run.open(folder).to_dataframe()) == 4
            assert write_report(folder).exists()
            accepted += 1
    assert_fair_shares(accepted, 80 - accepted, 80)


def test_no_key_is_stored_or_shown(cli, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "very-secret-1234")
    server.script.extend([None, None, Response({"error": {"message": f"bad key {key}"}}, 400)])
    (tmp_path / "in.csv").write_text("text\ngood film\nbad plot\n")
    llm = ["--llm", "gpt-4o", "--base-url", server.url, "--api-key-env", "MY_KEY", "--max-cost", 1, "--concurrency", 1]
    code, *shown = cli("run", tmp_path / "in.csv", "--out", tmp_path / "run", "--model", "tiny:sentiment", *llm)
    cli("report", tmp_path / "run")
    assert (code, server.headers[0]["authorization"]) == (5, f"Bearer {key}")
    assert key not in "".join(shown)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and key.encode() in file.read_bytes()]
