"""Texts in the space of a model's features, at the scale of logits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format.hub.outputs import Text

# A sentence encoder has no scale of its own. This is the one that such encoders are usually trained at.
_SENTENCE_SCALE = 20


def of_two_towers(model: Any, tokenizers: Any, folder: Path, texts: Sequence[str]) -> Tensor:
    tokenizer, length = (
        tokenizers.from_pretrained(folder, trust_remote_code=False),
        model.config.text_config.max_position_embeddings,
    )
    # SigLIP pools at the last position, so every text is padded to the length that it was trained on.
    tokens = tokenizer(list(texts), padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    tokens = tokens.to(model.device)
    parts = (
        model.get_text_features(**{name: value[start : start + 64] for name, value in tokens.items()}).pooler_output
        for start in range(0, len(texts), 64)
    )
    return (functional.normalize(torch.cat(list(parts))) * model.logit_scale.exp()).cpu()


def of_sentences(reader: Text, texts: Sequence[str]) -> Tensor:
    parts = (reader.read(texts[start : start + 64], reader.model.device) for start in range(0, len(texts), 64))
    return (functional.normalize(torch.cat(list(parts))) * _SENTENCE_SCALE).cpu()
