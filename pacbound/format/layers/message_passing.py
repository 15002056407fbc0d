"""A graph layer whose nodes talk through a discrete bottleneck (Liu et al., 2021)."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.communication import channel


class DiscreteMessagePassing(nn.Module):
    """A graph layer on (batch, nodes, features): each node is updated from the sum of its discretized messages."""

    def __init__(self, features: int, hidden: int = 32, levels: int | None = 16, groups: int = 4) -> None:
        super().__init__()
        self.message = nn.Sequential(nn.Linear(2 * features, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.bottleneck = channel(hidden, levels, groups)
        self.update = nn.Sequential(nn.Linear(features + hidden, hidden), nn.ReLU(), nn.Linear(hidden, features))

    def forward(self, nodes: Tensor, edges: Tensor | None = None) -> Tensor:
        """`edges` is (2, count): senders, then receivers, for the whole batch. The default joins all pairs."""
        if edges is None:
            pairs = torch.triu_indices(nodes.shape[1], nodes.shape[1], 1, device=nodes.device)
            edges = torch.cat([pairs, pairs.flip(0)], dim=1)
        senders, receivers = edges
        messages = self.bottleneck(self.message(torch.cat([nodes[:, senders], nodes[:, receivers]], dim=-1)))
        received = messages.new_zeros(*nodes.shape[:2], messages.shape[-1]).index_add(1, receivers, messages)
        return nodes + self.update(torch.cat([nodes, received], dim=-1))
