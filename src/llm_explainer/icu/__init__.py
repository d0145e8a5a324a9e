"""Feng et al.'s self-explaining model of death in intensive care. For research, not for care."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that a report needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
