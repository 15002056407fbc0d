"""A network, and then a function of its outputs that has no weights."""

from torch import Tensor, nn

from pacbound.format.evaluation import Function


class LastStep(nn.Module):
    def __init__(self, network: nn.Module, step: Function) -> None:
        super().__init__()
        self.network, self.step = network, step

    def forward(self, x: Tensor) -> Tensor:
        return self.step(self.network(x))
