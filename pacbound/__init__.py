"""Prove how well a neural network generalizes, with no test set."""

import lazy_loader

# The names are in __init__.pyi, and each is imported on first use: `pacbound --help` should not wait for torch, and
# `verify` loads no training code.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
