"""A one-block transformer that starts out knowing what costs no bits: how tokens are spelt, that early merges are
common (Zipf's law), and that documents repeat themselves (a pointer with a sentinel, as in Merity et al. 2017)."""

import math
import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers.rows import with_gain
from pacbound.format.layers.scoring import taken
from pacbound.format.messages.bits import MessageError
from pacbound.format.models.base import Model
from pacbound.format.models.initial import initialise
from pacbound.format.models.network import Network
from pacbound.format.priors.language import Tokenized
from pacbound.format.seeds import Stream

# So many of the commonest tokens have an output each. The others share one for each kind and octave of their ranks.
_SINGLES, _WIDTH, _HEADS = 4096, 64, 2
_KINDS = tuple(
    map(re.compile, (r"[a-z]+", r"[A-Z][a-z]*", r"[0-9]+", r"[.!?\n]+", r"[,;:]", r"[!-/:-@\[-`{-~]+", r"(?s).*"))
)


class Gpt(Model):
    def check(self) -> None:
        if not isinstance(self.prior, Tokenized):
            raise MessageError("gpt is a language model, and this data is not a corpus.")

    def network(self) -> Network:
        assert isinstance(self.prior, Tokenized)
        model = initialise(_Transformer(self.prior.tokenizer.spellings), self.header.seed)
        for layer in (model.output, model.pointer, model.mixed, model.narrow, model.spelling, model.bias):
            layer.weight.detach().zero_()  # type: ignore[union-attr, operator]
        return self.prior.scoring(model, self.header.options)


def _ranks(spellings: Sequence[str]) -> np.ndarray:
    """A vocabulary lists longer tokens as they were merged, but single characters in no useful order."""
    longer = np.array([len(each) > 1 for each in spellings])
    single = [
        3 if each in (" ", ".", ",") else 300 if each.isascii() and (each.isprintable() or each == "\n") else 30_000
        for each in spellings
    ]
    return np.where(longer, 5 + longer.cumsum(), single)


def _kind(spelling: str) -> int:
    rest = spelling.removeprefix(" ")
    return 2 * next(place for place, kind in enumerate(_KINDS) if kind.fullmatch(rest)) + (rest != spelling)


class _Transformer(nn.Module):
    batch_tokens = 8192

    def __init__(self, spellings: Sequence[str]) -> None:
        super().__init__()
        ranks, kinds = _ranks(spellings), np.array(list(map(_kind, spellings)))
        lengths = np.array([min(len(each.strip(" ")), 8) for each in spellings])
        spelt = np.column_stack([2 * np.eye(2 * len(_KINDS))[kinds], np.log(ranks) / 2 - 3, lengths / 2 - 2])
        # Only common tokens can be learned about one by one.
        own = Stream(0, "tokens").normal(len(ranks), _WIDTH - spelt.shape[1]) / np.sqrt(1 + ranks / 100)[:, None]
        table, common = np.hstack([spelt, own / 2]), np.argsort(ranks, kind="stable").argsort() < _SINGLES
        keys = np.where(common, -1 - np.arange(len(ranks)), np.frexp(ranks)[1] * 2 * len(_KINDS) + kinds)
        groups = np.unique(keys, return_inverse=True)[1]
        masses = np.bincount(groups, 1 / ranks)
        within = 1 / ranks / masses[groups]
        outputs = np.column_stack([np.bincount(groups, within * column) for column in table.T])
        self.groups = nn.Buffer(torch.from_numpy(groups))
        self.table, self.outputs, self.zipf, self.within = (
            nn.Buffer(torch.from_numpy(each).float()) for each in (table, outputs, np.log(masses), np.log(within))
        )
        self.bias = with_gain(nn.Embedding(1, len(masses)), 1.0)
        self.attend, self.mixed = (with_gain(nn.Linear(_WIDTH, size * _WIDTH, bias=False), 0.05) for size in (3, 1))
        self.wide, self.narrow = (
            with_gain(nn.Linear(2 * _WIDTH, 2 * _WIDTH), 0.3),
            with_gain(nn.Linear(2 * _WIDTH, _WIDTH, bias=False), 0.3),
        )
        self.output = with_gain(nn.Linear(_WIDTH, _WIDTH), 0.6)
        self.spelling = with_gain(nn.Linear(spelt.shape[1], spelt.shape[1]), 0.8)
        self.pointer = with_gain(nn.Linear(spelt.shape[1], 4 + spelt.shape[1]), 0.2)

    def forward(self, tokens: Tensor, at: Tensor) -> Tensor:
        x, wanted, spelt = self.table[tokens], tokens.gather(1, at), self.spelling.in_features
        back = at[:, :, None] - torch.arange(tokens.shape[1], device=at.device)
        before, distances = functional.pad(x, (0, 0, 2, 0)), back.clamp(min=1).log()
        last, earlier = taken(before, at + 1), taken(before, at)

        # With one block, only the scored positions need a query. Each head has its own liking for near tokens.
        query, key, value = (
            functional.linear(rows, weight).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for rows, weight in zip((last, before[:, 1:-1], before[:, 1:-1]), self.attend.weight.chunk(3), strict=True)
        )
        nearness = (back + 1).clamp(min=1).log()[:, None] * torch.arange(1, _HEADS + 1, device=at.device)[:, None, None]
        mask = (-nearness).masked_fill(back[:, None] < 0, -math.inf)
        state = last + self.mixed(
            functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        )
        state = self.output(state) + self.narrow(self.wide(torch.cat([state, earlier], dim=2)).tanh())
        state = state + functional.pad(self.spelling(last[..., :spelt]), (0, _WIDTH - spelt))
        logits = functional.linear(state, self.outputs, self.zipf + self.bias.weight[0]).flatten(0, 1)
        fresh = self.within[wanted] - functional.cross_entropy(
            logits, self.groups[wanted].flatten(), reduction="none"
        ).view_as(at)

        # An earlier token is likelier to come again if the one, or two, before it are those just read.
        padded = functional.pad(tokens, (2, 0), value=-1)
        one = padded[:, None, 1:-1] == padded.gather(1, at + 1)[:, :, None]
        two = one & (padded[:, None, :-2] == padded.gather(1, at)[:, :, None])
        sentinel, after_one, after_two, fading, likes = self.pointer(last[..., :spelt]).split([1] * 4 + [spelt], dim=2)
        scores = (
            likes @ x[..., :spelt].mT / 3
            + one * (3 + after_one + last[..., spelt - 2, None])
            + two * (2 + after_two)
            + distances * fading / 3
        )
        scores = torch.cat([scores.masked_fill(back <= 0, -math.inf), 6 + sentinel], dim=2).log_softmax(dim=2)
        copied = scores[..., :-1].masked_fill(tokens[:, None] != wanted[:, :, None], -math.inf)
        return torch.cat([copied, (scores[..., -1] + fresh)[..., None]], dim=2).logsumexp(dim=2)
