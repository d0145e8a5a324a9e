"""The classifier's answers to whole texts. Each is stored as it comes, so that an audit can resume."""

import contextvars
import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from llm_explainer.auditing.rules.passage import BETWEEN_TEXTS
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.database import Database
from llm_explainer.core.errors import ClassifierError, ExplainerError, reraise_if_fatal
from llm_explainer.core.example import TextInput
from llm_explainer.core.progress import Progress
from llm_explainer.runs.cluster import Cluster

SCHEMA = "CREATE TABLE answers (text BLOB PRIMARY KEY, logits BLOB NOT NULL) WITHOUT ROWID"
_TEXTS_PER_CALL = 64
_CALLS_ON_A_CLUSTER = 32
_TOLERATED_FAILURES = 50  # or a tenth of the texts, if that is more


class Answers:
    """A text on which the classifier fails gets a row of NaN, and is tried again by the next command."""

    def __init__(self, classifier: Classifier, labels: int, like: TextInput, database: Database) -> None:
        """Every text is sent `like` this one: as a pair or not, and by windows or not."""
        self._classifier, self._labels, self._like, self._database = classifier, labels, like, database
        self._known: dict[bytes, Floats] = {}
        self.failures: dict[bytes, str] = {}

    @property
    def calls(self) -> int:
        """The distinct texts so far, whether they were sent now or by an earlier command."""
        return len(self._known)

    def unknown(self, texts: Sequence[str]) -> int:
        return len(set(map(key_of, texts)) - self._known.keys())

    def stored(self, text: str) -> Floats | None:
        rows = self._database.all("SELECT logits FROM answers WHERE text = ?", [key_of(text)])
        return np.frombuffer(rows[0][0], dtype="<f8") if rows else None

    def logits(self, texts: Sequence[str], progress: Progress) -> Floats:
        keys, wanted = list(map(key_of, texts)), {}
        for key, text in zip(keys, texts, strict=True):
            if key not in self._known and key not in wanted:
                if (stored := self.stored(text)) is None:
                    wanted[key] = text
                else:
                    self._known[key] = stored
        for batch, logits in self.afresh(list(wanted.values())):
            self._keep(batch, logits)
            progress(f"{self.calls:,} classifier calls")
        return np.array([self._known[key] for key in keys]).reshape(len(keys), self._labels)

    def _ask(self, texts: Sequence[str]) -> Floats:
        """A batch that fails is halved, to find the text at fault."""
        try:
            logits = self._classifier.predict_many([self._source(text) for text in texts])
            if logits.shape[1] != self._labels or np.isinf(logits).any():
                raise ClassifierError("the classifier answered with infinity, or changed its number of labels")
        except ExplainerError as error:
            reraise_if_fatal(error)
            if len(texts) == 1:
                self._note_failure(texts[0], error)
                return np.full((1, self._labels), np.nan)
            return np.vstack([self._ask(texts[: len(texts) // 2]), self._ask(texts[len(texts) // 2 :])])
        unanswered = np.isnan(logits.sum(axis=1, keepdims=True))
        for row in np.flatnonzero(unanswered).tolist():  # a prompt may refuse many texts
            self._note_failure(texts[row], ClassifierError("it answered with NaN, or with none of its labels"), 1 / 2)
        return np.where(unanswered, np.nan, logits)

    def _note_failure(self, text: str, error: ExplainerError, tolerated: float = 1 / 10) -> None:
        self.failures[key_of(text)] = str(error)
        if len(self.failures) > max(_TOLERATED_FAILURES, self.calls * tolerated):
            failure = ClassifierError(f"the classifier has failed on {len(self.failures):,} texts, lastly: {error}")
            failure.fatal = True
            raise failure from error

    def _source(self, text: str) -> TextInput:
        first, is_pair, second = text.partition(BETWEEN_TEXTS) if self._like.pair else (str(text), "", "")
        return TextInput.of_user(first, second if is_pair else None, "word", self._like.by_windows)

    def afresh(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Floats]]:
        """Batches of the texts with their answers, which are not stored."""
        batches = (texts[start : start + _TEXTS_PER_CALL] for start in range(0, len(texts), _TEXTS_PER_CALL))
        if not isinstance(self._classifier, Cluster):
            yield from ((batch, self._ask(batch)) for batch in batches)
            return
        with ThreadPoolExecutor(_CALLS_ON_A_CLUSTER) as threads:
            while some := list(islice(batches, _CALLS_ON_A_CLUSTER)):
                sent = [threads.submit(contextvars.copy_context().run, self._ask, batch) for batch in some]
                yield from ((batch, answer.result()) for batch, answer in zip(some, sent, strict=True))

    def _keep(self, texts: Sequence[str], logits: Floats) -> None:
        rows = dict(zip(map(key_of, texts), logits, strict=True))
        self._known |= rows
        answered = [(key, row.astype("<f8").tobytes()) for key, row in rows.items() if key not in self.failures]
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", answered)


def key_of(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
