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
)


def open_prior(claim: Certificate, given: Given) -> Prior:
    """The prior behind a stored certificate. Code and weights come from the caller, never from the certificate."""
    if claim.prior is None and given.projector is None:
        return Seeded.stored(claim, given)
    from pacbound.format.priors.stored import open_declared

    return open_declared(claim, given)
