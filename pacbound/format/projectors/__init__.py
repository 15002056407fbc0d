"""The kinds of projector: random linear maps P from d coordinates to D weights, with P^T P near the identity."""

from typing import TYPE_CHECKING

from pacbound.format.support.registry import Kind, Registry

if TYPE_CHECKING:
    from pacbound.format.projectors.base import Projector

PROJECTORS: "Registry[Projector]" = Registry(
    __name__,
    Kind("kron-product", "kron_product:KronProduct"),
    Kind("kron-sum", "kron_sum:KronSum"),
    Kind("dense", "dense:Dense"),
    Kind("conv-filters", "conv_filters:ConvFilters", ("k", "p")),
    Kind("identity", "identity:Identity"),
    Kind("declared", "declared:Declared"),
)
