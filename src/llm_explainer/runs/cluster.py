"""A classifier that is loaded once on each worker of a Dask cluster."""

import importlib
import math
import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import CallLimitReached, ClassifierError, InputError, Stopped, Unavailable, first_line
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.meter import current_meter

Item = TypeVar("Item")
_CONNECT_SECONDS = 30

_loading = threading.Lock()
_loaded: dict[str, Classifier] = {}  # on a worker: the classifier of the run that it last served
_callers_modules: set[str] = set()  # which workers that are threads of the caller's own process leave alone


class _Source(NamedTuple):
    """How a worker gets a run's classifier."""

    run: str
    load: bytes  # pickled, since unpickling a function imports its module, and the old one must first be forgotten
    package: str | None  # of a model that is named as "module:name"


class _Loan(NamedTuple):
    name: str
    calls: float


class _Outcome(NamedTuple):
    items: list[Any]
    calls: int
    error: Exception | None = None


class Cluster(Classifier):
    """Dask gives a lost worker's tasks to another. The coordinator loads no weights."""

    def __init__(self, client: Any, source: _Source, stop: threading.Event) -> None:
        self._client, self._source, self._stop = client, source, stop

    def perform(self, task: Callable[[Classifier], Iterable[Item]]) -> list[Item]:
        """The worker is lent all the calls that this thread has. They count as made until it says otherwise."""
        with current_meter().calls.share(math.inf, or_less=True) as lent:
            lent.used = int(lent.limit) if lent.applies else 0
            outcome = self._await(_Loan(uuid.uuid4().hex, lent.limit), task)
            lent.used = outcome.calls
        if isinstance(outcome.error, CallLimitReached):
            raise lent.reached()
        if outcome.error:
            raise outcome.error
        return outcome.items

    def _await(self, loan: _Loan, task: Callable[[Classifier], Iterable[Any]]) -> _Outcome:
        from distributed import KilledWorker

        try:
            future = self._client.submit(_on_worker, self._source, loan, task, pure=False)
            while not self._stop.is_set():
                with suppress(TimeoutError):
                    return _Outcome(*future.result(timeout=1))
        except KilledWorker:
            raise ClassifierError("several workers died on this document, perhaps for lack of memory") from None
        except (CancelledError, OSError) as error:
            raise Unavailable(f"lost the Dask scheduler: {first_line(error)}") from None
        raise Stopped

    def encode(self, source: TextInput) -> Example:
        return self.perform(lambda classifier: [classifier.encode(source)])[0]

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self.perform(lambda classifier: [_same(classifier, example).logits(example, masks, removal)])[0]

    def predict(self, source: TextInput) -> Floats:
        return self.perform(lambda classifier: [classifier.predict(source)])[0]

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        return self.perform(lambda classifier: [classifier.predict_many(sources)])[0]

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        return self.perform(lambda classifier: [_same(classifier, example).blend(example, keep, baseline, target)])[0]

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        return self.perform(lambda classifier: [_same(classifier, example).relevance(example, masks, target)])[0]

    def attention(self, example: Example) -> Floats:
        return self.perform(lambda classifier: [_same(classifier, example).attention(example)])[0]


def perform(classifier: Classifier, task: Callable[[Classifier], Iterable[Item]]) -> list[Item]:
    """Does the task where the classifier is."""
    return classifier.perform(task) if isinstance(classifier, Cluster) else list(task(classifier))


def _same(classifier: Classifier, example: Example) -> Classifier:
    """A function has no fingerprint to compare, and encoding would cost it calls."""
    expected = example.classifier.fingerprint
    if expected and classifier.encode(example.source).classifier.fingerprint != expected:
        raise Unavailable(f"the workers hold different versions of {example.classifier.name}")
    return classifier


def _on_worker(source: _Source, loan: _Loan, task: Callable[[Classifier], Iterable[Any]]) -> _Outcome:
    if (calls := CallLimit(loan.calls)).applies:
        _claim(loan)
    try:
        with current_meter().opened(calls=calls):
            items = list(task(_classifier_of(source)))
    except Exception as error:
        return _Outcome([], calls.used, error)
    return _Outcome(items, calls.used)


def _claim(loan: _Loan) -> None:
    """Dask starts a lost worker's task again, but the calls that it was lent may have been made."""
    from distributed import Event

    if (claimed := Event(f"llm-explainer-{loan.name}")).is_set():
        raise ClassifierError("a worker was lost, and with it the count of this document's calls")
    claimed.set()


def _classifier_of(source: _Source) -> Classifier:
    with _loading:
        if source.run not in _loaded:
            _loaded.clear()
            _forget_users_modules(source.package)
            _loaded[source.run] = pickle.loads(source.load)().for_threads()
        return _loaded[source.run]


def _forget_users_modules(model_package: str | None) -> None:
    """A worker outlives a run. What is imported again has today's code, and reads today's files, as in a new process.

    Installed packages other than the model's own stay, since many cannot be imported twice.
    """
    installed = [Path(folder).absolute() for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    kept = {"__main__", "__mp_main__", "llm_explainer", *sys.stdlib_module_names}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""  # a lazy module would act on being asked
        package = name.partition(".")[0]
        if not file.endswith(".py") or name in _callers_modules or package in kept:
            continue
        if package == model_package or not any(map(Path(file).is_relative_to, installed)):
            del sys.modules[name]
    importlib.invalidate_caches()


@contextmanager
def connect_cluster(
    address: str, model: object, load: Callable[[], Classifier], stop: threading.Event
) -> Iterator[Cluster]:
    try:
        from distributed import Client
        from distributed.protocol.pickle import dumps
    except ImportError:
        raise InputError('--scheduler needs Dask: run pip install "dask[distributed]>=2026.1"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot reach the Dask scheduler {address}: {first_line(error)}") from None
    if not _callers_modules:
        _callers_modules.update(sys.modules)
    package = model.partition(":")[0].partition(".")[0] if isinstance(model, str) and ":" in model else None
    try:
        yield Cluster(client, _Source(uuid.uuid4().hex, dumps(load), package), stop)
    finally:
        client.close()
