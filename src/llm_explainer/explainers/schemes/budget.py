"""How a scheme that ends in a search divides `max_calls` among its steps."""

from dataclasses import dataclass

from llm_explainer.core.probe import Probe

MOST_PHRASES = 7  # of the evidence, each of which is measured
RANDOM_EDITS = 24  # that cached evidence is checked on
CHECKING_CALLS = RANDOM_EDITS + MOST_PHRASES  # a changed classifier is also asked about the old phrases
_FEWEST_TRIALS = 2


@dataclass(frozen=True)
class Budget:
    """As it stands, it is that of a scheme with no `max_calls`, whose steps take what they need."""

    total: int | None = None  # the most that the probe's calls may reach
    held_back: int = 0  # from the first search
    phrases: int = MOST_PHRASES
    trials: int | None = None  # removals and rewrites that the LLM may ask for
    caches_evidence: bool = True

    @classmethod
    def within(cls, probe: Probe, max_calls: int, wanted_later: int) -> "Budget":
        """Evidence is cached only if checking it takes at most an eighth of the calls."""
        total = max_calls - probe.example.setup_calls
        checking = CHECKING_CALLS if total >= 8 * CHECKING_CALLS else 0
        total -= checking
        later = max(_FEWEST_TRIALS, min(wanted_later, total * 3 // 5))
        phrases, trials = min(MOST_PHRASES, later // 8), max(_FEWEST_TRIALS, later // 3)
        return cls(total, checking + later, phrases, trials, caches_evidence=bool(checking))
