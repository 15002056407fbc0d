"""A subspace that can be trained: its classifier is differentiable in the coordinates."""

from typing import Any, Self

from torch import Tensor, nn

from pacbound.format.layers.basic import compressed_layers
from pacbound.format.messages.in_subspace import Header
from pacbound.format.priors.base import Prior
from pacbound.format.projectors.subspace import Subspace
from pacbound.format.support.modules import copy_of


class TrainableSubspace(Subspace):
    """Calling it with coordinates and a batch of the stem's features gives logits."""

    def __init__(self, header: Header, prior: Prior) -> None:
        super().__init__(header, prior)
        names = {id(self.body.get_parameter(name)): name for name in self.shapes}
        # How many weights the coordinates move.
        self.moved = sum(self.body.get_parameter(name).numel() for name in self.shapes)
        # Every place where a trained parameter is registered: tied weights have several.
        self._slots: list[tuple[dict[str, Any], str, str, nn.Parameter | None]] = [
            (module._parameters, leaf, names[id(parameter)], parameter)
            for module in self.body.modules()
            for leaf, parameter in module._parameters.items()
            if id(parameter) in names
        ]

    def forward(self, z: Tensor, features: Tensor) -> Tensor:
        # `functional_call` corrupts a model in which a module is registered twice, and costs more than this.
        weights = self.weights(z)
        try:
            for slots, leaf, name, _ in self._slots:
                slots[leaf] = weights[name]
            return self.body(features)
        finally:
            for slots, leaf, _, parameter in self._slots:
                slots[leaf] = parameter

    def for_training(self) -> Self:
        """Spend memory on what each step would otherwise draw again, and make every layer differentiable."""
        for layer in compressed_layers(self.body):
            layer.keep_draws()
        # cuDNN gives a recurrent layer gradients only in training mode, where its one other difference is dropout.
        for recurrent in self.body.modules():
            if isinstance(recurrent, nn.RNNBase):
                recurrent.train().dropout = 0
        return self

    def body_at(self, z: Tensor) -> nn.Module:
        """An ordinary module that has these coordinates' weights, in evaluation mode."""
        return self.put(z.detach(), copy_of(self.body))
