"""Opening a prior that a certificate declares, and knowing it for the same one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pacbound.format import evaluation
from pacbound.format.certificate import Certificate, PriorInfo
from pacbound.format.names import check_name, display_name, is_built_in, is_hub
from pacbound.format.priors import PRIORS, probes
from pacbound.format.priors.base import Given, Prior
from pacbound.format.support.errors import InputError, users_code

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.weights import Weights


def declared_kind(claim: Certificate, given: Given) -> tuple[type[Prior], Given]:
    info, model = claim.prior or PriorInfo(), claim.model if given.model is None else given.model
    kind = info.kind or _kind_in_format_1(info, claim.model)
    if info.projector is None and given.projector is not None:
        raise InputError("This certificate rests on no projector of a user's. Leave out --projector.")
    own_model = ":" in claim.model and kind != "predictions" and claim.model
    for option, named in (("model", own_model), ("projector", info.projector)):
        if named and getattr(given, option) is None:
            raise InputError(
                f"This certificate is for the {option} {named}. Nothing that a certificate names is run or "
                f"fetched, so name the {option} yourself with --{option}."
            )
    if kind != "finished":
        check_name(given.model)
    if kind != "finished" and is_hub(model) != (kind in ("hub", "causal-hub") or "backbone" in info.options):
        raise InputError(f"This certificate has a prior of the kind {kind!r:.60}, which {display_name(model)} is not.")
    if given.prior_weights and (info.weights_sha256 is None or kind in ("hub", "named", "causal-hub")):
        raise InputError("This certificate rests on no file of weights. Leave out --prior-weights.")
    if PRIORS[kind].setting == "data-dependent" and not claim.dataset.options.get("prior_fraction"):
        raise InputError("The certificate is damaged: its prior has weights, but neither a source nor a split.")
    if (claim.loss == "bits-per-token") != (kind in ("tokenizer", "causal", "causal-hub")):
        raise InputError("The certificate is damaged: its loss is not for its kind of model.")
    given = replace(given, model=model)
    return PRIORS[kind], replace(given, model=getattr(PRIORS[kind], "deployed", lambda *_: model)(claim, given))


def _kind_in_format_1(info: PriorInfo, model: str) -> str:
    if info.weights_sha256 is None:
        return "seeded" if is_built_in(model) else "architecture"
    if info.pretrained_on is not None:
        return "hub" if "classifier" in info.options else "weights"
    return "bottleneck" if "bottleneck" in info.options else "split"


def stored_weights(claim: Certificate, given: Given) -> "Weights":
    from pacbound.format.priors.weights import read_weights, stored_name

    if given.prior_weights:
        return read_weights(given.prior_weights)
    # What `compute` and `load` return carries its prior's weights with it.
    if held := getattr(claim, "_weights", None):
        return held
    name = stored_name((claim.prior or PriorInfo()).weights_sha256 or "")
    if not (given.folder and (given.folder / name).exists()):
        raise InputError(f"The prior's weights are not beside the certificate as {name}. Give --prior-weights.")
    return read_weights(given.folder / name)


def prior_info(prior: Prior) -> PriorInfo | None:
    """The certificate's field `prior`."""
    own: dict[str, Any] = {} if prior.projector is None else {"projector": display_name(prior.projector)}
    if not (found := prior.identity() | own):
        return None
    return PriorInfo(kind=prior.kind if prior.data.format.spells_out else None, **found)


def recognised_classifier(claim: Certificate, prior: Prior, x: np.ndarray | None, device: Any) -> "Classifier":
    if problem := _other_prior(claim, prior):
        raise InputError(problem)
    classifier = claim.message.decoded().classifier(prior)
    if not _computes_the_same(claim, prior, classifier, x):
        raise InputError("This is not the certified model: with the same message, it computes something else.")
    if x is not None:
        refuse_dependent_outputs(prior, classifier, x, device)
    return classifier


def _computes_the_same(claim: Certificate, prior: Any, classifier: "Classifier", x: np.ndarray | None) -> bool:
    if prior.setting != "held-out":
        return probes.computes_the_same(claim.probe_outputs, classifier, claim.dataset)
    return x is None or probes.all_close(claim.probe_outputs, list(prior.mean_outputs(x)))


def refuse_dependent_outputs(prior: Prior, classifier: "Classifier", x: np.ndarray, device: Any) -> None:
    """Trained weights can wake a dependence on the batch that a user's initial ones hid, and then no bound holds."""
    with users_code("Running the model"):
        if prior.identity().get("model_sha256"):
            from pacbound.format.priors.batch_statistics import refuse_batch_dependence

            refuse_batch_dependence(classifier.to(device), evaluation.as_input(x[:32], device))
        if "causal" in prior.assumptions():
            model: Any = classifier.to(device).body.model
            model.refuse_looking_ahead(x, device)


def _other_prior(claim: Certificate, prior: Prior) -> str | None:
    claimed, found = claim.prior or PriorInfo(), prior_info(prior) or PriorInfo()
    if claimed.weights_sha256 != found.weights_sha256:
        return "These are not the certified prior's weights: they have another fingerprint."
    if claimed.model_sha256 != found.model_sha256:
        return "This is not the certified model: its weights have other shapes, or are defined in another order."
    # Code is known by what it computes, so it may be renamed. Whether a leak check ran is the author's word.
    ignored = {"projector", "leak_check"} if found.pretrained_on else {"projector"}
    if claimed.model_dump(exclude=ignored) != found.model_dump(exclude=ignored) or _misnamed(claim, prior):
        return "The field prior does not describe the prior that this certificate rests on."
    return None


def _misnamed(claim: Certificate, prior: Prior) -> bool:
    """A built-in model must go by its name, and no other model by such a name."""
    if prior.kind == "seeded":
        return False
    plain = isinstance(prior.model, str) and ":" not in prior.model
    return claim.model != prior.model if plain else ":" not in claim.model
