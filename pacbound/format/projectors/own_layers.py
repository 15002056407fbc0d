"""A shaped start for kinds of layer that only a user's network has."""

import math

import torch
from torch import nn

from pacbound.format.models.network import fan_in


def open_paths(body: nn.Module, steps: int) -> set[str]:
    """Let a network know where things are: tables of positions as large as the tokens that they are added to, which
    are returned, and gates that remember for 1 to `steps` steps (Tallec and Ollivier 2018)."""
    tables = set()
    for name, weight in body.named_parameters():
        path, _, leaf = name.rpartition(".")
        owner, values = body.get_submodule(path), weight.detach()
        if isinstance(owner, nn.LSTM | nn.GRU | nn.LSTMCell | nn.GRUCell) and leaf.startswith("bias_hh"):
            gates = values.view(-1, owner.hidden_size)
            gates[1] = torch.linspace(1, steps, owner.hidden_size).log()
            gates[0] = -gates[1] * (len(gates) == 4)
        elif "pos" in leaf and "bias" not in leaf and weight.ndim > 1:
            values *= math.sqrt(fan_in(weight))
            tables.add(name)
    return tables
