"""The models that the attention model is set against. All read the same prepared rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from llm_explainer.core.classifier import Floats
from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.models.networks import LSTMFusion
from llm_explainer.icu.models.presets import PRESETS
from llm_explainer.icu.models.training import Lesson, fit, in_parts, seeded

_SUMMARIES: tuple[Any, ...] = (np.min, np.max, np.median, np.mean, lambda vitals, axis: vitals[..., -1])


@dataclass(frozen=True)
class BaselineModel:
    """`weights` is a linear model's own explanation: the size of each attribute's coefficient."""

    log_odds: Callable[[Floats], Floats]
    weights: Floats | None = None


def _summarised(rows: Floats, channels: int) -> Floats:
    vitals = rows[:, : channels * HOURS].reshape(len(rows), channels, HOURS)
    return np.hstack([*(summary(vitals, axis=2) for summary in _SUMMARIES), rows[:, channels * HOURS :]])


def logistic(lesson: Lesson) -> BaselineModel:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, PredefinedSplit

    penalties, folds = {"C": [0.001, 0.003, 0.01, 0.03, 0.1, 1]}, PredefinedSplit(lesson.inner_folds)
    search = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="neg_log_loss", cv=folds)
    with threadpool_limits(1, "blas"):  # numpy's and scipy's threads would compete, at many times the cost
        model = search.fit(_summarised(lesson.rows, lesson.channels), lesson.died).best_estimator_
    of_vitals, of_features = np.split(np.abs(model.coef_[0]), [len(_SUMMARIES) * lesson.channels])
    hourly = np.repeat(of_vitals.reshape(len(_SUMMARIES), -1).sum(axis=0) / HOURS, HOURS)
    weights = np.concatenate([hourly, of_features])
    return BaselineModel(lambda rows: model.decision_function(_summarised(rows, lesson.channels)), weights)


def boosting(lesson: Lesson) -> BaselineModel:
    from sklearn.ensemble import HistGradientBoostingClassifier

    shape = {"max_leaf_nodes": 12, "min_samples_leaf": 30, "max_features": 0.2, "l2_regularization": 5, "max_bins": 63}
    settings = {"learning_rate": 0.04, "random_state": lesson.seed, **shape}
    rows, held_out = _summarised(lesson.rows, lesson.channels), lesson.inner_folds == 0
    trial = HistGradientBoostingClassifier(max_iter=1000, early_stopping=True, n_iter_no_change=40, **settings)
    trial.fit(rows[~held_out], lesson.died[~held_out], X_val=rows[held_out], y_val=lesson.died[held_out])
    rounds = max(1, round(int(np.argmax(trial.validation_score_)) / (~held_out).mean()))
    model = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False, **settings).fit(rows, lesson.died)
    return BaselineModel(lambda rows: model.decision_function(_summarised(rows, lesson.channels)))


def lstm(lesson: Lesson) -> BaselineModel:
    with seeded(lesson.seed):
        network = LSTMFusion(lesson.channels, lesson.rows.shape[1] - lesson.channels * HOURS).to(lesson.device)
        recipe = PRESETS["attention"].model_copy(update={"members": 1, "learning_rate": 0.002, "epochs": 8})
        slope, intercept = fit(network, network, lesson.tensor(lesson.rows), lesson, recipe)
    return BaselineModel(
        lambda rows: slope * in_parts(network, lesson.tensor(rows), dim=1)[0].double().cpu().numpy() + intercept
    )


BASELINES = {"logistic": logistic, "lstm": lstm, "boosting": boosting}
