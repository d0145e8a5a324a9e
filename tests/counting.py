"""Wrappers that count what reaches a classifier."""

from llm_explainer.core.classifier import Classifier


class Counting(Classifier):
    """Counts the passes that a classifier really makes. A backward pass is one more."""

    def __init__(self, model):
        self.model, self.passes = model, 0

    def encode(self, source):
        return self.model.encode(source)

    def logits(self, example, masks, removal):
        self.passes += len(masks)
        return self.model.logits(example, masks, removal)

    def blend(self, example, keep, baseline, target):
        self.passes += len(keep) * (1 if target is None else 2)
        return self.model.blend(example, keep, baseline, target)


class CountingRelevance(Counting):
    def relevance(self, example, masks, target):
        self.passes += 2 * len(masks)
        return self.model.relevance(example, masks, target)

    def attention(self, example):
        self.passes += 1
        return self.model.attention(example)
