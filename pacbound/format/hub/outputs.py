"""From a transformers model to its logits, or to one vector of features for each example."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format.support.errors import InputError

# From the states (examples, tokens, features) and the mask (examples, tokens, 1), by sentence-transformers' names.
Pooling = Callable[[Tensor, Tensor], Tensor]


def mean_pooling(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask).sum(dim=1) / mask.sum(dim=1)


def _first(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, 0]


def _last(states: Tensor, mask: Tensor) -> Tensor:
    return states.take_along_dim(mask.sum(dim=1, keepdim=True) - 1, dim=1)[:, 0]


def _largest(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(mask == 0, -torch.inf).amax(dim=1)


def _weighted(states: Tensor, mask: Tensor) -> Tensor:
    return mean_pooling(states, mask * mask.cumsum(dim=1))


_POOLINGS = {"weightedmean": _weighted, "mean": mean_pooling, "cls": _first, "last": _last, "max": _largest}


def own_pooling(folder: Path) -> Pooling:
    """What a sentence embedder's files name. Any other model's tokens are averaged."""
    if not (path := folder / "1_Pooling" / "config.json").exists():
        return mean_pooling
    config = json.loads(path.read_text())
    chosen = [key.removeprefix("pooling_mode_") for key, value in config.items() if "_mode_" in key and value]
    for mode in [str(config["pooling_mode"])] if "pooling_mode" in config else chosen:
        if found := next((pooling for name, pooling in _POOLINGS.items() if name in mode), None):
            return found
    raise InputError(f"{path} names no way of pooling that is known here: {', '.join(_POOLINGS)}.")


class Vision(nn.Module):
    def __init__(self, model: nn.Module, extra: dict[str, bool], class_token: bool) -> None:
        super().__init__()
        self.model, self.extra, self.class_token = model, extra, class_token

    def forward(self, x: Tensor) -> Tensor:
        # A model with a tower for text, such as CLIP, has its own embedding of an image.
        if embed := getattr(self.model, "get_image_features", None):
            return embed(pixel_values=x, **self.extra).pooler_output
        output = self.model(pixel_values=x, **self.extra)
        if "logits" in output:
            return output.logits
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] + states[:, 1:].mean(dim=1) if self.class_token else states.mean(dim=1)


class Text(nn.Module):
    """Reads a text's UTF-8 bytes, which arrive divided by 255 like any other bytes."""

    def __init__(self, model: nn.Module, tokenizer: Any, most_tokens: int, pooling: Pooling) -> None:
        super().__init__()
        self.model, self.tokenizer, self.pooling = model, tokenizer, pooling
        self.most = min(most_tokens, tokenizer.model_max_length)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def forward(self, x: Tensor) -> Tensor:
        rows = (x * 255).round().byte().cpu().numpy()
        texts = [row.tobytes().rstrip(b"\0").decode(errors="ignore") or "." for row in rows]
        return self.read(texts, x.device)

    def read(self, texts: Sequence[str], device: Any) -> Tensor:
        tokens = self.tokenizer(list(texts), padding=True, truncation=True, max_length=self.most, return_tensors="pt")
        ids, mask = tokens.input_ids.to(device), tokens.attention_mask.to(device)
        output = self.model(input_ids=ids, attention_mask=mask)
        return output.logits if "logits" in output else self.pooling(output.last_hidden_state, mask[:, :, None])
