"""The kinds of quantizer. Each only chooses among messages, so none is part of the format."""

from typing import TYPE_CHECKING

from pacbound.format.support.registry import Kind, Registry

if TYPE_CHECKING:
    from pacbound.training.quantizers.base import Quantizer

QUANTIZERS: "Registry[Quantizer]" = Registry(
    __name__,
    Kind("lattice", "lattice:Lattice"),
    Kind("tree", "tree:Tree"),
    Kind("kmeans", "kmeans:KMeans"),
    Kind("uniform", "uniform:Uniform"),
)
