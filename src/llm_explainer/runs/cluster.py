"""A classifier that is loaded once on each worker of a Dask cluster."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import ClassifierError, InputError, Stopped, Unavailable, first_line
from llm_explainer.core.example import Example, Removal, TextInput

Item = TypeVar("Item")
_CONNECT_SECONDS = 30

_loading = threading.Lock()
_loaded: dict[str, Classifier] = {}  # on a worker: the classifier of the run that it last served


class Cluster(Classifier):
    """Dask gives a lost worker's tasks to another. The coordinator loads no weights."""

    def __init__(self, client: Any, load: Callable[[], Classifier], stop: threading.Event) -> None:
        self._client, self._load, self._stop = client, load, stop
        self._run = uuid.uuid4().hex

    def perform(self, task: Callable[[Classifier], Iterable[Item]]) -> list[Item]:
        from distributed import KilledWorker

        try:
            future = self._client.submit(_on_worker, self._run, self._load, task, pure=False)
            while not self._stop.is_set():
                with suppress(TimeoutError):
                    return list(future.result(timeout=1))
        except KilledWorker:
            raise ClassifierError("several workers died on this document, perhaps for lack of memory") from None
        except (CancelledError, OSError) as error:
            raise Unavailable(f"lost the Dask scheduler: {first_line(error)}") from None
        raise Stopped

    def encode(self, source: TextInput) -> Example:
        return self.perform(lambda classifier: [classifier.encode(source)])[0]

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self.perform(lambda classifier: [_same(classifier, example).logits(example, masks, removal)])[0]

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        return self.perform(lambda classifier: [_same(classifier, example).blend(example, keep, baseline, target)])[0]

    def attention(self, example: Example) -> Floats:
        return self.perform(lambda classifier: [_same(classifier, example).attention(example)])[0]


def _same(classifier: Classifier, example: Example) -> Classifier:
    if classifier.encode(example.source).classifier.fingerprint != example.classifier.fingerprint:
        raise Unavailable(f"the workers hold different versions of {example.classifier.name}")
    return classifier


def _on_worker(run: str, load: Callable[[], Classifier], task: Callable[[Classifier], Iterable[Item]]) -> list[Item]:
    with _loading:
        if run not in _loaded:
            _loaded.clear()
            _loaded[run] = load().for_threads()
        classifier = _loaded[run]
    return list(task(classifier))


@contextmanager
def connect_cluster(address: str, load: Callable[[], Classifier], stop: threading.Event) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: run pip install "dask[distributed]>=2026.1"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot reach the Dask scheduler {address}: {first_line(error)}") from None
    try:
        yield Cluster(client, load, stop)
    finally:
        client.close()
