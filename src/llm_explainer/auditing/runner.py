"""An audit from start to end: classify, propose, prove."""

from collections.abc import Sequence
from pathlib import Path

from llm_explainer.auditing.affording import Prices
from llm_explainer.auditing.cassette import AuditCassette
from llm_explainer.auditing.consultation.consultant import Consultant
from llm_explainer.auditing.consultation.dialogue import Advice
from llm_explainer.auditing.consultation.workshop import Workshop
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.proposals import Proposals, propose
from llm_explainer.auditing.discovery.shortlist import shortlist
from llm_explainer.auditing.documents import Documents, check_enough, classify, in_random_order, joined, mean_words
from llm_explainer.auditing.folder import AuditFolder
from llm_explainer.auditing.options import DEFAULT_EMBEDDINGS, AuditOptions, CorpusOptions
from llm_explainer.auditing.plan import Plan
from llm_explainer.auditing.preparation import SETUP_CALLS, Prepared, open_meter, prepare
from llm_explainer.auditing.proof import criteria as criteria_proof
from llm_explainer.auditing.proof.errors import find_errors
from llm_explainer.auditing.proof.explained import explained, measure_bank
from llm_explainer.auditing.proof.proving import prove, put_to_test
from llm_explainer.auditing.result import CASSETTE_FILE, VERSION, Audit, AuditForecast
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.findings import Criterion
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.explainers.explainer import CriteriaOptions, Estimate
from llm_explainer.explainers.findings.criteria import read_criteria
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.metering.tally import described_counts
from llm_explainer.metering.tape import Tape
from llm_explainer.runs.intake import Intake


def run_audit(intake: Intake, out: Path, model: Model | None, settings: Settings) -> Audit:
    _plan(intake, model, settings, _criteria(settings), Consultant.for_settings(settings))  # a refusal leaves no folder
    with open_meter(settings, out) as (folder, meter):
        return store_audit(conduct_audit(intake, model, settings, folder, meter), folder)


def conduct_audit(
    intake: Intake, model: Model | None, settings: Settings, folder: AuditFolder, meter: Meter
) -> AuditCassette:
    """The result, with any conversation. `folder` keeps the classifier's answers."""
    criteria, consultant = _criteria(settings), Consultant.for_settings(settings)
    plan, _, _, notes = _plan(intake, model, settings, criteria, consultant)
    if consultant:
        consultant.check_affordable(criteria)
    with meter.opened(tape=Tape()), prepare(intake, model, settings, folder, meter) as prepared:
        lab, documents = prepared.lab, classify(prepared.lab, prepared.documents)
        corpus, held_out = documents.split(prepared.seed)
        proposals = propose(lab, corpus, plan, _neighbours(corpus, settings, notes))
        advice, progress = Advice(), settings[ProgressOptions].progress
        if consultant:
            advice = consultant.consult(Workshop(lab, corpus, proposals, plan), criteria, progress)
        audit = _prove(prepared, documents, (corpus, held_out), plan, proposals, advice, criteria)
    return AuditCassette(
        conversation=advice.recording, audit=audit.model_copy(update={"notes": (*notes, *audit.notes)})
    )


def store_audit(cassette: AuditCassette, folder: AuditFolder) -> Audit:
    assert folder.path
    audit = folder.save(cassette.audit)
    cassette.model_copy(update={"audit": audit}).save(folder.path / CASSETTE_FILE)
    return audit


def forecast_audit(intake: Intake, model: Model | None, settings: Settings) -> AuditForecast:
    criteria, consultant = _criteria(settings), Consultant.for_settings(settings)
    plan, before, prices, _ = _plan(intake, model, settings, criteria, consultant)
    calls_usd, worst_usd = (prices.cost(plan, before, worst=worst) if prices else 0 for worst in (False, True))
    estimate = consultant.estimate(criteria) if consultant else Estimate(0)
    return AuditForecast(
        input=intake.report,
        most_calls=before + plan.calls,
        classifier_usd=calls_usd,
        llm=estimate.llm or None,
        expected_usd=estimate.usd + calls_usd,
        worst_usd=estimate.worst_usd + worst_usd,
    )


def _plan(
    intake: Intake,
    model: Model | None,
    settings: Settings,
    criteria: Sequence[Criterion],
    consultant: Consultant | None,
) -> tuple[Plan, int, Prices | None, list[str]]:
    """The plan, the calls before it, their prices, and a note if one of the user's limits has cut it down."""
    documents = in_random_order(intake, settings[CorpusOptions].seed)[: settings[CorpusOptions].sample]
    check_enough(texts := len(set(map(joined, documents))))
    usual = Plan.usual(mean_words(documents), len(criteria), has_llm=consultant is not None)
    limits, before, prices = settings[MeterOptions], SETUP_CALLS + texts, Prices.find(model, settings, documents)
    plan, limit = usual.within(limits.call_limit, before), "call limit"
    if prices and limits.max_cost is not None:
        affordable = prices.call_limit(usual, before, limits.max_cost, beside_an_llm=consultant is not None)
        if affordable < before + plan.calls:
            plan, limit = usual.within(affordable, before), "cap"
    note = f"The {limit} allowed {plan.calls / usual.calls:.0%} of the usual search, so rules may be missing."
    return plan, before, prices, [note] if plan != usual else []


def _criteria(settings: Settings) -> list[Criterion]:
    criteria = read_criteria(settings[CriteriaOptions].criteria)
    if len(criteria) > criteria_proof.MAX_CRITERIA:
        raise InputError(f"there are {len(criteria):,} criteria, above the limit of {criteria_proof.MAX_CRITERIA}")
    if settings[CriteriaOptions].criteria and not criteria:
        raise InputError("the criteria hold only headings; write one criterion a line")
    return criteria


def _neighbours(corpus: Corpus, settings: Settings, notes: list[str]) -> Neighbours:
    """A model that the user named must load. Offline, an audit goes on without the usual one, and says so."""
    words, named = [word for word, _ in corpus.frequencies.most_common()], settings[AuditOptions].embeddings
    try:
        return Neighbours(words, None if named == "none" else named or DEFAULT_EMBEDDINGS)
    except InputError as error:
        if named:
            raise
        notes.append(f"Families of words may be split up or incomplete: {error}")
        return Neighbours(words, None)


def _prove(
    prepared: Prepared,
    documents: Documents,
    corpora: tuple[Corpus, Corpus],
    plan: Plan,
    proposals: Proposals,
    advice: Advice,
    criteria: Sequence[Criterion],
) -> Audit:
    lab, (corpus, held_out) = prepared.lab, corpora
    candidates = shortlist(lab, corpus, plan, proposals.hosts, proposals.neighbours, proposals.candidates, advice.rules)
    tested = put_to_test(lab, held_out, candidates, plan.test)
    rules, impacts = prove(lab, held_out, documents, candidates, tested, plan.decisions)
    with lab.stage("measuring what the rules explain"):
        bank = measure_bank(lab, held_out, plan.bank)
    written = [
        advice.sentences.get(n) or criteria_proof.sentences_from_wording(c.text) for n, c in enumerate(criteria, 1)
    ]
    with lab.stage("testing the criteria"):
        verdicts = list(criteria_proof.try_criteria(lab, held_out, criteria, written))
    rules = [rule.changed(criteria=criteria_proof.accounting_for(rule, verdicts)) for rule in rules]
    unanswered = len(lab.answers.failures) - len(documents.failures)
    left_out = [f"The classifier failed on {unanswered:,} edited texts, which are left out."] if unanswered > 0 else []
    if irregular := prepared.meter.tally.take(prepared.meter.payer):
        left_out.append(f"Of the classifier's answers in this command: {described_counts(irregular)}.")
    return Audit(
        classifier=lab.info.name,
        labels=lab.info.labels,
        is_multi_label=not lab.info.has_rivals,
        output=lab.info.output,
        target=lab.labels[0] if len(lab.labels) == 1 else None,
        rules=tuple(rules),
        explained=explained(bank, [rule.condition for rule in rules]),
        explained_by_words=explained(bank, proposals.top_words),
        documents=len(documents.classified),
        held_out=len(held_out.texts),
        candidates=len(tested),
        errors=find_errors(documents, rules, impacts),
        criteria=tuple(verdicts),
        possible_shortcuts=criteria_proof.possible_shortcuts(rules) if criteria else (),
        failures=documents.failures,
        notes=(*prepared.notes, *documents.notes, *advice.notes, *left_out),
        input=prepared.input,
        classifier_calls=lab.answers.calls,
        usd=prepared.meter.ledger.spent_by(prepared.meter.payer),
        conversation=advice.summary,
        seed=prepared.seed,
        versions={"audit": VERSION},
    )
