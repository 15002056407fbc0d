"""Prove how well a neural network generalizes, with no test set."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pacbound.analysis.api import analyze, compress_filters
    from pacbound.api import compute, load, verify
    from pacbound.certified import Certified
    from pacbound.core.certificate import Certificate
    from pacbound.core.verdict import Verdict
    from pacbound.errors import InputError, PacboundError
    from pacbound.estimator import CertifiedClassifier
    from pacbound.models.bottleneck import DiscreteBottleneck, Traffic
    from pacbound.models.communication import RIM, DiscreteMessagePassing, DiscreteTransformerLayer
    from pacbound.models.filters import CompressedConv2d, compress_conv2d
    from pacbound.reporting.page import report
    from pacbound.runs.sweep import sweep

__all__ = [
    "RIM",
    "Certificate",
    "Certified",
    "CertifiedClassifier",
    "CompressedConv2d",
    "DiscreteBottleneck",
    "DiscreteMessagePassing",
    "DiscreteTransformerLayer",
    "InputError",
    "PacboundError",
    "Traffic",
    "Verdict",
    "analyze",
    "compress_conv2d",
    "compress_filters",
    "compute",
    "load",
    "report",
    "sweep",
    "verify",
]

# Imported on first use: torch takes a second that `pacbound --help` should not wait for, and `verify` loads no
# training code.
_ON_DEMAND = {
    "analysis.api": ("analyze", "compress_filters"),
    "api": ("compute", "load", "verify"),
    "certified": ("Certified",),
    "core.certificate": ("Certificate",),
    "core.verdict": ("Verdict",),
    "errors": ("InputError", "PacboundError"),
    "estimator": ("CertifiedClassifier",),
    "models.bottleneck": ("DiscreteBottleneck", "Traffic"),
    "models.communication": ("RIM", "DiscreteMessagePassing", "DiscreteTransformerLayer"),
    "models.filters": ("CompressedConv2d", "compress_conv2d"),
    "reporting.page": ("report",),
    "runs.sweep": ("sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(importlib.import_module(f"pacbound.{module}"), name)
    raise AttributeError(f"module 'pacbound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
