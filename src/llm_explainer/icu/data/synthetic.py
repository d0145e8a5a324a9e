"""Made-up stays in which one known thing causes death, for tests and a first try."""

import numpy as np
from scipy.special import expit

from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.data.events import Events

PLANTED_VARIABLE, PLANTED_HOURS = "heart_rate", (17, 18, 19, 20)
LABEL = "SYNTHETIC data, made up for tests: death is caused by a high heart rate in hours 17 to 20"
_STAYS = 1500
_VITALS = {"heart_rate": (85, 8), "systolic_bp": (125, 12), "respiratory_rate": (18, 2)}  # mean and deviation
_LABS = {"sodium": (139, 3), "glucose": (130, 20), "hematocrit": (35, 4)}


def make_up(events: Events, seed: int) -> None:
    generator, stays = np.random.default_rng(seed), np.arange(1, _STAYS + 1).astype(str)
    surge = generator.exponential(1, _STAYS)

    def add(name: str, hours: np.ndarray, values: np.ndarray, charted: float) -> None:
        rows, columns = np.nonzero(generator.random(values.shape) < charted)
        events.insert(
            "events",
            [
                stays[rows].tolist(),
                hours[columns].tolist(),
                [name] * len(rows),
                values[rows, columns].round(1).tolist(),
            ],
        )

    for name, (mean, deviation) in _VITALS.items():
        values = mean + deviation * (generator.normal(size=(_STAYS, 1)) + generator.normal(size=(_STAYS, HOURS))) / 2
        if name == PLANTED_VARIABLE:
            values[:, np.array(PLANTED_HOURS) - 1] += 15 * surge[:, None]
        add(name, np.arange(HOURS) + 0.5, values, 0.95)
    for name, (mean, deviation) in _LABS.items():
        add(name, np.array([2.0, 10.0, 20.0]), generator.normal(mean, deviation, (_STAYS, 3)), 0.6)
    add("age", np.zeros(1), generator.uniform(30, 90, (_STAYS, 1)), 1)
    died = (generator.random(_STAYS) < expit(4 * surge - 7)).astype(float).tolist()
    events.insert("stays", [stays.tolist(), stays.tolist(), died, died])
    events.notes.append(LABEL)
