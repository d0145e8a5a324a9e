"""The process behind the `llm-explainer` command."""

import gc
import sys

from llm_explainer.cli.main import main


def launch() -> None:
    # torch and transformers make a million lasting objects. Searching them for garbage took two seconds,
    # half of it while they load and half on the way out.
    gc.set_threshold(20_000)
    code = main()
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    launch()
