"""Priors with weights that were trained on other data."""

import fnmatch
import re
from pathlib import Path

from pacbound.format import evaluation
from pacbound.format.data.class_names import label_text
from pacbound.format.data.task import Task
from pacbound.format.hub.loading import has_text_side
from pacbound.format.messages.in_subspace import Header
from pacbound.format.names import is_hub
from pacbound.format.priors import user
from pacbound.format.priors.base import Prior
from pacbound.format.priors.batch_statistics import refuse_batch_dependence
from pacbound.format.priors.hub import Hub
from pacbound.format.priors.language import HubCausal
from pacbound.format.priors.named import Named
from pacbound.format.priors.trained import Pretrained
from pacbound.format.priors.weights import read_weights, weights_of
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.explaining import listing
from pacbound.guards import leaks
from pacbound.guards.tracing import refuse_sigmoid
from pacbound.priors.options import PriorOptions
from pacbound.training.features import Features

# What well-known backbones were trained on, by their publications and model cards.
_PUBLISHED = {
    "hf:facebook/dinov2-*": "LVD-142M, unlabelled web images that include ImageNet-22k (Oquab et al. 2023)",
    "hf:microsoft/resnet-*": "ImageNet-1k",
    "hf:google/vit-*-patch*": "ImageNet-21k and ImageNet-1k",
    "hf:google-bert/bert-base-*cased": "BookCorpus and Wikipedia",
    "hf:distilbert/distilbert-base-uncased": "BookCorpus and Wikipedia",
    "hf:sentence-transformers/all-*": "about a billion sentence pairs from the web, by its model card",
    "hf:google/siglip-*": "WebLI, images and texts from the web (Zhai et al. 2023)",
    "hf:EleutherAI/pythia-*": "the Pile, which includes web pages (Gao et al. 2020)",
    "hf:distilgpt2": "OpenWebText, web pages that Reddit linked to",
    "hf:distilbert/distilgpt2": "OpenWebText, web pages that Reddit linked to",
    "hf:HuggingFaceTB/SmolLM2-*": "web pages and code: FineWeb-Edu, DCLM and The Stack, by its model card",
    "timm:resnet*.a1_in1k": "ImageNet-1k",
}


def _published_source(name: str) -> str | None:
    if Path(name.partition(":")[2]).exists():
        return None  # a local folder can be called anything
    latest = name.partition("@")[0]
    return next((source for pattern, source in _PUBLISHED.items() if fnmatch.fnmatchcase(latest, pattern)), None)


def source_of(options: PriorOptions) -> str:
    published = _published_source(options.model) if is_hub(options.model) else None
    return "; ".join(filter(None, (published, (options.pretrained_on or "").strip())))


def from_hub(task: Task, options: PriorOptions, *_: object) -> Prior:
    source = _checked_source(task, options)
    if options.tune == "none" and not task.info.format.uses_own_processors:
        raise InputError("This folder's format did not use a model's own processor. Choose another --out.")
    descriptions = {label_text(name): text for name, text in options.descriptions.items()}
    if unknown := set(descriptions) - set(task.info.classes):
        raise InputError(f"--descriptions names {min(unknown)!r}, but the classes are: {listing(task.info.classes)}.")
    if descriptions or knows_the_names(task, options):
        if task.facts:
            raise InputError("--descriptions needs the classes to be known beforehand. List them with --classes.")
        return Named(task.info, options.model, source, descriptions)
    return Hub(task.info, options.model, source, classifier=options.tune == "none")


def causal_from_hub(task: Task, options: PriorOptions, *_: object) -> Prior:
    return HubCausal(task.info, options.reader, _checked_source(task, options))


def knows_the_names(task: Task, options: PriorOptions) -> bool:
    """Whether the backbone can make a head from the names of the classes alone."""
    words = bool(task.info.classes) and all(re.search(r"[^\W\d_]", name) for name in task.info.classes)
    plain = options.tune in (None, "head", "none") and not options.resolution
    return words and plain and task.info.format.holds_out and has_text_side(options.model)


def from_weights(task: Task, options: PriorOptions, *_: object) -> Prior:
    source, data, file = _checked_source(task, options), task.info, options.prior_weights
    weights = read_weights(file) if file else weights_of(user.instantiate(options.model, data))
    prior = Pretrained(data, options.model, weights, source)
    if options.tune == "none":
        # These say why, if it is no classifier as it stands.
        refuse_sigmoid(prior.module, data)
        prior.unchanged()
    return prior


def _checked_source(task: Task, options: PriorOptions) -> str:
    for part in source_of(options).split("; "):
        leaks.refuse_named_dataset(part, task.info)
    return source_of(options)


def check_weights(task: Task, prior: Prior, options: PriorOptions, features: Features) -> str:
    """Refuse a network that is random, or has plainly seen the data. The result is the certificate's `leak_check`."""
    if isinstance(prior, HubCausal):
        return leaks.check_losses(task, prior, features.device)
    head = Header(options={"tune": 0, "kept": 0, "resolution": options.resolution or 0})
    network = prior.unchanged() if options.tune == "none" else prior.network(head)
    # Features are computed once, so randomness in them would otherwise show only when `verify` failed.
    with users_code("Running the pretrained network"):
        frozen = (network.stem or network.body).eval().to(features.device)
        refuse_batch_dependence(frozen, evaluation.as_input(task.train.x[:3], features.device))
    return leaks.check_against_test_data(task, prior, network.stem, features)
