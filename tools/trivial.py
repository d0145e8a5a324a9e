"""A classifier that takes no time, for measuring everything else."""

import math


def predict(texts):
    return [1 / (1 + math.exp(1 - min(30, 0.7 * text.count("random") + text.count("good")))) for text in texts]
