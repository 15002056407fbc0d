"""A shaped start for kinds of layer that only a user's network has."""

import math
import re

import torch
from torch import Tensor, nn

from pacbound.format.models.network import fan_in

_ATTENTION = re.compile(r"(?P<all>in_proj|qkv|c_attn)|(^|[._])(w?[qk]|query|key)(_proj)?\.weight$")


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


def calm_attention(name: str, start: Tensor, basis: Tensor) -> None:
    """In place. Queries and keys of full size would each pick one token, and any move would pick another."""
    if found := _ATTENTION.search(name):
        start[: len(start) * 2 // 3 if found["all"] else None] *= 0.3
        basis *= 0.2
