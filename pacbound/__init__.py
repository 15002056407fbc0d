"""Prove how well a neural network generalizes, with no test set."""

import importlib
from typing import TYPE_CHECKING, Any

from pacbound.api import compute, load, verify
from pacbound.errors import InputError, PacboundError

if TYPE_CHECKING:
    from pacbound.certified import Certified
    from pacbound.core.certificate import Certificate
    from pacbound.estimator import CertifiedClassifier
    from pacbound.verifier import Verdict

__all__ = [
    "Certificate",
    "Certified",
    "CertifiedClassifier",
    "InputError",
    "PacboundError",
    "Verdict",
    "compute",
    "load",
    "verify",
]

# These import torch, which takes a second that `pacbound --help` should not wait for.
_ON_DEMAND = {
    "Certificate": "pacbound.core.certificate",
    "Certified": "pacbound.certified",
    "CertifiedClassifier": "pacbound.estimator",
    "Verdict": "pacbound.verifier",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'pacbound' has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_DEMAND[name]), name)
