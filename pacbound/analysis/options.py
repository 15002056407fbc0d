"""The options of `compress-filters` and `analyze`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pacbound.settings import (
    DEFAULT_EPSILON,
    DEFAULT_ETA,
    DataOptions,
    Device,
    Epsilon,
    Eta,
    OwnProjector,
    Seed,
    split_commas,
    split_pairs,
)


def _several(value: object) -> object:
    return [value] if isinstance(value, int | float) else split_commas(value)


class SubjectOptions(DataOptions):
    """Network"""

    model: Any = Field(None, description="The certificate's model, unless it is built in; or one for --weights.")
    weights: Path | None = Field(None, description="Trained weights for --model, in place of a certificate.")
    projector: OwnProjector = None
    prior_weights: Path | None = Field(None, description="The prior's weights, unless they lie beside the certificate.")
    device: Device = "auto"


class CompressionOptions(SubjectOptions):
    """Algorithm 8"""

    epsilon: Annotated[tuple[Epsilon, ...], BeforeValidator(_several)] = Field(
        (DEFAULT_EPSILON,), min_length=1, description="Error parameters to try, with commas between them."
    )
    eta: Eta = Field(DEFAULT_ETA, description="The failure probability.")
    k_factor: float = Field(1.0, ge=1e-6, le=1e6, description="The factor Q in k, which the theory leaves open.")
    examples: int = Field(10_000, ge=1, description="The most examples to measure.")
    seed: Seed = Field(0, description="Fixes the subspace and the draws.")


class AnalysisOptions(SubjectOptions):
    """Measures"""

    examples: int = Field(1000, ge=1, description="The most examples to measure.")
    zeta: float = Field(0.05, ge=0, lt=1, description="The fraction of the examples that Corollary 6.4 drops.")
    gamma: float | None = Field(
        None, ge=1e-12, le=1e12, description="The margin. By default a tenth of the positive margins are smaller."
    )
    noise: float = Field(0.1, ge=1e-3, le=100, description="Relative noise, for smoothness.")
    probes: int = Field(16, ge=1, le=4096, description="The size of a Jacobian's sketch.")
    sign_draws: int = Field(3, ge=0, le=1000, description="Fits to random signs.")
    constants: Annotated[dict[str, float], BeforeValidator(split_pairs)] = Field(
        {}, description="For a discrete bottleneck: constants that you know, as in alpha=1,lipschitz=2."
    )
    seed: Seed = Field(0, description="Fixes the sketches, the noise and the signs.")
