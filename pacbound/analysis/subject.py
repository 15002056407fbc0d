"""The trained network that is to be measured, with its data."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from pacbound import verifier
from pacbound.analysis.options import SubjectOptions
from pacbound.analysis.records import Claim
from pacbound.certified import Certified
from pacbound.datasets import load_task
from pacbound.format import evaluation
from pacbound.format.certificate import Certificate
from pacbound.format.data.loading import reload_task
from pacbound.format.data.source import Request
from pacbound.format.data.task import Examples, Task
from pacbound.format.messages.in_subspace import InSubspace
from pacbound.format.models.network import Classifier
from pacbound.format.names import check_name, display_name
from pacbound.format.priors import user
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.ordinary import architecture
from pacbound.format.priors.seeding import reseed
from pacbound.format.priors.weights import load_into, read_weights, weights_of
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath
from pacbound.guards.tracing import refuse_sigmoid
from pacbound.settings import DataOptions, Settings, flag
from pacbound.stored import open_prior, opened
from pacbound.training.features import Features
from pacbound.training.subspace import TrainableSubspace


@dataclass(frozen=True)
class Subject:
    name: str
    task: Task
    classifier: Classifier
    device: torch.device
    # For a network that came from a certificate.
    certificate: Certificate | None = None
    prior: Prior | None = None

    @property
    def delta(self) -> float:
        return (self.certificate or Settings.of()).delta

    def subspace(self) -> TrainableSubspace | None:
        """The family that the network was trained in, if there is one."""
        message = self.certificate and self.certificate.message.decoded()
        return TrainableSubspace(message.header, self.prior) if self.prior and isinstance(message, InSubspace) else None

    def initial_body(self) -> nn.Module:
        """w0. Weights from elsewhere have no known start, so they get a fresh one."""
        if subspace := self.subspace():
            return subspace.body_at(torch.zeros(subspace.header.dim))
        return reseed(copy.deepcopy(self.classifier.body), 0).requires_grad_(False)

    def sample(self, examples: Examples, size: int) -> Examples:
        """A seeded, uniform sample as the body gets it: after the frozen stem, if there is one."""
        part = examples.part(Stream(SPLIT_SEED, "analysis sample").sample(len(examples), size))
        return Examples(Features(self.device).of(self.classifier.stem, part.x).numpy(force=True), part.y)

    def heading(self, examples: int) -> dict[str, Any]:
        """The fields that every result starts with."""
        c, n = self.certificate, len(self.task.train)
        claim = c and Claim(bound=c.bound, delta=c.delta, train_error=c.train_error, bits=c.message.bits)
        dataset = self.task.info.name
        return {"model": self.name, "dataset": dataset, "n": n, "examples": min(examples, n), "certified": claim}


def open_subject(certificate: StrPath | Certificate | None, options: SubjectOptions) -> Subject:
    device = evaluation.choose_device(options.device)
    if certificate is None:
        return _from_weights(options, device)
    fixed = options.model_fields_set & {*DataOptions.model_fields, "weights"} - {"dataset", "data_dir"}
    if fixed:
        raise InputError(f"A certificate fixes its own weights and data, so leave out {flag(min(fixed))}.")
    claim, folder = opened(certificate)
    if claim.setting == "held-out" or claim.disagreement:
        raise InputError("This certificate is for a finished model. Name a network itself, with --model and --weights.")
    if claim.loss != "zero-one":
        raise InputError(
            f"This certificate is for --loss {claim.loss}, and the diagnostics are for the rate of errors."
        )
    dataset = options.dataset if "dataset" in options.model_fields_set else None
    prior = open_prior(claim, Given(options.model, options.projector, options.prior_weights, folder))
    task = reload_task(claim.dataset, prior.request(prior.model, claim.dataset.format), dataset, options.data_dir)
    if problem := verifier.other_data(claim, task):
        raise InputError(problem)
    return Subject(claim.model, task, Certified.of(claim, prior).classifier, device, claim, prior)


def _from_weights(options: SubjectOptions, device: torch.device) -> Subject:
    model = options.model
    if not ((model and options.weights) or isinstance(model, nn.Module)):
        raise InputError("Name a trained network: a certificate, or --model with --weights.")
    if "dataset" not in options.model_fields_set:
        raise InputError("Without a certificate, name the network's data with --dataset.")
    check_name(model)
    weights = read_weights(options.weights) if options.weights else weights_of(model)
    task = load_task(options, Request(rescale=False))
    network = architecture(model, task.info).eval()
    load_into(network, weights)
    refuse_sigmoid(network, task.info)
    return Subject(display_name(model), task, Classifier(None, user.with_logits(network, task.info)), device)


def plain_names(body: nn.Module) -> dict[str, str]:
    """For each of the body's modules, its name in the model that the user wrote."""
    wrapped = isinstance(body, user.Logits)
    return {
        name: (name.removeprefix("network").removeprefix(".") if wrapped else name) or type(module).__name__
        for name, module in body.named_modules()
    }
