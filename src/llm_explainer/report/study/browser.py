"""The documents that the page holds. Each is packed apart, and unpacked only when it is opened."""

import base64
import gzip
import json
import random
from collections.abc import Sequence
from itertools import chain
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import QUANTITIES
from llm_explainer.report import wording
from llm_explainer.report.study.gather import Explained, Study, explained
from llm_explainer.runs.folder import MethodOutcome, RunFolder

MAX_DOCUMENTS = 1000
MAX_BYTES = 15_000_000


def entries(folder: RunFolder, study: Study, wanted: Sequence[str]) -> list[dict[str, Any]]:
    """The wanted documents; then, while there is room, by turns the most disputed one and a random one."""
    disputes = {name: value for value, name in study.disagreements}
    if unknown := [name for name in wanted if name not in disputes]:
        raise InputError(f"{folder.path} has no finished result for the document {unknown[0]!r}")
    disputed = sorted(disputes, key=lambda name: -(disputes[name] or 0))[:MAX_DOCUMENTS]
    sampled = random.Random(0).sample(list(disputes), len(disputed))
    found: list[dict[str, Any]] = []
    size = 0
    for name in dict.fromkeys(chain(wanted, *zip(disputed, sampled, strict=True))):
        stored = list(folder.outcomes(name))
        by_method = {outcome.method: outcome for _, outcome in stored}
        item = explained(stored[0][0], [by_method.get(method) for method in study.methods])
        assert item is not None
        entry = _entry(folder, item) | {"disagreement": disputes[name]}
        size += len(json.dumps(entry))
        if name not in wanted and (size > MAX_BYTES or len(found) >= MAX_DOCUMENTS):
            break
        found.append(entry)
    return found


def _entry(folder: RunFolder, item: Explained) -> dict[str, Any]:
    first, document = item.first, item.document
    # Stretches instead of offsets, because JavaScript counts an emoji as two characters.
    stretches = [
        [s.text, "unit" if s.unit else "unread" if s.unread else ""] for s in wording.stretches(first) if s.text
    ]
    methods = [_method(folder, document.id, outcome) for outcome in item.outcomes if outcome]
    detail = json.dumps({"stretches": stretches, "methods": methods}, separators=(",", ":")).encode()
    return {
        "id": document.id,
        "text": " ".join(filter(None, (first.text, first.pair))),
        "target": first.target,
        "probability": first.probability,
        "quantity": QUANTITIES[first.classifier.output],
        "predicted": first.predicted,
        "label": document.label,
        "packed": base64.b64encode(gzip.compress(detail, 3, mtime=0)).decode(),
    }


def _method(folder: RunFolder, document_id: str, outcome: MethodOutcome) -> dict[str, Any]:
    if (result := outcome.explanation) is None:
        shown: dict[str, Any] = {"error": outcome.error}
    else:
        shown = {"scores": [score and float(f"{score:.4g}") for score in result.scores], "signed": result.signed}
        shown["faint"] = [n for n, u in enumerate(result.units) if u.score and not wording.clear_score(result, u)]
        shown["findings"] = result.findings.summary if result.findings else ()
        if scored := result.faithfulness:
            aopc = f"AOPC {wording.figure(scored.main.aopc)}, " if result.signed else ""
            judged = "" if scored.prediction is None else f", prediction {wording.figure(scored.prediction)}"
            shown["summary"] = f"{aopc}gap {wording.figure(scored.deletion.gap)}{judged}"
    exchanges = folder.transcript(document_id, outcome.method) if result is None or result.conversation else ()
    messages = [message for exchange in exchanges for message in (*exchange.adds, exchange.reply.message)]
    turns = [[message.role, message.shown] for message in messages]
    return {"name": outcome.method, "transcript": turns, **shown}
