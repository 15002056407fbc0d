"""Architectures whose parts talk through a discrete bottleneck (Liu et al., 2021). All take the batch first.

With `levels=None` the communication is continuous. Any module can be put in the place of `bottleneck`.
"""

import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.support.errors import InputError

# Of the queries and keys between a RIM's modules.
_KEY = 8
# What each module's score for the input is raised by over the last one's, so that equal modules never tie.
_SENIORITY = 0.05


def _channel(features: int, levels: int | None, groups: int) -> nn.Module:
    return nn.Identity() if levels is None else DiscreteBottleneck(features, levels, groups)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(dim=-1) @ values


class _EachModule(nn.Module):
    """A linear layer with its own weights for each module: (batch, modules, inputs) to (batch, modules, outputs)."""

    def __init__(self, modules: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Kept as a matrix, whose second axis is the fan-in that seeded weights and subspaces are scaled by.
        self.weight = nn.Parameter(torch.randn(modules * outputs, inputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(modules, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(0, (len(self.bias), -1))
        return torch.baddbmm(self.bias, x.transpose(0, 1), weight.mT).transpose(0, 1)


class RIM(nn.Module):
    """Recurrent independent mechanisms with discretized communication (Algorithm 1).

    Maps (batch, steps, inputs) to every step's state, (batch, steps, modules * hidden). At each step the `active`
    modules that attend most to the input run their own LSTM. Then each module adds q(h) to its state, where h is
    what it reads from all modules by attention.
    """

    def __init__(
        self, inputs: int, hidden: int = 16, modules: int = 6, active: int = 4, levels: int | None = 16, groups: int = 4
    ) -> None:
        super().__init__()
        if not 1 <= active <= modules:
            raise InputError(f"A RIM of {modules} modules cannot have {active} active. Choose from 1 to {modules}.")
        self.hidden, self.active = hidden, active
        self.initial = nn.Parameter(torch.randn(modules, hidden) / hidden**0.5)
        self.read = nn.Linear(inputs, 2 * hidden)
        self.cells = _EachModule(modules, 2 * hidden, 4 * hidden)
        self.talk = _EachModule(modules, hidden, 2 * _KEY + hidden)
        self.bottleneck = _channel(hidden, levels, groups)

    def forward(self, x: Tensor) -> Tensor:
        state = self.initial.expand(x.shape[0], -1, -1)
        memory, states = torch.zeros_like(state), []
        seniority = _SENIORITY * torch.arange(len(self.initial), device=x.device)
        keys, values = self.read(x).unsqueeze(2).chunk(2, dim=-1)
        for key, value in zip(keys.unbind(1), values.unbind(1), strict=True):
            # A softmax between the input and a null input of zeros is a sigmoid.
            scores = (state * key).sum(dim=-1, keepdim=True) * self.hidden**-0.5 + seniority[:, None]
            gates = self.cells(torch.cat([scores.sigmoid() * value, state], dim=-1))
            write, forget, show, news = gates.chunk(4, dim=-1)
            updated = (forget + 2).sigmoid() * memory + write.sigmoid() * news.tanh()
            state, memory = self._update_active(scores, (show.sigmoid() * updated.tanh(), updated), (state, memory))
            heard = _attend(*self.talk(state).split([_KEY, _KEY, self.hidden], dim=-1))
            state = state + self.bottleneck(heard.tanh())
            states.append(state)
        return torch.stack(states, dim=1).flatten(2)

    def _update_active(
        self, scores: Tensor, new: tuple[Tensor, Tensor], old: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        if self.active == len(self.initial):
            return new
        top = scores.detach().topk(self.active + 1, dim=1).values
        last_in, first_out = top[:, -2:-1], top[:, -1:]
        chosen = scores >= last_in
        state, memory = (torch.where(chosen, after, before) for after, before in zip(new, old, strict=True))
        # A NaN state stays NaN: it is kept or fed to the cell, and then added to.
        return evaluation.spoil_near_ties(state, last_in - first_out, top.abs().amax(dim=1, keepdim=True)), memory


class DiscreteTransformerLayer(nn.Module):
    """A pre-norm encoder layer on (batch, tokens, features), whose attention output is discretized."""

    def __init__(self, features: int, heads: int = 2, levels: int | None = 16, groups: int = 4) -> None:
        super().__init__()
        if heads < 1 or features % heads:
            raise InputError(f"{features} features cannot be shared among {heads} heads. Choose a divisor.")
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, 3 * features))
        self.merge = nn.Linear(features, features)
        self.bottleneck = _channel(features, levels, groups)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(features), nn.Linear(features, 2 * features), nn.ReLU(), nn.Linear(2 * features, features)
        )

    def forward(self, x: Tensor) -> Tensor:
        by_head = self.project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        attended = _attend(*by_head.chunk(3, dim=-1)).transpose(1, 2).flatten(2)
        x = x + self.bottleneck(self.merge(attended))
        return x + self.feed_forward(x)


class DiscreteMessagePassing(nn.Module):
    """A graph layer on (batch, nodes, features): each node is updated from the sum of its discretized messages."""

    def __init__(self, features: int, hidden: int = 32, levels: int | None = 16, groups: int = 4) -> None:
        super().__init__()
        self.message = nn.Sequential(nn.Linear(2 * features, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.bottleneck = _channel(hidden, levels, groups)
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


def makes_hard_choices(network: nn.Module) -> bool:
    """Such a network cannot be a stem, since near-ties are not seen in output that is cached."""
    return any(isinstance(layer, DiscreteBottleneck | RIM) for layer in network.modules())
