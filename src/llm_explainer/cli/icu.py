"""`llm-explainer icu`"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_explainer import icu
from llm_explainer.cli.flags import Parser, command
from llm_explainer.core.errors import InputError

if TYPE_CHECKING:
    from llm_explainer.report.study.tables import Table

_READING = ("outcomes", "variables", "diagnoses", "encoding")


def _train_flags(parser: Parser) -> None:
    _add_training(parser, "MODEL", "the file for the model")
    parser.add_argument("--preset", metavar="NAME", help="attention (default), or paper for the paper's configuration")


def _predict_flags(parser: Parser) -> None:
    _add_using(parser)
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="gets the columns stay and risk")


def _explain_flags(parser: Parser) -> None:
    from llm_explainer.explainers.explainer import CallBudgetOptions, CriteriaOptions
    from llm_explainer.llm.options import LLMOptions
    from llm_explainer.metering.meter import MeterOptions

    _add_using(parser)
    parser.add_argument("--stay", required=True, metavar="ID")
    parser.add_argument("--out", metavar="FILE.html", help="a page with the paper's figure 3")
    parser.add_argument("--send-patient-data", action="store_true", help="allow a remote --llm to see this stay")
    parser.add_json()
    parser.add_methods(default="rank-search,attention")
    parser.add_options([CallBudgetOptions, CriteriaOptions, LLMOptions, MeterOptions])


def _study_flags(parser: Parser) -> None:
    from llm_explainer.core.options import comma_list

    _add_training(parser, "DIR", "the folder for the results")
    add = parser.add_argument
    add("--models", type=comma_list, metavar="A,B", help="default: attention,logistic,lstm,boosting; also any preset")
    add("--folds", type=int, metavar="N", help="default: 10")
    add("--fidelity-stays", type=int, metavar="N", help="default: 200; 0 for none")


def _report_flags(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR")


def _add_data(parser: Parser) -> None:
    from llm_explainer.core.options import DeviceOptions, comma_list

    add = parser.add_argument
    add("data", metavar="DATA", help="MIMIC-III's folder, PhysioNet 2012's files, a long table, or the word synthetic")
    add("--outcomes", metavar="FILE", help="a long table's outcomes, and any times of admission and demographics")
    add(
        "--diagnoses",
        type=comma_list,
        metavar="A,B",
        help="MIMIC-III: ICD-9 codes, or all (default: the paper's strokes)",
    )
    add("--encoding", metavar="E", help="of a long table (default: utf-8)")
    parser.add_options([DeviceOptions])


def _add_training(parser: Parser, out: str, meaning: str) -> None:
    _add_data(parser)
    parser.add_argument(
        "--outcome", choices=["hospital", "days-2-7"], default="hospital", help="when death counts (default: hospital)"
    )
    parser.add_argument("--out", required=True, metavar=out, help=meaning)
    parser.add_argument("--variables", metavar="FILE", help="a TOML file of further variables")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")


def _add_using(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from icu train")
    _add_data(parser)


@command(_train_flags)
def train(data: str, outcome: Any, out: str, **options: Any) -> None:
    """train the attention model on a cohort"""
    from llm_explainer.cli.output import working
    from llm_explainer.icu.models.risk import check_replaceable
    from llm_explainer.icu.report.pages import caution

    check_replaceable(Path(out))
    cohort = _read(data, options, outcome)
    with working() as progress:
        model = icu.train(cohort, outcome, progress=progress, **options)
    model.save(out)
    about = model.about
    _say(
        [
            f"Trained on {about.stays:,} stays ({about.prevalence:.1%} died) and {len(about.attributes)} attributes, "
            f"and saved to {out}."
        ]
    )
    _say(
        ["Comorbidities are coded at discharge, so this preset knows more than hour 24 does."]
        if _has_hindsight(model)
        else []
    )
    _say([caution(about.synthetic)])


@command(_predict_flags)
def predict(model: str, data: str, out: str, **options: Any) -> None:
    """write each stay's risk"""
    from llm_explainer.core.records import replacing
    from llm_explainer.icu.report.pages import caution
    from llm_explainer.runs.export import write_csv

    if any(Path(out).resolve() == Path(given).resolve() for given in (model, data, options.get("outcomes", model))):
        raise InputError(f"{out} is an input; write to another file")
    loaded, cohort = _open(model, data, options)
    with replacing(Path(out)) as unfinished:
        write_csv(
            unfinished,
            ["stay", "risk"],
            zip(cohort.stays.tolist(), loaded.predict(cohort).round(6).tolist(), strict=True),
            encoding="utf-8",
        )
    _say([f"Wrote {len(cohort):,} risks to {out}. {caution(cohort.synthetic or loaded.about.synthetic)}"])


@command(_explain_flags)
def explain(model: str, data: str, stay: str, out: str | None = None, as_json: bool = False, **options: Any) -> None:
    """explain one stay's risk"""
    from rich.text import Text

    from llm_explainer.cli.output import show_either, working
    from llm_explainer.icu.report import pages, tables
    from llm_explainer.report.wording import printable

    loaded, cohort = _open(model, data, options)
    with working() as progress:
        explanations = icu.explain_stay(loaded, cohort, stay, progress=progress, **options)
    if out:
        icu.write_stay_report(loaded, cohort, stay, explanations, out)
    shown = [
        *map(tables.top_attributes, explanations),
        tables.stay_fidelity(loaded, cohort.take([cohort.row_of(stay)]), explanations),
    ]
    lines = [pages.caution(cohort.synthetic or loaded.about.synthetic), *pages.stay_lines(loaded, explanations)]
    show_either(as_json, explanations, [Text(printable("\n".join(lines))), *_for_terminal(shown)])


@command(_study_flags)
def study(data: str, outcome: Any, out: str, **options: Any) -> None:
    """cross-validate the models, measure their explanations, and write the report; it resumes"""
    from llm_explainer.cli.output import working
    from llm_explainer.icu.report.tables import answer

    cohort = _read(data, options, outcome)
    with working() as progress:
        results = icu.study(cohort, out, outcome, progress=progress, **options)
    print(*answer(results), sep="\n")
    print(icu.write_study_report(out))


@command(_report_flags)
def report(folder: str) -> None:
    """write a study's report again, from stored results"""
    print(icu.write_study_report(folder))


@command(lambda parser: parser.add_commands(train, predict, explain, study, report))
def icu_() -> None:
    """predict and explain death in intensive care, after Feng et al.; for research, not for care"""


def _has_hindsight(model: "icu.RiskModel") -> bool:
    return any(model.variables[attribute.variable].kind == "comorbidity" for attribute in model.about.attributes)


def _read(data: str, options: dict[str, Any], outcome: Any = None) -> "icu.Cohort":
    from llm_explainer.cli.output import working

    with working() as progress:
        progress("reading the stays")
        cohort = icu.read_cohort(data, **{name: options.pop(name) for name in _READING if name in options})
    cohort = cohort.labelled(outcome) if outcome else cohort
    _say([f"{len(cohort):,} stays.", *(f"  {note}" for note in cohort.notes)])
    return cohort


def _open(model: str, data: str, options: dict[str, Any]) -> tuple["icu.RiskModel", "icu.Cohort"]:
    loaded = icu.RiskModel.load(model, options.get("device"))
    options["variables"] = loaded.variables
    cohort = _read(data, options)
    if lacking := loaded.never_measured(cohort):
        _say([f"  No stay has these variables of the model, so they are imputed: {', '.join(lacking)}"])
    return loaded, cohort


def _for_terminal(tables: Iterable["Table"]) -> list[Any]:
    from rich.text import Text

    from llm_explainer.report.terminal import plain_table

    return [
        part
        for table in tables
        for part in (
            Text(f"\n{table.title}", style="bold"),
            plain_table(
                table.header,
                [[c if isinstance(c, str) else "-" if c is None else f"{c:+.3f}" for c in row] for row in table.rows],
            ),
            Text(table.note, style="dim"),
        )
    ]


def _say(lines: Iterable[str]) -> None:
    from llm_explainer.report.wording import printable

    for line in lines:
        print(printable(line), file=sys.stderr)
