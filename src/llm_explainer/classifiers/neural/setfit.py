"""A SetFit model: a sentence transformer under a head. A linear head joins its body in torch, and so has gradients."""

import copy
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.neural.adapter import find_file
from llm_explainer.classifiers.neural.black_box import BlackBox
from llm_explainer.classifiers.neural.head_file import SetFitHead, read_head
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.in_memory import from_pair
from llm_explainer.classifiers.neural.twin import SAMPLE, answers_as
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput
from llm_explainer.inference.pretrained import choose_device, loading


@dataclass(frozen=True)
class _Parts:
    body: Any
    head: Any
    normalises: bool
    labels: Sequence[str] | None


def from_setfit_folder(name: str, head_file: Path, options: ClassifierOptions) -> Classifier:
    if find_spec("sentence_transformers") is None:
        raise unsupported.missing_extra(name, "a SetFit model", "setfit")
    with loading(name, ClassifierError), torch.random.fork_rng(devices=[]):
        head, settings = read_head(name, head_file), _json(name, "config_setfit.json") or {}
        for module in _json(name, "modules.json") or ():
            if not module["type"].startswith("sentence_transformers."):
                raise ClassifierError(
                    f"{name} needs its own code ({module['type']}); load it with SetFitModel.from_pretrained "
                    "and pass that object, in Python or as --model module:name"
                )
        from sentence_transformers import SentenceTransformer

        body = SentenceTransformer(name, device=str(choose_device(options.device)), trust_remote_code=False).float()
    parts = _Parts(body, head, bool(settings.get("normalize_embeddings")), settings.get("labels"))

    def predict(texts: list[str]) -> Any:
        embeddings = body.encode(texts, normalize_embeddings=parts.normalises, show_progress_bar=False)
        if isinstance(head, SetFitHead):
            weight, bias = _linear_form(head)
            logits = torch.from_numpy(embeddings) @ weight.T + bias
            return logits.sigmoid() if _is_multi_label(head) else logits.softmax(dim=1)
        answer = head.predict_proba(embeddings)
        return np.stack(answer, axis=1) if isinstance(answer, list) else answer

    return _classifier(name, parts, predict, options)


def from_setfit_model(model: Any, options: ClassifierOptions) -> Classifier:
    name = type(model).__name__
    with loading(name, ClassifierError):
        model = copy.copy(model)
        model.model_body, model.model_head = copy.deepcopy((model.model_body, model.model_head))
    parts = _Parts(model.model_body, model.model_head, model.normalize_embeddings, model.labels)
    return _classifier(name, parts, lambda texts: model.predict_proba(texts, show_progress_bar=False), options)


def _classifier(
    name: str, parts: _Parts, predict: Callable[[list[str]], Any], options: ClassifierOptions
) -> Classifier:
    if options.output == "value":
        raise InputError(f"the SetFit model {name} gives probabilities; leave output out")
    with loading(name, ClassifierError):
        expected = _table(predict([SAMPLE]))[0]
    own, multi_label = _label_names(parts, len(expected)), _is_multi_label(parts.head)
    labels = options.labels or own
    if len(labels) != len(own):
        raise InputError(f"{len(labels)} labels were given, but {name} has {len(own)}")
    # Its own labels in another order are matched by name.
    order = [own.index(label) for label in labels] if sorted(set(labels)) == sorted(own) else list(range(len(own)))
    tokenizer = parts.body.tokenizer
    with suppress(ClassifierError, NotImplementedError):
        weight, bias = _linear_form(parts.head)
        module = _Joined(parts.body, parts.normalises, weight[order], bias[order])
        chosen = options.model_copy(update={"labels": labels, "multi_label": multi_label})
        tokenizer.model_max_length = parts.body.max_seq_length or tokenizer.model_max_length
        joined = from_pair(module, tokenizer, chosen, name)
        if isinstance(joined, HuggingFaceClassifier) and answers_as(joined, TextInput(text=SAMPLE), expected[order]):
            return joined
    return BlackBox(lambda texts: _table(predict(texts))[:, order], tokenizer, name, labels, multi_label, values=False)


class _Joined(torch.nn.Module):
    def __init__(self, body: Any, normalises: bool, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.body, self.normalises = body, normalises
        self.weight, self.bias = (torch.nn.Parameter(part.to(body.device)) for part in (weight, bias))

    def forward(self, **inputs: Tensor) -> Tensor:
        embedding = self.body(inputs)["sentence_embedding"].float()
        if self.normalises:
            embedding = torch.nn.functional.normalize(embedding)
        return torch.nn.functional.linear(embedding, self.weight, self.bias)


def _linear_form(head: Any) -> tuple[Tensor, Tensor]:
    """The weights and biases that give one logit for each label."""
    if type(head).__name__ == "SetFitHead":
        weight, bias, scale = head.linear.weight.detach(), head.linear.bias, head.temperature + head.eps
        bias = torch.zeros(len(weight)) if bias is None else bias.detach()
        return weight.cpu().float() / scale, bias.cpu().float() / scale
    members = getattr(head, "estimators_", [head])
    # A chain feeds each decision to the next, and a step has no gradient.
    if hasattr(head, "order_") or not all(isinstance(member, LogisticRegression) for member in members):
        raise NotImplementedError
    rows = np.vstack([np.column_stack([member.coef_, member.intercept_]) for member in members])
    if len(rows) == 1:  # one logit z is read as the two logits (0, z)
        rows = np.vstack([np.zeros_like(rows), rows])
    matrix = torch.tensor(rows, dtype=torch.float32)
    return matrix[:, :-1], matrix[:, -1]


def _is_multi_label(head: Any) -> bool:
    if type(head).__name__ in ("MultiOutputClassifier", "ClassifierChain"):
        return True
    return bool(getattr(head, "multitarget", False) or getattr(head, "multilabel_", False))


def _table(answer: Any) -> Floats:
    table = np.array(answer.tolist(), dtype=float)
    if table.ndim == 3 and table.shape[2] != 2:
        raise ClassifierError("this SetFit head has several classes for each output; pass a function that picks one")
    return table[:, :, 1] if table.ndim == 3 else table  # a multi-output head has a no and a yes for each label


def _label_names(parts: _Parts, count: int) -> tuple[str, ...]:
    """As `SetFitModel.predict` names them: a class that is a number is a place in `labels`."""
    classes = range(count) if _is_multi_label(parts.head) else getattr(parts.head, "classes_", range(count))
    labels = parts.labels or ()
    if all(isinstance(each, int | np.integer) and 0 <= each < len(labels) for each in classes):
        return tuple(str(labels[each]) for each in classes)
    return tuple(map(str, classes))


def _json(name: str, file: str) -> Any:
    path = find_file(name, file)
    return path and json.loads(path.read_text(encoding="utf-8"))
