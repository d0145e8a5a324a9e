"""From a finished conversation to its scores, by the scheme's last step."""

from dataclasses import replace

from llm_explainer.core.errors import LLMError
from llm_explainer.core.explanation import Attribution, Conversation
from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.scheme import Conclude, Partition
from llm_explainer.methods.partition import partition_shap
from llm_explainer.methods.search.findings import find, rewrite
from llm_explainer.methods.search.search import refine


def summarise(dialogue: Dialogue, llm: str) -> Attribution:
    replies = dialogue.replies
    usages = [reply.usage for reply in replies if reply.usage]
    return replace(
        _attribution(dialogue),
        usd=sum(reply.usd for reply in replies),
        conversation=Conversation(
            llm=llm,
            answered_by=tuple(dict.fromkeys(reply.model for reply in replies)),
            scheme=dialogue.scheme.identity,
            scheme_digest=dialogue.scheme.digest,
            requests=len(replies),
            cached_requests=sum(reply.cached for reply in replies),
            input_tokens=sum(usage.input for usage in usages),
            output_tokens=sum(usage.output for usage in usages),
            uncached_usd=sum(reply.price for reply in replies),
            probes=len(dialogue.tried) + len(dialogue.rewrites),
            corrections=dialogue.corrections,
            faults=dict(dialogue.faults),
            answers=dialogue.answers,
        ),
    )


def _attribution(dialogue: Dialogue) -> Attribution:
    last, bench = dialogue.scheme.definition.steps[-1], dialogue.bench
    if isinstance(last, Conclude):
        return _conclude(dialogue, last)
    if isinstance(last, Partition):
        if dialogue.cuts is None:
            raise LLMError(f"{dialogue.replies[-1].model} gave no valid partition")
        return partition_shap(bench.probe, bench.settings, dialogue.cuts)
    scores = [(dialogue.scores.get(number), len(group)) for number, group in enumerate(dialogue.groups)]
    return Attribution([None if score is None else score / share for score, share in scores for _ in range(share)])


def _conclude(dialogue: Dialogue, step: Conclude) -> Attribution:
    bench, probe = dialogue.bench, dialogue.bench.probe
    assert bench.scores is not None
    hints = probe.masks([hypothesis.units for hypothesis in dialogue.hypotheses])
    scores = refine(probe, bench.scores, hints, step.calls, bench.settings.seed)
    rewrites = [rewrite(probe, bench.passages, quote, replacement) for quote, replacement in dialogue.rewrites]
    findings = find(probe, bench.passages, scores, dialogue.hypotheses, rewrites, dialogue.variables["criteria_list"])
    return Attribution(scores.tolist(), findings=findings)
