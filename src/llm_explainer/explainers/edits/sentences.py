"""What the edits show, as sentences. The LLM contributes the edited words, and what is marked as its opinion."""

from collections.abc import Iterator, Sequence

from llm_explainer.core.example import QUANTITIES
from llm_explainer.core.findings import Criterion, Edits, Outcome, TriedEdit, Verdict
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.edits.changes import Excerpt, excerpts
from llm_explainer.explainers.findings.sentences import NO_FLIP, on_one_line, shown_output

_SURPRISES = 3
_WHOLE_TEXT, _MARGIN = 300, 40  # characters; a longer text is shown only around its changes
_SHOULD: dict[Outcome | None, str] = {
    "flips": "should change the decision",
    "weakens": "should weaken the decision",
    "same": "should not matter",
    "strengthens": "should strengthen the decision",
}
_VERDICTS: dict[Verdict, str] = {
    "responds": "the classifier responds to it",
    "goes against": "the classifier goes against it",
    "no effect found": "no effect was found",
    "mixed": "the edits disagree",
}


class EditWriter:
    def __init__(self, probe: Probe) -> None:
        self._source, self._decided = probe.example.source, probe.decision(probe.original())
        self._target = probe.example.classifier.labels[probe.target]
        self._output = probe.example.classifier.output
        self._before = shown_output(self._output, float(probe.probability(probe.original())))

    def summary(self, edits: Edits, criteria: Sequence[Criterion], of_search: Sequence[str]) -> tuple[str, ...]:
        others = [edit for edit in edits.surprises if edit != edits.flip]
        sentences = [*self._flip(edits), *(f"Surprise: {self._against_reader(e)}" for e in others[:_SURPRISES])]
        if (more := len(others) - _SURPRISES) > 0:
            sentences.append(f"The result as JSON has {more} more {'surprise' if more == 1 else 'surprises'}.")
        sentences += self._criteria(criteria)
        no_deletion = "No deletion was found that changes the decision."
        return (*sentences, *(no_deletion if sentence == NO_FLIP else sentence for sentence in of_search))

    def _flip(self, edits: Edits) -> Iterator[str]:
        if (flip := edits.flip) is None:
            yield f"No natural edit was found that changes the decision, among {len(edits.tried)} tested."
            if any(edit.outcome == "flips" for edit in edits.tried):
                yield "The LLM withdrew, as unnatural, what did change it."
            return
        words = "one word" if flip.words == 1 else f"{flip.words} words"
        yield f"Changing {words} turns the decision from {self._decided} to {flip.predicted} ({self._move(flip)})."
        before, after = self._before_and_after(flip, _WHOLE_TEXT)
        yield from (f"Before: {before}", f"After: {after}")
        screened = "A small language model did not find it junk." if edits.junk_filter else "No junk filter checked it."
        if flip.should is None:
            yield f"Code or a small LLM wrote this edit, and cannot judge whether it is natural. {screened}"
        else:
            surprise = f", and as one that {_SHOULD[flip.should]}: a surprise" if flip in edits.surprises else ""
            yield f"The LLM offers this edit as natural{surprise}. {screened}"

    def _against_reader(self, edit: TriedEdit) -> str:
        return f"{self._change(edit)} {_SHOULD[edit.should]}, says the LLM, but {self._what_it_did(edit)}."

    def _criteria(self, criteria: Sequence[Criterion]) -> Iterator[str]:
        for number, criterion in enumerate(criteria, 1):
            shown = [
                f"The LLM says that the text {'comes to meet' if edit.meets else 'stops meeting'} it on "
                f"{self._change(edit)}, and then {self._what_it_did(edit)}."
                for edit in criterion.edits
            ]
            if shown:
                heading = f" ({criterion.heading})" if criterion.heading else ""
                verdict = f"Criterion {number}{heading}, “{criterion.text}”: {_VERDICTS[criterion.verdict]}."
                yield " ".join([verdict, *shown])
        if untested := [str(number) for number, criterion in enumerate(criteria, 1) if not criterion.edits]:
            which = f"criterion {untested[0]}" if len(untested) == 1 else f"criteria {', '.join(untested)}"
            yield f"No edit gave a verdict on {which}."

    def _what_it_did(self, edit: TriedEdit) -> str:
        happened = {
            "flips": f"the decision turns to {edit.predicted}",
            "weakens": f"the classifier is less sure of {self._decided}",
            "same": "the classifier's answer hardly moves",
            "strengthens": f"the classifier is surer of {self._decided}",
        }
        return f"{happened[edit.outcome]} ({self._move(edit)})"

    def _move(self, edit: TriedEdit) -> str:
        after = shown_output(self._output, edit.probability)
        return f"{QUANTITIES[self._output]} of {self._target} from {self._before} to {after}"

    def _change(self, edit: TriedEdit) -> str:
        return "changing {} to {}".format(*self._before_and_after(edit, 0, _MARGIN // 4))

    def _before_and_after(self, edit: TriedEdit, whole_up_to: int, margin: int = _MARGIN) -> tuple[str, str]:
        is_short = sum(map(len, self._source.segments)) <= whole_up_to
        parts = excerpts(self._source, edit.changes, whole_up_to if is_short else margin)

        return _quoted([(part, part.before) for part in parts]), _quoted([(part, part.after) for part in parts])


def _quoted(parts: Sequence[tuple[Excerpt, str]]) -> str:
    cut = (f"{'…' * part.is_cut_before}{text.strip()}{'…' * part.is_cut_after}" for part, text in parts)
    return " and ".join(f"“{on_one_line(text)}”" for text in cut)
