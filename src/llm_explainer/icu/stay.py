"""One stay as a classifier's input, so that the text side's methods and schemes can explain it."""

import os
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from llm_explainer.api.explain import explain_each
from llm_explainer.api.options import EXPLAIN_OPTIONS
from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo, Example, Removal, Span, TextInput
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.options import MethodOptions, Settings
from llm_explainer.explainers.registry import MethodName
from llm_explainer.icu.data.cohort import Cohort
from llm_explainer.icu.models.risk import RiskModel
from llm_explainer.icu.models.training import ROWS_AT_A_TIME
from llm_explainer.llm.options import LLMOptions

DEATH = 1
_DRAWS = 16


class StayClassifier(Classifier):
    """The text has a line for each attribute. A removed one takes random values, and the log-odds are averaged."""

    def __init__(self, model: RiskModel, values: Floats, prepared: Floats, seed: int) -> None:
        self._model, self._row = model, prepared
        self._substitutes = model.preparation.substitutes(_DRAWS, np.random.default_rng(seed))
        lines = [
            f"{attribute}: {'not measured' if np.isnan(value) else f'{value:.5g}'}"
            for attribute, value in zip(model.about.attributes, values, strict=True)
        ]
        starts = accumulate((len(line) + 1 for line in lines), initial=0)
        info = ClassifierInfo(
            name=f"{'SYNTHETIC ' if model.about.synthetic else ''}ICU model of the outcome {model.about.outcome}",
            labels=("survival", "death"),
            activation="softmax",
            substitutes=True,
            abilities=("gradients", "attention"),
        )
        self.example = Example(
            classifier=info,
            source=TextInput(text="\n".join(lines), unit="sentence"),
            units=tuple(
                Span(text=line, start=start, end=start + len(line)) for line, start in zip(lines, starts, strict=False)
            ),
            spellings=tuple(lines),
        )

    def encode(self, source: TextInput) -> Example:
        return self.example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self.blend(example, np.where(masks, 0.0, 1.0), "pad", None)[0]

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        model, answers, slopes = self._model, [], []
        with torch.inference_mode(False), torch.set_grad_enabled(target is not None):
            for part in model.tensor(keep).split(ROWS_AT_A_TIME // _DRAWS):
                weights = part.clone().requires_grad_(target is not None)
                rows = torch.lerp(model.tensor(self._substitutes), model.tensor(self._row), weights[:, None])
                log_odds = model.differentiable(rows.flatten(0, 1)).view(-1, _DRAWS).mean(dim=1)
                answers.append(log_odds.detach())
                slopes.append(part[:, :0] if target is None else torch.autograd.grad(log_odds.sum(), weights)[0])
        death, slope = (torch.cat(parts).double().cpu().numpy() for parts in (answers, slopes))
        return np.column_stack([np.zeros_like(death), death]), slope if target == DEATH else -slope

    def attention(self, example: Example) -> Floats:
        return self._model.attention(self._row[None]).ravel()


def explain_stay(
    model: RiskModel,
    cohort: Cohort,
    stay: str | int,
    methods: Sequence[MethodName] = ("rank-search", "attention"),
    *,
    send_patient_data: bool = False,
    **options: Any,
) -> list[Explanation]:
    """Explain one stay's risk. Its units are the model's attributes, and a positive score speaks for death.

    The decision is whether the risk is above the prevalence. `options` are those of `explain`.
    """
    settings = Settings(EXPLAIN_OPTIONS, options)
    if not settings[LLMOptions].is_embedded and not send_patient_data:
        raise InputError(f"{options['llm']} would be sent this patient's data; allow that with --send-patient-data")
    one = cohort.take([cohort.row_of(stay)])
    values, prepared = one.columns(model.about.attributes)[0], model.preparation(one)[0]
    classifier = StayClassifier(model, values, prepared, settings[MethodOptions].seed)
    fixed = {"unit": "sentence", "target": DEATH, "threshold": model.about.prevalence, "score": False}
    names = methods.split(",") if isinstance(methods, str) else [os.fspath(name) for name in methods]
    # The newest version edits text, and a stay has none.
    chosen = ["grounded@1" if name == "grounded" else name for name in names]
    results = explain_each(classifier.example.source.text, classifier, chosen, **options | fixed)
    return [result.model_copy(update={"method": name}) for result, name in zip(results, names, strict=True)]
