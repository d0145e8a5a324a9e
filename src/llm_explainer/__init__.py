"""Explain a text classifier's decision, and measure how faithful the explanation is."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that `--help` and the pytest plugin start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
