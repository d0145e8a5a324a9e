"""Answers to one text are cached apart by their draw: 0 is the usual one, and 1, 2, ... measure the noise."""

import zlib

import numpy as np

from llm_explainer.core.classifier import Floats

AGAIN = -1  # the draw of `asking_again`
_MADE_UP_NOISE = 0.02


def made_up_log_probabilities(text: str, labels: int, draw: int) -> Floats:
    """For a rehearsal. As in a real classifier, a few words matter much, most do little, and there is some noise."""
    words = np.array([zlib.crc32(word.encode(errors="replace")) for word in text.split()], dtype=float)
    evenly = (words[:, None] * np.sqrt(np.arange(labels) + 2.5) / 1000) % 1
    logits = np.tan(np.pi * (evenly - 0.5)).clip(-30, 30).sum(axis=0) / 30
    logits[0] += _MADE_UP_NOISE * np.sin(draw * (1 + len(text)))
    return np.asarray(logits - np.logaddexp.reduce(logits))
