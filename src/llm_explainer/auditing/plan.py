"""How many classifier calls each stage of an audit may take. None of them grows with the corpus."""

from dataclasses import astuple, dataclass, fields, replace

import numpy as np

from llm_explainer.core.errors import CallLimitReached

FEWEST_CALLS = 1500
_WORDS_TO_SEND = 1_050_000  # in the stages that edit whole documents, so that long ones take no longer than short
_CALLS_PER_CRITERION = 150


@dataclass(frozen=True)
class Plan:
    survey: int
    lengths: int
    screen: int  # on short texts
    race: int
    refining: int
    families: int  # on short texts
    experiments: int  # an LLM's, on short texts
    pruning: int  # of an LLM's lists of words, on short texts
    shortlist: int
    test: int
    decisions: int
    bank: int
    criteria: int

    @classmethod
    def usual(cls, mean_words: float, criteria: int, *, has_llm: bool) -> "Plan":
        whole = float(np.clip(_WORDS_TO_SEND / mean_words, 2500, 12_000))
        return cls(
            survey=int(0.36 * whole),
            lengths=240,
            screen=7000,
            race=int(0.3 * whole),
            refining=int(0.34 * whole),
            families=7000,
            experiments=5000 if has_llm else 0,
            pruning=6000 if has_llm else 0,
            shortlist=int(np.clip(0.25 * whole, 1100, 2400)),
            test=int(np.clip(0.3 * whole, 1400, 2200)),
            decisions=int(np.clip(0.15 * whole, 700, 1200)),
            bank=int(np.clip(0.12 * whole, 550, 800)),
            criteria=_CALLS_PER_CRITERION * criteria,
        )

    @property
    def calls(self) -> int:
        return sum(astuple(self))

    @property
    def short_calls(self) -> int:
        return self.screen + self.families + self.experiments + self.pruning

    def within(self, limit: int | None, before: int) -> "Plan":
        """`before` is what the set-up and the documents take. Under a low limit, the proof keeps the largest share."""
        if limit is None or (calls := limit - before) >= self.calls:
            return self
        if calls < FEWEST_CALLS + self.criteria:
            raise CallLimitReached(
                f"the --call-limit of {limit:,} is too low: this audit needs at least "
                f"{before + FEWEST_CALLS + self.criteria:,} classifier calls, {before:,} of them to classify the "
                "documents; raise it, or audit a --sample"
            )
        least = {"test": 450, "shortlist": 150, "bank": 100, "decisions": 100, "lengths": 60, "criteria": self.criteria}
        share = (calls - sum(least.values())) / (self.calls - sum(least.values()))
        floors = {each.name: least.get(each.name, 0) for each in fields(self)}
        return replace(self, **{name: low + int(share * (getattr(self, name) - low)) for name, low in floors.items()})
