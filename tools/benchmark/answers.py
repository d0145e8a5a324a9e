"""A classifier's answers kept on disk, so that a measure of changed code pays only for the questions that are new."""

import hashlib
import pickle
import sqlite3

import numpy as np

from llm_explainer.core.classifier import Classifier


class Remembering(Classifier):
    """Use a file for one model in one precision only. With no `path`, the answers are kept in memory."""

    def __init__(self, classifier, path=None):
        self._classifier = classifier
        self._store = sqlite3.connect(path or ":memory:", timeout=600)
        self._store.execute("CREATE TABLE IF NOT EXISTS answers (question BLOB PRIMARY KEY, answer BLOB)")

    def encode(self, source):
        return self._classifier.encode(source)

    def predict(self, source):
        return self._each(source, [None], lambda _: [self._classifier.predict(source)])[0]

    def logits(self, example, masks, removal):
        def ask(rows):
            return self._classifier.logits(example, masks[rows], removal)

        return np.array(self._each((example.source, removal), [mask.tobytes() for mask in masks], ask))

    def blend(self, example, keep, baseline, target):
        def ask(rows):
            return zip(*self._classifier.blend(example, keep[rows], baseline, target), strict=True)

        answers = self._each((example.source, baseline, target), [row.tobytes() for row in keep], ask)
        return tuple(np.array(part) for part in zip(*answers, strict=True))

    def relevance(self, example, masks, target):
        def ask(rows):
            return zip(*self._classifier.relevance(example, masks[rows], target), strict=True)

        answers = self._each((example.source, "relevance", target), [mask.tobytes() for mask in masks], ask)
        return tuple(np.array(part) for part in zip(*answers, strict=True))

    def _each(self, subject, questions, ask):
        start = hashlib.sha256(repr(subject).encode()).digest()
        keys = [hashlib.sha256(start + (question or b"")).digest()[:16] for question in questions]
        stored = [
            self._store.execute("SELECT answer FROM answers WHERE question = ?", [key]).fetchone() for key in keys
        ]
        answers = [row and pickle.loads(row[0]) for row in stored]
        if new := [number for number, row in enumerate(stored) if row is None]:
            for number, answer in zip(new, ask(new), strict=True):
                answers[number] = answer
            with self._store:
                rows = [(keys[number], pickle.dumps(answers[number])) for number in new]
                self._store.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)
        return answers
