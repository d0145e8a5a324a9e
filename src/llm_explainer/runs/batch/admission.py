"""Under a call limit, a document starts only once the most that it can take has been set aside."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from llm_explainer.classifiers.survey import MOST_SETUP_CALLS
from llm_explainer.core.errors import CallLimitReached, Stopped, reraise_if_fatal
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.results import most_calls
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.ledger import Payer
from llm_explainer.runs.batch.preparation import Prepared
from llm_explainer.runs.cluster import Cluster
from llm_explainer.runs.intake import Document


class Admission:
    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._calls = prepared, prepared.meter.calls
        self._queue, self._is_closed = threading.Lock(), False

    @contextmanager
    def of(self, document: Document, explainers: Sequence[Explainer]) -> Iterator[Probe | None]:
        """Opens the meter with the document's share of the calls. Gives its probe, if one had to be made."""
        with ExitStack() as stack:
            probe, calls = None, self._calls
            if calls.applies:
                with self._queue:  # one at a time, so that only one is looked at in vain
                    if self._is_closed or self._prepared.meter.pace.stop.is_set():
                        raise Stopped
                    try:
                        probe, most = self._needs(document, explainers)
                        calls = stack.enter_context(calls.share(most, or_less=probe is None))
                    except CallLimitReached:
                        self._is_closed = True
                        raise
            stack.enter_context(self._prepared.meter.opened(calls=calls))
            yield probe

    def _needs(self, document: Document, explainers: Sequence[Explainer]) -> tuple[Probe | None, int]:
        prepared, payer = self._prepared, Payer(document.id, explainers[0].name)
        try:
            with (
                self._calls.share(MOST_SETUP_CALLS, or_less=True) as share,
                prepared.meter.opened(calls=share, payer=payer),
            ):
                probe = prepared.probes.probe(prepared.classifier, document)
            return probe, most_calls_in_run(prepared, explainers, probe)
        except Exception as error:  # each method meets it again, and stores it as its failure
            reraise_if_fatal(error)
            return None, MOST_SETUP_CALLS * len(explainers)


def most_calls_in_run(prepared: Prepared, explainers: Sequence[Explainer], probe: Probe) -> int:
    """On a cluster, the answers are not shared between tasks, and each task sets the text up again."""
    scoring = prepared.settings[ScoringOptions]
    if not isinstance(prepared.classifier, Cluster):
        return most_calls(explainers, probe, scoring)
    return sum(MOST_SETUP_CALLS + most_calls([explainer], probe, scoring) for explainer in explainers)
