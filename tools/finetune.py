"""Fine-tunes a classifier on a labelled file, so that the study can be repeated on public data.

The file is any that `llm-explainer run` reads. Labels are numbered in sorted order.
"""

import argparse
import math
from contextlib import closing
from pathlib import Path

import torch
from rich.progress import track
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from llm_explainer import ExplainerError
from llm_explainer.classifiers.neural.architecture import token_limit
from llm_explainer.inference.pretrained import choose_device
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.options import InputOptions


def read_labelled(file, text_column, label_column):
    with closing(Intake(file, InputOptions(text_column=text_column, label_column=label_column))) as documents:
        return [((d.text, d.pair) if d.pair else d.text, d.label) for d in documents if d.label is not None]


def mask_some(ids, special, mask_id):
    """Half the texts lose a random share of their tokens. A model that never saw masks can collapse under them."""
    shares = torch.rand(len(ids), 1) * 0.5 * (torch.rand(len(ids), 1) < 0.5)
    return ids.masked_fill((torch.rand(ids.shape) < shares) & ~special.bool(), mask_id)


def train(documents, labels, given):
    torch.manual_seed(given.seed)
    tokenizer = AutoTokenizer.from_pretrained(given.base)
    model = AutoModelForSequenceClassification.from_pretrained(
        given.base, id2label=dict(enumerate(labels)), label2id={label: n for n, label in enumerate(labels)}
    )
    model.to(choose_device(None)).float().train()
    limit = token_limit(model, tokenizer)
    batches = [batch for _ in range(given.epochs) for batch in torch.randperm(len(documents)).split(given.batch)]
    optimiser = torch.optim.AdamW(model.parameters(), lr=given.learning_rate)
    schedule = get_linear_schedule_with_warmup(optimiser, math.ceil(len(batches) / 10), len(batches))
    shape = {"truncation": True, "max_length": limit, "padding": True, "return_tensors": "pt"}
    for batch in track(batches, "training"):
        texts, answers = zip(*(documents[number] for number in batch), strict=True)
        inputs = tokenizer(list(texts), return_special_tokens_mask=True, **shape)
        special = inputs.pop("special_tokens_mask")
        if tokenizer.mask_token_id is not None:
            inputs["input_ids"] = mask_some(inputs["input_ids"], special, tokenizer.mask_token_id)
        inputs["labels"] = torch.tensor([labels.index(answer) for answer in answers])
        model(**inputs.to(model.device)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.save_pretrained(given.out)
    tokenizer.save_pretrained(given.out)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("out", help="the folder for the model")
    parser.add_argument("--base", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--text-column")
    parser.add_argument("--label-column")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)
    if any(Path(given.out).glob("*")):
        parser.error(f"{given.out} is not empty, and a model in it would be lost; name another folder")
    try:
        documents = read_labelled(given.file, given.text_column, given.label_column)
    except ExplainerError as error:
        parser.error(str(error))
    labels = sorted({label for _, label in documents})
    if len(labels) < 2:
        parser.error("the file needs at least two different labels; name their column with --label-column")
    print(f"{len(documents):,} records have a text and a label, one of {labels}")
    train(documents, labels, given)


if __name__ == "__main__":
    main()
