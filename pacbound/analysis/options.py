"""The options of `compress-filters` and `analyze`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pacbound.settings import DataOptions, split_commas, split_pairs


def _several(value: object) -> object:
    return [value] if isinstance(value, int | float) else split_commas(value)


class SubjectOptions(DataOptions):
    """Name a trained network and its data: with a certificate, or as `model` with `weights`."""

    model: Any = None
    weights: Path | None = None
    prior_weights: Path | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "auto"


class CompressionOptions(SubjectOptions):
    epsilon: Annotated[tuple[Annotated[float, Field(ge=0.01, le=10)], ...], BeforeValidator(_several)] = Field(
        (1.0,), min_length=1
    )
    eta: float = Field(0.1, ge=1e-9, lt=1)
    constant: float = Field(1.0, ge=1e-6, le=1e6)
    examples: int = Field(10_000, ge=1)


class AnalysisOptions(SubjectOptions):
    examples: int = Field(1000, ge=1)
    zeta: float = Field(0.05, ge=0, lt=1)
    gamma: float | None = Field(None, ge=1e-12, le=1e12)
    noise: float = Field(0.1, ge=1e-3, le=100)
    probes: int = Field(16, ge=1, le=4096)
    sign_draws: int = Field(3, ge=0, le=1000)
    constants: Annotated[dict[str, float], BeforeValidator(split_pairs)] = Field({})
