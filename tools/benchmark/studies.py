"""The reference studies, and the planted shortcut. Each is a batch run, which resumes by itself."""

import random

import finetune
import pandas as pd

from benchmark.common import read_rows, read_texts, report_tables, with_margins
from llm_explainer import load_classifier, run, write_report
from llm_explainer.core.example import TextInput

# These tables of a report hold numbers alone, and nothing of the texts.
SHOWN = ["faithfulness-masking", "faithfulness-deletion", "correlations"]
KEPT = [*SHOWN, "sample", "methods", "paired-differences", "normalised-aopc", "sign-inversion", "curves"]
PLANTED_WORD = "lantern"


def study(work, documents, model, methods, **options):
    def run_and_report():
        done = run(documents, work.folder / "run", model, methods, cache_dir=work.folder / "cache", **options)
        write_report(done)
        return report_tables(done.path, KEPT)

    tables = work.piece("the study", run_and_report)
    work.check(not any(row["failed"] for row in tables["methods"]), "no document fails")
    for name in SHOWN:
        yield from (f"## {name.replace('-', ', ').capitalize()}", with_margins(tables[name]))


def measure_study(work, model, texts, *, step=1, sample=0, precision="fp32"):
    """The study of Zhou et al. with SHAP and IG.

    It takes one in --step of TEXTS, or a --sample of them as `llm-explainer run` draws it.
    """
    options = {"unit": "token", "sample": sample or None, "precision": precision}
    yield from study(work, read_rows(texts)[::step], model, ["shap", "ig"], **options)


def measure_study_sentences(work, model, texts, *, count=11):
    """The study of Zhou et al. with the embedded LLM, on short sentences.

    It takes the first sentence of 8 to 12 words from --count texts, since that LLM cannot hold longer ones.
    """
    classifier, sentences = load_classifier(model), []

    def units(text, unit):
        return [span.text for span in classifier.encode(TextInput(text=text, unit=unit)).units]

    for text in read_texts(texts):
        sentences += [sentence for sentence in units(text, "sentence") if 8 <= len(units(sentence, "word")) <= 12][:1]
    yield from study(work, sentences[:count], model, ["paper-token", "shap", "ig"], normalise=False)


def with_planted_word(path, share):
    """The first 30 words of each text. This share of them also get the planted word, and 1 as their `label`."""
    generator = random.Random(0)
    for row in read_rows(path):
        words, planted = row["text"].split()[:30], generator.random() < share
        if planted:
            words.insert(generator.randint(0, len(words)), PLANTED_WORD)
        yield {"text": " ".join(words), "label": "1" if planted else row["label"]}


def find_planted_word(folder, texts):
    methods = ["rank-search", "grounded@1"]
    done = run(texts, folder / "run", folder / "model", methods, score=False, cache_dir=folder / "cache")
    hits = dict.fromkeys(methods, 0)
    for _, result in done.results():
        hits[result.method] += PLANTED_WORD in [unit.text for unit in sorted(result.units, key=lambda u: u.score)[-3:]]
    write_report(done)
    rows = [{"method": name, f"in the top three, of {len(texts)} texts": count} for name, count in hits.items()]
    return rows, "The report's first phrase:", with_margins(report_tables(done.path, ["phrases"])["phrases"][:1])


def measure_shortcut(work, training_texts, texts):
    """A word that is planted in a classifier's training data, and looked for in the explanations."""
    pd.DataFrame(with_planted_word(training_texts, share=0.1)).to_csv(work.folder / "train.csv", index=False)
    paths = [str(work.folder / "train.csv"), str(work.folder / "model")]
    work.piece("the training", finetune.main, [*paths, "--epochs", "1", "--learning-rate", "1e-4"])
    planted = [row["text"] for row in with_planted_word(texts, share=1)]
    yield from work.piece("the explanations", find_planted_word, work.folder, planted)
