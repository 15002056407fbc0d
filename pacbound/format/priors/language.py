"""Priors for language models: a tokenizer alone, with a user's architecture, or with a pretrained model."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import nn

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.documents import open_documents
from pacbound.format.data.source import Request
from pacbound.format.data.task import Selection
from pacbound.format.data.tokenizers import BYTES, open_tokenizer
from pacbound.format.layers.adapters import with_adapters
from pacbound.format.layers.scoring import FromTheHub, NextToken, Scorer
from pacbound.format.losses.language import smoothing_of, vocabulary_of
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network
from pacbound.format.names import is_hub
from pacbound.format.priors import probes, user
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.seeding import reseed
from pacbound.format.support.errors import InputError
from pacbound.format.support.modules import copy_of
from pacbound.format.versions import Format

_ADAPTER_GAIN = 0.05


@dataclass(frozen=True)
class Reader:
    """A language model as it was named, and how a corpus is read for it."""

    model: Any
    tokenizer: str
    context: int


class Tokenized(Prior):
    """The message names a built-in language model."""

    kind = "tokenizer"

    def __init__(self, data: DatasetInfo, reader: Reader) -> None:
        super().__init__(data, reader.model)
        self.reader, self.tokenizer = reader, open_tokenizer(reader.tokenizer)

    @classmethod
    def deployed(cls, claim: Certificate, given: Given) -> Reader:
        options, tokenizer = Selection.stored(claim.dataset.options, "dataset.options"), given.tokenizer
        if options.loss != "bits-per-token" or not options.context:
            raise InputError("The certificate is damaged: it has a language model, and no corpus.")
        tokenizer = tokenizer or (given.model if is_hub(given.model) else BYTES)
        if open_tokenizer(tokenizer).sha256 != (claim.dataset.preparation or {}).get("tokenizer"):
            raise InputError(
                f"This certificate is for the tokenizer {options.tokenizer or claim.model!r:.200}, which "
                f"{tokenizer} is not. Name it yourself with --tokenizer."
            )
        return Reader(given.model, tokenizer, options.context)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        return cls(claim.dataset, given.model)

    @classmethod
    def request(cls, model: Reader, rules: Format) -> Request:
        return Request(format=rules, opener=partial(open_documents, open_tokenizer(model.tokenizer), model.context))

    def identity(self) -> dict[str, Any]:
        return {"options": {"tokenizer": self.tokenizer.sha256}}

    def scoring(self, model: nn.Module, options: dict[str, int]) -> Network:
        if options and "smoothing" not in options:
            raise MessageError("The message names a classifier, and the certificate is for a language model.")
        return Network(Scorer(model, vocabulary_of(self.data), smoothing_of(options), self.reader.context))


class OwnCausal(Tokenized):
    kind = "causal"

    def __init__(self, data: DatasetInfo, reader: Reader) -> None:
        super().__init__(data, reader)
        # The model by itself takes a few plain tokens.
        self.plain, size = data.model_copy(update={"input_shape": (min(reader.context, 6),)}), vocabulary_of(data)
        self.module = reseed(user.instantiate(reader.model, self.plain, vocab_size=size, context=reader.context), 0)
        with torch.no_grad():
            shape = user.first_tensor(self.module(tokens := user.probe(self.plain))).shape
        if shape[:-1] != tokens.shape or shape[-1] < size:
            raise InputError(
                f"For tokens of shape {tuple(tokens.shape)}, the model gives {tuple(shape)}. It must give {size:,} "
                "logits for each token: let its builder take vocab_size."
            )

    def network(self, header: Header) -> Network:
        return self.scoring(NextToken(reseed(copy_of(self.module), header.seed)), header.options)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model_sha256": probes.shapes_sha256(self.module)}

    def assumptions(self) -> Assumptions:
        return {"architecture": None, "causal": None}


class HubCausal(Tokenized):
    kind, setting, complete = "causal-hub", "transfer", True

    def __init__(self, data: DatasetInfo, reader: Reader, source: str) -> None:
        from pacbound.format.hub.loading import load_causal

        super().__init__(data, reader)
        self.source, self.loaded = source, load_causal(reader.model)
        config: Any = self.loaded.at(0).config
        if reader.context > (most := getattr(config, "max_position_embeddings", reader.context)):
            raise InputError(f"{reader.model} reads at most {most:,} tokens at once. Lower --context.")
        starts = (getattr(config, name, None) for name in ("bos_token_id", "eos_token_id"))
        self._start = next((each for each in starts if isinstance(each, int) and each < config.vocab_size), 0)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        return cls(claim.dataset, given.model, claim.prior.pretrained_on or "")

    def network(self, header: Header) -> Network:
        model = self._copy()
        with_adapters(model, header.seed, _ADAPTER_GAIN, spared=model.network.get_output_embeddings())
        return self.scoring(model, header.options)

    def unchanged(self) -> Classifier:
        return Classifier(None, self.scoring(self._copy(), {}).body)

    def _copy(self) -> FromTheHub:
        return FromTheHub(copy_of(self.loaded.at(0)), self._start)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"weights_sha256": self.loaded.sha256, "pretrained_on": self.source}

    def assumptions(self) -> Assumptions:
        return {"architecture": None, "causal": None, "pretrained": self.source}
