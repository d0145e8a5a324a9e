"""A prompt as a classifier: its probabilities, its speed, its bill, and what is found in it."""

import json
import random
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTemplateInput
from mock_judge import FORM, Judge
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmark.answers import Remembering
from benchmark.common import billing_mock, faithfulness_of, mean_with_margin, read_rows, read_texts
from benchmark.faithfulness import both_labels, fresh_deletions, prediction_of
from benchmark.process import run_command, start_command
from llm_explainer import Run, audit, dry_run, explain, explain_prompt, load_classifier
from llm_explainer.core.example import TextInput

TASK, ONE_WORD = "You label restaurant reviews as positive or negative.", "Answer with one word."
SYSTEM, PROMPT = f"{TASK}\n{ONE_WORD}", "Review: {{ text }}\nSentiment:"
LABELS = ("negative", "positive")
CRITERIA = (
    "A review is positive if its author would come back, or would send a friend.",
    "A review is negative if its author regrets the visit, or warns others.",
    "The food counts most, then the service, and then the room and the price.",
    "If there is both praise and blame, go by the author's conclusion.",
)
USELESS = "Our office is closed on public holidays."
PROBABILITY_TOLERANCE = 0.05  # a server lists only 20 tokens, and so misses the rarer spellings of a label
MOST_WORDS = 14
LUNA = (0.10, 0.50)  # dollars per million tokens


def prompt_file(folder, llm, base_url="", system=SYSTEM, prompt=PROMPT, labels=LABELS):
    """With no address, the LLM runs in this process."""
    fields = {"llm": llm if base_url else f"embedded:{llm}", "labels": labels, "system": system, "prompt": prompt}
    fields |= {"base_url": base_url} | ({"price": 0, "context": 4096} if base_url and llm != "gpt-6-luna" else {})
    path = Path(tempfile.mkdtemp(dir=folder), "judge.toml")
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items() if value != ""))
    return path


def on_both(here, served, text):
    """The log-odds of the whole text and of two copies with words deleted, from each side."""
    example = here.encode(TextInput(text=text))
    masks = np.random.default_rng(len(text)).random((3, len(example.units))) < np.array([[0], [0.2], [0.6]])
    return [np.diff(side.logits(example, masks, "delete")).ravel().tolist() for side in (here, served)]


def measure_prompt_server(work, llm, base_url, texts, *, count=100, skip=0):
    """One prompt's probabilities in this process, and through a server that holds the same LLM.

    TEXTS are labelled restaurant reviews. Each is asked about whole, and with a fifth and three fifths deleted.
    --skip leaves out the first texts, such as those by which the tolerance was set.
    """
    here, served = (load_classifier(prompt_file(work.folder, llm, address)) for address in ("", base_url))
    chosen = both_labels(texts, skip + count, here)[skip:]
    labels = {row["text"]: int(row["label"]) for row in read_rows(texts)}
    odds = np.array([work.piece(f"text {n}", on_both, here, served, text) for n, text in enumerate(chosen)])
    truth, chances = [labels[text] for text in chosen], 1 / (1 + np.exp(-odds))
    yield [
        {f"{len(chosen)} reviews": name, "AUROC": roc_auc_score(truth, side), "accuracy": np.mean((side > 0) == truth)}
        for name, side in zip(("in this process", "through the server"), odds[:, :, 0].T, strict=True)
    ]
    apart = {"probability": np.abs(np.diff(chances, axis=1)), "log-odds": np.abs(np.diff(odds, axis=1))}
    yield [
        {f"difference on {each.size} texts": name}
        | {figure: f"{np.quantile(each, q):.4f}" for figure, q in (("median", 0.5), ("95%", 0.95), ("largest", 1))}
        for name, each in apart.items()
    ]
    yield f"The two decide differently on {int(np.diff(odds > 0, axis=1).sum())} of them."
    work.check(apart["probability"].max() <= PROBABILITY_TOLERANCE, f"probabilities agree to {PROBABILITY_TOLERANCE}")


class Captum:
    """LLMAttribution with FeatureAblation, with each word as a feature.

    Its target is one token, which costs it the least: the likeliest start of the label that lost. That of the label
    that won hardly moves, and gives it a far lower gap.
    """

    def __init__(self, llm, system):
        self._tokenizer, self._system = AutoTokenizer.from_pretrained(llm), system
        self._model = AutoModelForCausalLM.from_pretrained(llm, dtype=torch.float32).eval()
        self._attribution = LLMAttribution(FeatureAblation(self._model), self._tokenizer)

    @torch.no_grad()
    def prepared(self, example):
        text, lost = example.source.text, int(np.argmin(example.whole_logits))
        words = [text[start:end] for start, end in pairwise([0, *(unit.end for unit in example.units)])]
        starts = [ids[0] for ids in self._tokenizer([LABELS[lost], LABELS[lost].capitalize()])["input_ids"]]
        logits = self._model(**self._tokenizer(self._chat(text), return_tensors="pt")).logits[0, -1]
        target = torch.tensor([max(starts, key=logits.__getitem__)])

        @torch.no_grad()
        def scores():
            found = self._attribution.attribute(TextTemplateInput(self._chat, words, [""] * len(words)), target=target)
            return (found.seq_attr * (1 if lost else -1)).tolist()

        return scores

    def _chat(self, *words):
        turns = [("system", self._system), ("user", PROMPT.replace("{{ text }}", "".join(words).strip()))]
        turns = [{"role": role, "content": content} for role, content in turns]
        return self._tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)


def raced(classifier, captum, text, budgets):
    remembering, example = Remembering(classifier), classifier.encode(TextInput(text=text))

    def ours(method, calls=None):
        classifier.encode(TextInput(text="."))  # so that nothing of this text is left from the method before
        return lambda: explain(text, classifier, method, target=1, max_calls=calls, score=False, cache=False).scores

    def row(scores_of):
        start, scores = time.process_time(), scores_of()
        seconds = time.process_time() - start
        gap, deletions = faithfulness_of(scores, text, remembering).gap, fresh_deletions(remembering, example)
        return {"seconds": seconds, "gap": gap, "prediction": prediction_of(scores, *deletions)}

    rows = {"captum": row(captum.prepared(example)), "lrp": row(ours("lrp"))}
    return rows | {f"rank-search, {n or 'default'} calls": row(ours("rank-search", n or None)) for n in budgets}


def measure_prompt_speed(work, llm, texts, *, count=20, skip=0, budgets=(6, 0), criteria=0):
    """How soon a prompt in this process is explained as well as by captum's LLMAttribution with FeatureAblation.

    Times are the processor's, in fp32, without loading and scoring. A budget of 0 is the default, with its findings.
    --skip leaves out the first texts, such as those that were tuned on. --criteria 1 adds some to the prompt.
    """
    system = "\n".join([TASK, *(CRITERIA if criteria else ()), ONE_WORD])
    classifier, captum = load_classifier(prompt_file(work.folder, llm, system=system)), Captum(llm, system)
    chosen = both_labels(texts, skip + count, classifier)[skip:]
    explain(chosen[0], classifier, "lrp", score=False)  # the first passes lay out the weights
    found = [work.piece(f"text {n}", raced, classifier, captum, text, budgets) for n, text in enumerate(chosen)]

    def column(name, figure):
        return np.array([text[name][figure] for text in found])

    yield [
        {
            f"{len(found)} texts of {np.mean([len(text.split()) for text in chosen]):.0f} words": name,
            "seconds": f"{column(name, 'seconds').mean():.1f}",
            "times sooner": f"{column('captum', 'seconds').sum() / column(name, 'seconds').sum():.1f}",
            "gap": mean_with_margin(column(name, "gap")),
            "gap less captum's": mean_with_margin(column(name, "gap") - column("captum", "gap")),
            "prediction": mean_with_margin(column(name, "prediction")),
        }
        for name in found[0]
    ]


def paid_run(work, texts, cap, kills, judge):
    folder = Path(tempfile.mkdtemp(dir=work.folder))
    pd.DataFrame({"text": texts}).to_csv(source := folder / "in.csv", index_label="id")
    with billing_mock() as server:
        server.behaviour = judge
        prompt = f"Is this a randomised trial? {FORM}\n\nText: {{{{ text }}}}"
        file = prompt_file(folder, "gpt-6-luna", server.url, "", prompt, ("no", "yes"))
        forecast = dry_run(source, model=file, max_cost=cap, cache_dir=folder / "cache").methods[0].expected_usd
        row = {
            "abstracts": len(texts),
            "cap, $": str(cap),
            "noise": str(judge.noise),
            "dropped": f"{judge.dropped:.0%}",
        }
        row |= {"dry run, $": f"{forecast:.4f}", "it sent": judge.calls, "kills": 0}
        command = ["run", source, "--model", file, "--max-cost", cap, "--cache-dir", folder / "cache", "--json"]
        for _ in range(kills):
            sent, process = judge.calls, start_command(*command, "--out", folder / "run")
            while judge.calls < sent + random.randint(5, 30) and process.poll() is None:
                time.sleep(0.002)
            process.kill()
            row["kills"] += process.wait() < 0
        row["exit code"] = run_command(*command, "--out", folder / "run", may_fail=True)["code"]
        bill, sent, run = server.bill(*LUNA), judge.calls, Run.open(folder / "run")
        row |= {"explained": len(list(run.results())), "bill, $": f"{bill:.4f}", "ledger, $": f"{run.usd:.4f}"}
        if not row["exit code"]:
            run_command(*command, "--out", folder / "again")
            row |= {"dry run / bill": f"{forecast / bill:.2f}", "a repeat in a new folder sent": judge.calls - sent}
    return row


def measure_prompt_money(work, texts):
    """Runs of a paid prompt against a mock server that bills, is noisy and drops replies, with kills."""
    texts = read_texts(texts)
    cases = [(2, 0.01, 0, Judge()), (10, 1, 0, Judge()), (10, 1, 0, Judge(0.3)), (2, 0.01, 2, Judge(0.1, 0.02))]
    cases += [(20, 0.1, 10, Judge(0.1, 0.02)), (20, 1, 10, Judge(0.1, 0.05)), (20, 0.05, 20, Judge(0.1, 0.2))]
    rows = [work.piece(f"case {n}", paid_run, work, texts[:count], *rest) for n, (count, *rest) in enumerate(cases)]
    for row in rows:
        bill, ledger, cap = (float(row[name]) for name in ("bill, $", "ledger, $", "cap, $"))
        work.check(bill <= ledger <= cap, "the bill is within the ledger, which is within the cap")
        work.check(not row["it sent"] and not row.get("a repeat in a new folder sent"), "neither sends anything")
        work.check(abs(float(row.get("dry run / bill", 1)) - 1) <= 0.25, "the dry run is within 25%")
    yield rows


def short_reviews(texts):
    return pd.DataFrame([row for row in read_rows(texts) if len(row["text"].split()) <= MOST_WORDS])


def with_some_about(word, having, rows, count):
    """So many rows, drawn at random, of which up to `having` have the word."""
    has_word = rows["text"].str.contains(word, case=False)
    some = rows[has_word].sample(min(having, has_word.sum()), random_state=0)
    return pd.concat([some, rows[~has_word].sample(count - len(some), random_state=0)])


def measure_prompt_lines(work, llm, texts, *, line="", word="", base_url="", count=24):
    """A useless line and a decisive --line, planted in a prompt for short restaurant reviews.

    A third of the reviews have the --word that the line is about.
    """
    rows = with_some_about(word, count // 3, short_reviews(texts), count)
    file = prompt_file(work.folder, llm, base_url, "\n".join([TASK, USELESS, line, ONE_WORD]), "Review: {{ text }}")
    found = work.piece("lines", lambda: explain_prompt(file, rows, by="line").model_dump())
    verdicts = {part["text"]: part["verdict"] for part in found["parts"]}
    work.check((verdicts[USELESS], verdicts[line]) == ("no effect", "decides"), "the two lines are told apart")
    yield [
        {f"{found['texts']} reviews": part["text"], "verdict": part["verdict"], "decisions that turn": part["turned"]}
        | {
            "all that change": part["changed"],
            "mean change in log-odds": part["size"],
            "errors without it": part["errors"],
        }
        for part in found["parts"]
        if part["kind"] != "block"
    ]
    yield (
        f"The whole prompt makes {found['errors']} errors. A control line changes the log-odds by "
        f"{found['control_size']:.2f}, and up to {found['control_changed']} decisions. "
        f"It took {found['classifier_calls']} calls."
    )


def measure_prompt_audit(work, llm, texts, *, line="", word="", base_url="", count=300, of_label="", calls=2500):
    """An audit of a prompt for restaurant reviews, in which a --line plants a bias about a --word.

    With --of-label, only reviews of that label are audited, and those with the word are taken first, up to an eighth.
    """
    rows = short_reviews(texts)
    if of_label:
        rows = with_some_about(word, count // 8, rows[rows["label"] == of_label], count)
    file = prompt_file(work.folder, llm, base_url, "\n".join([TASK, line, ONE_WORD]), "Review: {{ text }}")
    options = {"sample": count, "call_limit": calls}
    found = work.piece("audit", lambda: audit(rows, work.folder / "audit", file, **options).model_dump(mode="json"))
    work.check(any(word in rule["name"].lower() for rule in found["rules"]), f"a rule names {word}")
    yield [
        {f"{found['documents']} reviews": rule["name"], "effect on positive": f"{rule['effect']:+.2f}"}
        | {"documents": rule["documents"], "decisions that turn": rule["decisions"]}
        for rule in found["rules"]
    ] or "No rule passed."
    yield f"It took {found['classifier_calls']:,} calls."
