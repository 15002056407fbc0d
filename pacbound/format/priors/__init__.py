"""The kinds of prior: whatever is fixed without seeing the certified examples."""

from pacbound.format.certificate import Certificate
from pacbound.format.priors.base import Given, Prior, Seeded
from pacbound.format.support.registry import Kind, Registry

PRIORS = Registry[Prior](
    __name__,
    Kind("seeded", "base:Seeded"),
    Kind("architecture", "architecture:Architecture"),
    Kind("weights", "trained:Pretrained"),
    Kind("split", "trained:SplitTrained"),
    Kind("hub", "hub:Hub"),
    Kind("bottleneck", "bottleneck:Bottleneck"),
    Kind("fitted", "fitted:Fitted"),
    Kind("finished", "finished:Finished"),
    Kind("predictions", "finished:AnswerColumns"),
    Kind("named", "named:Named"),
    Kind("tokenizer", "language:Tokenized"),
    Kind("causal", "language:OwnCausal"),
    Kind("causal-hub", "language:HubCausal"),
)


def kind_of(claim: Certificate, given: Given) -> tuple[type[Prior], Given]:
    """Of a stored certificate's prior. Code and weights come from the caller, never from the certificate."""
    if claim.prior is None and given.projector is None and claim.loss != "bits-per-token":
        return Seeded, given
    from pacbound.format.priors.stored import declared_kind

    return declared_kind(claim, given)
