"""Recurrent independent mechanisms (Liu et al., 2021)."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.communication import attend, channel
from pacbound.format.layers.ties import spoiler
from pacbound.format.support.errors import InputError

# Of the queries and keys between a RIM's modules.
_KEY = 8
# What each module's score for the input is raised by over the last one's, so that equal modules never tie.
_SENIORITY = 0.05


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

    makes_hard_choices = True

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
        self.bottleneck = channel(hidden, levels, groups)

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
            heard = attend(*self.talk(state).split([_KEY, _KEY, self.hidden], dim=-1))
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
        return spoiler.get()(state, last_in - first_out, top.abs().amax(dim=1, keepdim=True)), memory
