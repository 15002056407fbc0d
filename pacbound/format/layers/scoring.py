"""From a language model to its smoothed log-probabilities at a document's scored positions."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.data.documents import OFFSET_BITS, POSITIONS
from pacbound.format.priors.user import first_tensor
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

# A whole vocabulary's logits, and a deep network's activations, are held for about so many tokens at once.
_TOKENS = 1024
_CUTS = 12


class Scorer(nn.Module):
    """`model` takes tokens and positions, and gives the log-probability of the token at each, given those before it."""

    def __init__(self, model: nn.Module, vocabulary: int, smoothing: int, context: int) -> None:
        super().__init__()
        self.model, self.share, self.vocabulary = model, 2.0**-smoothing, vocabulary
        self.largest_batch = max(1, getattr(model, "batch_tokens", _TOKENS) // context)

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > self.largest_batch:
            return torch.cat([self(part) for part in x.split(self.largest_batch)])
        lengths = x[:, :1].clamp(1, x.shape[1] - 2)
        # Evenly spaced from a uniform offset, the positions cover each token equally in expectation.
        at = (
            ((torch.arange(POSITIONS, device=x.device) << OFFSET_BITS) + x[:, 1:2])
            * lengths
            // (POSITIONS << OFFSET_BITS)
        )
        chances = self.model(x[:, 2 : 2 + int(lengths.max()) if x.is_cpu else None], at).float()
        floor = chances.new_full((), math.log(self.share / self.vocabulary))
        return torch.logaddexp(chances + math.log1p(-self.share), floor)


def taken(rows: Tensor, at: Tensor) -> Tensor:
    """From (batch, tokens, features) and (batch, positions)."""
    return rows.gather(1, at[:, :, None].expand(-1, -1, rows.shape[2]))


class NextToken(nn.Module):
    """A causal network, whose output at each place is the logits of the next token. It first reads `start`."""

    def __init__(self, network: nn.Module, start: int = 0) -> None:
        super().__init__()
        self.network, self.start = network, start

    def logits(self, inputs: Tensor, at: Tensor) -> Tensor:
        return taken(first_tensor(self.network(inputs)), at)

    def forward(self, tokens: Tensor, at: Tensor) -> Tensor:
        logits = self.logits(functional.pad(tokens, (1, 0), value=self.start)[:, :-1], at).float()
        return -functional.cross_entropy(
            logits.flatten(0, 1), tokens.gather(1, at).flatten(), reduction="none"
        ).view_as(at)

    def refuse_looking_ahead(self, x: Any, device: torch.device) -> None:
        """A model that reads a token before predicting it has no probabilities, and could be given any loss.

        The longest of the examples `x` are cut short at many places, which must not change what comes before.
        """
        for length, _, *tokens in x[x[:, 0].argsort(kind="stable")[-2:]].tolist():
            inputs = torch.tensor([[self.start, *tokens[: length - 1]]], device=device)
            cuts = {
                *range(min(length, _CUTS)),
                *Stream(length, "cuts").sample(length, _CUTS).tolist(),
                max(length - 2, 0),
            }
            at = inputs.new_tensor([sorted(cuts)])
            with evaluation.exact():
                whole = self.logits(inputs, at)[0]
                alone = torch.cat([self.logits(inputs[:, : end + 1], end[None, None])[0] for end in at[0]])
            if not ((whole.softmax(dim=1) - alone.softmax(dim=1)).abs().sum(dim=1) <= 100 * evaluation.NEAR_TIE).all():
                raise InputError(
                    "The model's prediction of a token changes with the tokens from there on, so it is not causal. "
                    "Give its attention a causal mask, and pad its convolutions on the left."
                )


class FromTheHub(NextToken):
    """Only the scored positions reach the last layer, which is most of a small model's work."""

    network: Any

    def logits(self, inputs: Tensor, at: Tensor) -> Tensor:
        with self.network.get_output_embeddings().register_forward_pre_hook(lambda _, given: taken(given[0], at)):
            return self.network(inputs, use_cache=False).logits
