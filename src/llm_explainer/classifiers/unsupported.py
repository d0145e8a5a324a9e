"""The models that cannot be explained as they are, each with what to do instead."""

import re
from pathlib import Path

from llm_explainer.core.errors import InputError

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".bin", ".ckpt")
_PASS_A_FUNCTION = "pass a function that calls it and returns, for each text, the probability of"
QUESTION_ANSWERER = f"a question-answering model, which picks a span of the text; {_PASS_A_FUNCTION} one answer"
TOKEN_CLASSIFIER = f"a token-classification model, which labels each token; {_PASS_A_FUNCTION} one entity"
NO_HEAD = (
    "a model without a classification head; give a fine-tuned classifier, "
    "or your own torch module with a head as model=(module, tokenizer)"
)
# The patterns match the classes of transformers' models and pipelines, and PEFT's task types.
_KINDS = {
    "QuestionAnswering|QUESTION_ANS": QUESTION_ANSWERER,
    "TokenClassification|TOKEN_CLS": TOKEN_CLASSIFIER,
    "ForMaskedLM|ForPreTraining|FillMask": (
        "a masked language model without a classification head; "
        f"give a fine-tuned classifier, or {_PASS_A_FUNCTION} one word"
    ),
    "ForCausalLM|LMHeadModel|ForConditionalGeneration|TextGeneration|CAUSAL_LM|SEQ_2_SEQ_LM": (
        "a generative language model without a classification head; "
        "to classify with it, write a prompt file (see docs/prompts.md)"
    ),
}


def refusal(name: str, what: str) -> InputError:
    return InputError(f"cannot explain {name}: it is {what}")


def check_kind(name: str, kind: str) -> None:
    """`kind` is the name of a model's or a pipeline's class, or an adapter's task type."""
    for pattern, what in _KINDS.items():
        if re.search(pattern, kind):
            raise refusal(name, what)


def check_is_no_file(name: str) -> None:
    path = Path(name)
    if path.suffix.lower() in _PICKLES and not path.is_dir():
        raise InputError(
            f"{name} is a pickle file, and loading one runs the code in it; "
            "if you trust it, load it in a module of your own and give --model module:name"
        )
    if path.is_file():
        raise InputError(f"{name} is a file; give the folder that holds the model and its tokenizer")


def missing_extra(name: str, what: str, extra: str) -> InputError:
    return InputError(f"{name} is {what}, which needs an extra: pip install 'llm-explainer[{extra}]'")
