"""Prove how well a neural network generalizes, with no test set."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pacbound.analysis.api import analyze, compress_filters
    from pacbound.api import compute, load, verify
    from pacbound.certified import Certified
    from pacbound.estimator import CertifiedClassifier
    from pacbound.format.certificate import Certificate
    from pacbound.format.layers.bottleneck import DiscreteBottleneck, Traffic
    from pacbound.format.layers.communication import RIM, DiscreteMessagePassing, DiscreteTransformerLayer
    from pacbound.format.layers.filters import CompressedConv2d, compress_conv2d
    from pacbound.format.support.errors import InputError, PacboundError
    from pacbound.format.verdict import Verdict
    from pacbound.reporting.page import report
    from pacbound.sweeps.sweep import sweep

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
    "format.certificate": ("Certificate",),
    "format.verdict": ("Verdict",),
    "format.support.errors": ("InputError", "PacboundError"),
    "estimator": ("CertifiedClassifier",),
    "format.layers.bottleneck": ("DiscreteBottleneck", "Traffic"),
    "format.layers.communication": ("RIM", "DiscreteMessagePassing", "DiscreteTransformerLayer"),
    "format.layers.filters": ("CompressedConv2d", "compress_conv2d"),
    "reporting.page": ("report",),
    "sweeps.sweep": ("sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(importlib.import_module(f"pacbound.{module}"), name)
    raise AttributeError(f"module 'pacbound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
