"""A classifier that is a table of labels over the L^G cells of a bottleneck, and the prior that stands behind it."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network
from pacbound.format.priors import user
from pacbound.format.priors.base import Given
from pacbound.format.priors.ordinary import split_architecture
from pacbound.format.priors.stored import stored_weights
from pacbound.format.priors.trained import WithWeights
from pacbound.format.priors.weights import Weights, load_into
from pacbound.format.support.errors import InputError
from pacbound.format.support.layers import makes_hard_choices
from pacbound.format.support.modules import copy_of

MAX_CELLS = 1 << 16
MAX_CODES = 1 << 10
# The length of a code vector. It is part of the certificate's format.
_WIDTH = 8


def checked_size(size: object) -> tuple[int, int]:
    """L and G, from a user or from a certificate."""
    if not (isinstance(size, tuple | list) and len(size) == 2 and all(type(number) is int for number in size)):
        raise InputError("A bottleneck is given as two whole numbers L,G, such as 16,2.")
    levels, groups = size
    if levels < 2 or groups < 1:
        raise InputError(f"--bottleneck cannot be {levels},{groups}: L should be at least 2, and G at least 1.")
    # G is looked at first, since the power of a huge one would never finish.
    if groups >= MAX_CELLS.bit_length() or levels**groups > MAX_CELLS:
        raise InputError(
            f"--bottleneck {levels},{groups} has {levels}^{groups} cells, too many to list in a table: "
            f"the limit is {MAX_CELLS:,}. Lower L or G."
        )
    if levels > MAX_CODES:
        raise InputError(f"--bottleneck cannot have {levels:,} codes: the limit is {MAX_CODES:,}. Lower L and raise G.")
    return levels, groups


class CellTable(nn.Module):
    """From a network's logits, through a linear map and a bottleneck, to the label of their cell as one-hot logits.

    A cell's label is the prior's `labels` plus the message's `shifts`, modulo the number of classes. Both are whole
    numbers, so the nearest code is the only choice that rounding could change.
    """

    def __init__(self, classes: int, levels: int, groups: int) -> None:
        super().__init__()
        self.project = nn.Linear(classes, groups * _WIDTH)
        self.bottleneck = DiscreteBottleneck(groups * _WIDTH, levels, groups)
        # The head that the rest was trained under. No certified prediction uses it.
        self.head = nn.Linear(groups * _WIDTH, classes)
        self.labels = nn.Buffer(torch.zeros(levels**groups, dtype=torch.int64))
        self.shifts = nn.Parameter(torch.zeros(levels**groups))
        self._places = nn.Buffer(levels ** torch.arange(groups), persistent=False)

    def with_linear_head(self) -> nn.Module:
        """The same layers, under the head that has gradients."""
        return nn.Sequential(self.project, self.bottleneck, self.head)

    def cells(self, x: Tensor) -> Tensor:
        """Each example's cell, or -1 if its vector is not finite or was spoilt as a near-tie."""
        quantized = self.bottleneck(self.project(x))
        cells = (self.bottleneck.assign(quantized) * self._places).sum(dim=1)
        return cells.where(quantized.isfinite().all(dim=1), -1)

    def centres(self, cells: Tensor) -> Tensor:
        """The bottleneck's output in these cells."""
        return self.bottleneck.codebook[cells[:, None] // self._places % self.bottleneck.levels].flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        cells, classes = self.cells(x)[:, None], self.head.out_features
        labels = (self.labels[cells] + (self.shifts[cells].round() % classes).long()) % classes
        return (labels == torch.arange(classes, device=x.device)).float().masked_fill(cells < 0, torch.nan)


def saved_form(network: nn.Module, table: CellTable) -> nn.Module:
    """The module whose state dict is the prior's file of weights."""
    return nn.ModuleDict({"network": network, "table": table})


class Bottleneck(WithWeights):
    kind, setting, complete = "bottleneck", "data-dependent", True

    def __init__(self, data: DatasetInfo, model: Any, weights: Weights, size: object) -> None:
        super().__init__(data, model)
        self.size, self.weights = checked_size(size), weights
        with torch.random.fork_rng(devices=[]):
            self.module, self._table = split_architecture(model, data), CellTable(len(data.classes), *self.size)
        load_into(saved_form(self.module, self._table).eval(), weights)
        self._encoder = user.with_logits(self.module, data).eval()

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        return cls(claim.dataset, given.model, stored_weights(claim, given), claim.prior.options.get("bottleneck"))

    def network(self, header: Header) -> Network:
        if (header.projector, header.dim) != ("identity", cells := len(self._table.labels)):
            raise MessageError(f"The message is not a table over this prior's {cells:,} cells.")
        unchanged = self.unchanged()
        *_, table = unchanged.body.children()
        table.get_parameter("shifts").requires_grad_()
        return Network(unchanged.body, unchanged.stem)

    def unchanged(self) -> Classifier:
        if makes_hard_choices(self.module):
            return Classifier(None, copy_of(nn.Sequential(self._encoder, self._table)))
        return Classifier(self._encoder, copy_of(nn.Sequential(self._table)))

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"options": {"bottleneck": list(self.size)}}

    def assumptions(self) -> Assumptions:
        return super().assumptions() | {"split-table": None}
