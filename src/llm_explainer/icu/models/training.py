"""Training a network, with stays held out for stopping and for calibration."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from llm_explainer.core.classifier import Floats
from llm_explainer.core.progress import Progress
from llm_explainer.icu.data.cohort import HOURS, Rows
from llm_explainer.icu.models.networks import SHIFTS, AttentionNetwork, Forecaster
from llm_explainer.icu.models.presets import Preset

INNER_FOLDS = 5
ROWS_AT_A_TIME = 256
_FEWEST_STEPS = 200  # a small cohort needs more epochs
_PRETRAINING_BATCH = 128


@dataclass(frozen=True)
class Lesson:
    """Prepared rows and their outcomes. Member n of an ensemble never learns from the inner fold n."""

    rows: Floats
    died: Floats
    inner_folds: Rows
    channels: int
    seed: int
    device: torch.device
    progress: Progress

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
        torch.manual_seed(seed)
        yield


@torch.no_grad()
def in_parts(function: Callable[[Tensor], Tensor], rows: Tensor, dim: int = 0) -> Tensor:
    return torch.cat([function(part) for part in rows.split(ROWS_AT_A_TIME)], dim=dim)


def fit_attention(lesson: Lesson, preset: Preset) -> tuple[AttentionNetwork, Floats]:
    with seeded(lesson.seed):
        features = lesson.rows.shape[1] - lesson.channels * HOURS
        network, rows = (
            AttentionNetwork(lesson.channels, features, preset).to(lesson.device),
            lesson.tensor(lesson.rows),
        )
        if preset.pretrain and lesson.channels:
            _pretrain(network, rows, lesson.progress)
        if preset.tune_encoder:
            return network, fit(network, network, rows, lesson, preset)
        return network, fit(network, lambda part: network.fuse(part)[0], in_parts(network.encode, rows), lesson, preset)


def _pretrain(network: AttentionNetwork, rows: Tensor, progress: Progress) -> None:
    forecaster = Forecaster(network.encoder, network.preset.width).to(rows.device)
    vitals = rows[:, : network.channels * HOURS].unflatten(1, (-1, HOURS))
    windows = [(part, shift) for shift in range(SHIFTS) for part in torch.randperm(len(rows)).split(_PRETRAINING_BATCH)]
    step = _stepper(forecaster, 0.01, 0.01, len(windows))
    for done, number in enumerate(torch.randperm(len(windows)).tolist()):
        progress(f"pre-training {_bar(done, len(windows))}")
        part, shift = windows[number]
        step(forecaster(vitals[part], shift))


def fit(
    network: nn.Module, forward: Callable[[Tensor], Tensor], rows: Tensor, lesson: Lesson, preset: Preset
) -> Floats:
    """Keeps the epoch that does best on the held-out stays. Returns the slope and intercept that calibrate it."""
    held_out = lesson.inner_folds == np.arange(preset.members)[:, None] % INNER_FOLDS
    learns = np.array([_balanced(mask, lesson) if preset.undersample else mask for mask in ~held_out])
    used, checked = (torch.as_tensor(np.flatnonzero(masks.any(axis=0))) for masks in (learns, held_out))
    died, weights, batches = lesson.tensor(lesson.died), lesson.tensor(learns), math.ceil(len(used) / preset.batch)
    epochs = max(preset.epochs, math.ceil(_FEWEST_STEPS / batches))
    step = _stepper(network, preset.learning_rate, preset.weight_decay, epochs * batches)
    prior = torch.logit((died * weights).sum() / weights.sum())  # so that an untrained network starts near the truth
    best = None
    for epoch in range(epochs):
        lesson.progress(f"training {_bar(epoch, epochs)}")
        network.train()
        for part in used[torch.randperm(len(used))].split(preset.batch):
            log_odds = forward(rows[part]) + prior
            step(
                nn.functional.binary_cross_entropy_with_logits(
                    log_odds, died[part].expand_as(log_odds), weights[:, part]
                )
            )
        network.eval()
        if epoch >= epochs // 2:
            log_odds, unseen = in_parts(forward, rows[checked], dim=1), held_out[:, checked.numpy()]
            outcomes = np.broadcast_to(lesson.died[checked.numpy()], unseen.shape)
            loss, line = calibration(log_odds.double().cpu().numpy()[unseen], outcomes[unseen])
            if best is None or loss < best[0]:
                best = loss, line, copy.deepcopy(network.state_dict())
    assert best is not None
    network.load_state_dict(best[2])
    network.requires_grad_(False)
    return best[1]


def calibration(log_odds: Floats, died: Floats) -> tuple[float, Floats]:
    """Platt's logistic regression of the outcome on the log-odds: its loss, and its slope and intercept."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    line = LogisticRegression().fit(log_odds[:, None], died)
    return float(log_loss(died, line.predict_proba(log_odds[:, None]))), np.array(
        [line.coef_[0, 0], line.intercept_[0]]
    )


def _balanced(available: np.ndarray, lesson: Lesson) -> np.ndarray:
    """As many stays with one outcome as with the other."""
    groups = [np.flatnonzero(available & (lesson.died == outcome)) for outcome in (0, 1)]
    generator, count = np.random.default_rng(lesson.seed), min(map(len, groups))
    return np.isin(np.arange(len(available)), [generator.choice(group, count, replace=False) for group in groups])


def _stepper(network: nn.Module, rate: float, decay: float, steps: int) -> Callable[[Tensor], None]:
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(steps, 20), pct_start=0.15)

    def step(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    return step


def _bar(done: int, total: int, width: int = 20) -> str:
    return f"[{'#' * (width * done // total):-<{width}}] {done / total:.0%}"
