"""Each algorithm has a version, which rises whenever the same input could give another result."""

from collections.abc import Mapping

Versions = dict[str, int]  # by the name of each algorithm that shaped a result

# The defaults of the releases that stored no versions. Their cassettes and cache keys rest on these.
FORMAT_1_DEFAULTS = {"seed": 0, "max_calls": 500, "ig_steps": 30, "ig_baseline": "pad"}


def revised(versions: Mapping[str, int]) -> Versions:
    """Those that have changed since their first release. What was stored without a version was made by version 1."""
    return {name: version for name, version in sorted(versions.items()) if version != 1}
