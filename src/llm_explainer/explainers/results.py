"""Running an explainer on a probe, and scoring what it returns."""

from collections.abc import Sequence

from llm_explainer.core.explanation import Attribution, Explanation, Signs, Unit
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import Progress, prefixed
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.faithfulness.scorer import ScoringOptions, most_calls_to_score, score_faithfulness


def most_calls(explainers: Sequence[Explainer], probe: Probe, scoring: ScoringOptions) -> int:
    """What running and scoring these methods on one probe never passes."""
    return sum(each.most_calls(probe) for each in explainers) + most_calls_to_score(probe, scoring, len(explainers))


def attribute(explainer: Explainer, shared: Probe, progress: Progress) -> Attribution:
    """Methods share the probe's answers, but each is told its own number of calls."""
    probe = shared.fork(prefixed(progress, explainer.name))
    probe.progress("starting")
    declared = {"signed": explainer.signed, "optimises_gap": explainer.optimises_gap}
    attribution = explainer.explain(probe)
    probe.pass_on()
    return attribution.model_copy(update=declared)


def scored(
    name: str, attribution: Attribution, shared: Probe, scoring: ScoringOptions, progress: Progress
) -> Explanation:
    probe = shared.fork(prefixed(progress, f"scoring {name}"))
    example, scores = probe.example, attribution.scores
    return Explanation(
        method=name,
        target=example.classifier.labels[probe.target],
        target_index=probe.target,
        probability=float(probe.probability(probe.original())),
        predicted=probe.decision(probe.original()),
        threshold=probe.threshold,
        noise=probe.noise,
        text=example.source.text,
        pair=example.source.pair,
        unit="part" if example.source.parts else example.source.unit,
        units=tuple(Unit(**vars(span), score=value) for span, value in zip(example.units, scores, strict=True)),
        unread=example.unread,
        windows=max(1, len(example.windows)),
        signs=Signs.of(scores),
        faithfulness=score_faithfulness(probe, scores, scoring, signed=attribution.signed),
        classifier=example.classifier,
        seed=scoring.seed,
        **{field: value for field, value in attribution if field != "scores"},
    )
