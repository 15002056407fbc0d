"""What `compress-filters` and `analyze` write. docs/filters.md and docs/research.md describe the fields."""

from typing import Literal

from pydantic import Field

from pacbound.analysis.discrete import Constants
from pacbound.format.support.records import Count, Document, Fraction, Record

NOTICE = "These figures are diagnostics: they compare networks and certify nothing."


class Claim(Record):
    """What the certificate states. Only `verify` checks it."""

    bound: Fraction
    delta: float = Field(gt=0, lt=1)
    train_error: Fraction
    bits: Count


class _Result(Document):
    kind: str
    format_version: Literal[1] = 1
    notice: str = NOTICE
    model: str
    dataset: str
    n: Count = Field(description="The training examples in all.")
    examples: Count = Field(description="Those of them that were measured: a seeded, uniform sample.")
    certified: Claim | None


class Errors(Record):
    train: Fraction
    test: Fraction | None


class CompressedLayer(Record):
    name: str
    k: Count
    p: Count
    locations: Count
    parameters_before: Count
    parameters_after: Count
    output_error: float | None = Field(description="|noise| / |A * x|, on the original network's inputs to the layer.")
    readout_error: float | None = Field(description="|noise| / (sqrt(l') |A| |x|), which epsilon is meant to bound.")


class Compressed(Record):
    """The network at one epsilon."""

    epsilon: float
    layers: tuple[CompressedLayer, ...]
    left_alone: dict[str, str] = Field(description="Each other layer with parameters, and the reason.")
    parameters: Count
    errors: Errors


class Compression(_Result):
    called = "compression"

    kind: Literal["compression"] = "compression"
    eta: float
    k_factor: float
    seed: Count
    parameters: Count
    errors: Errors
    results: tuple[Compressed, ...]


class Spread(Record):
    """One quantity over the examples. Null stands for a value that is infinite or undefined."""

    worst: float | None
    kept: float | None = Field(description="The worst on the 1 - zeta fraction, which is one set for all quantities.")
    median: float | None


class LayerMeasures(Record):
    name: str
    type: str
    shape: tuple[Count, ...] = Field(description="Of the pre-activation of one example.")
    overlap: Count = Field(description="ceil(kappa / s)^2.")
    layer_cushion: Spread
    interlayer_cushions: dict[str, Spread] = Field(description="To each later layer, by its name.")
    minimal_interlayer_cushion: Spread
    activation_contraction: Spread
    smoothness: Spread
    beta: Spread


class Term(Record):
    """The square root in Theorem 6.3 or Corollary 6.4, with none of the constants and logarithms that they hide."""

    zeta: Fraction
    value: float | None
    total: float | None = Field(description="The margin loss, plus zeta, plus the value.")
    contraction: float | None
    beta: float | None
    largest_output: float | None
    smoothness: float | None
    smooth_enough: bool = Field(description="Whether smoothness is at least 3 x depth, as both results require.")


class NetworkMeasures(Record):
    layers: tuple[LayerMeasures, ...]
    error: Fraction
    gamma: float | None
    margin_loss: Fraction
    margins: tuple[float | None, ...] = Field(description="Percentiles 0 to 100, over the largest output's length.")
    theorem: Term
    corollary: Term


class Sensitivity(Record):
    """The quantities of section 6.1, for the network and for its initialisation."""

    noise: float
    delta: float
    probes: Count
    trained: NetworkMeasures
    initial: NetworkMeasures


class Complexity(Record):
    """Rademacher complexity of the 0-1 loss on m examples, and Theorem 6.8 with each figure for it."""

    m: Count
    error: Fraction
    figures: dict[Literal["estimate", "massart", "covering"], float]
    theorem: dict[Literal["estimate", "massart", "covering"], float]


class Rademacher(Record):
    fits: tuple[float, ...] = Field(description="For each draw of signs, the correlation that training reached.")
    sample: Complexity
    whole: Complexity


class UnderNoise(Record):
    noise: float
    codes_changed: float = Field(description="The fraction of the parts that get another code than without noise.")
    error_discretized: float
    error_continuous: float


class BottleneckDiagnostics(Record):
    """For comparison only: the theorems ask for suprema, and an estimate looks at one classifier and a sample."""

    features: int
    levels: int
    groups: int
    examples: int = Field(description="How many of the certified examples the measurements use.")
    vectors_per_example: float = Field(description="The theorems assume one, and that nothing goes around it.")
    codes_used: int
    perplexity: float
    constants: Constants
    given: tuple[str, ...] = Field(description="The constants that the user supplied. The others are estimates.")
    gaps: tuple[float | None, ...] = Field(description="Of Theorems 1 to 4. Null is too large for a float.")
    sensitivity: tuple[UnderNoise, ...]


class Analysis(_Result):
    called = "analysis"

    kind: Literal["analysis"] = "analysis"
    sensitivity: Sensitivity | None = None
    rademacher: Rademacher | None = None
    discrete: BottleneckDiagnostics | None = Field(None, description="For a model with a discrete bottleneck.")
