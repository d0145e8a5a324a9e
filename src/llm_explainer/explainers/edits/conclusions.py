"""What tested edits show: the smallest flip, the surprises, and the verdicts on criteria."""

from collections.abc import Sequence

from llm_explainer.core.findings import Criterion, Edits, Findings, Outcome, TriedEdit, Verdict
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.edits.sentences import EditWriter
from llm_explainer.explainers.edits.trials import LEAST_MOVE
from llm_explainer.explainers.findings.decision import Decision
from llm_explainer.explainers.findings.sentences import ERRATIC

_TOWARDS_DECISION: dict[Outcome, int] = {"flips": -1, "weakens": -1, "same": 0, "strengthens": 1}
# What an edit should do and what it did, the most surprising first.
_SURPRISES: list[tuple[Outcome, Outcome]] = [
    *(("same", "flips"), ("strengthens", "flips"), ("flips", "strengthens"), ("flips", "same")),
    *(("strengthens", "weakens"), ("weakens", "strengthens"), ("same", "weakens"), ("same", "strengthens")),
]


def with_edits(
    findings: Findings,
    probe: Probe,
    tried: Sequence[TriedEdit],
    junk: int,
    junk_filter: str | None,
    criteria: Sequence[Criterion] = (),
) -> Findings:
    """The search's findings, led by what the edits show."""
    is_erratic = findings.summary == (ERRATIC,)
    natural = [] if is_erratic else sorted((edit for edit in tried if not edit.withdrawn), key=lambda edit: edit.words)
    flips = [edit for edit in natural if edit.outcome == "flips"]
    surprises = [edit for pair in _SURPRISES for edit in natural if (edit.should, edit.outcome) == pair]
    edits = Edits(
        tried=tuple(tried),
        # At a tie, one that would change a reader's mind too is the better example. The others show as surprises.
        flip=min(flips, key=lambda edit: (edit.words, edit.should != "flips"), default=None),
        surprises=tuple(surprises),
        junk=junk,
        junk_filter=junk_filter,
    )
    has_room = Decision(probe).probability(probe.original()) <= 1 - LEAST_MOVE
    # A decision that is nearly certain cannot show that an edit strengthens it.
    telling = [edit for edit in natural if has_room or (edit.should, edit.outcome) != ("strengthens", "same")]
    judged = [_judged(each, [e for e in telling if e.criterion == n]) for n, each in enumerate(criteria, 1)]
    summary = findings.summary if is_erratic else EditWriter(probe).summary(edits, judged, findings.summary)
    return findings.model_copy(update={"summary": summary, "edits": edits, "criteria": tuple(judged)})


def _judged(criterion: Criterion, edits: Sequence[TriedEdit]) -> Criterion:
    """The edits come smallest first, and the first to give a verdict is shown for it."""
    shown: dict[Verdict, TriedEdit] = {}
    for edit in edits:
        if edit.should and (wanted := _TOWARDS_DECISION[edit.should]):
            moved = _TOWARDS_DECISION[edit.outcome]
            shown.setdefault("responds" if moved == wanted else "goes against" if moved else "no effect found", edit)
    verdict = "mixed" if len(shown) > 1 else next(iter(shown), "not tested")
    return criterion.model_copy(update={"verdict": verdict, "edits": tuple(shown.values())})
