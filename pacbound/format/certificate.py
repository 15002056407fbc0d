"""The report, which is also the certificate. docs/reference.md describes it field by field."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from pacbound.format.assumptions import Assumptions
from pacbound.format.limits import MAX_CLASSES, MAX_EXAMPLE_VALUES, MAX_MESSAGE_BITS, MAX_ROWS
from pacbound.format.messages import Message, bits, decode
from pacbound.format.support.records import Count, Document, Fraction, Record, optional
from pacbound.format.versions import FORMATS, Format

Share = Annotated[float, Field(gt=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[Count, Field(ge=1)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Setting = Literal["scratch", "transfer", "data-dependent", "held-out"]
ProbeOutputs = tuple[tuple[float, ...] | None, ...]


def _not_huge(shape: tuple[int, ...]) -> tuple[int, ...]:
    if math.prod(shape) > MAX_EXAMPLE_VALUES:
        raise ValueError(f"an example may have at most {MAX_EXAMPLE_VALUES:,} values")
    return shape


class MessageInfo(Record):
    bits: Annotated[Count, Field(ge=2, le=MAX_MESSAGE_BITS)]
    base64: str = Field(max_length=MAX_MESSAGE_BITS // 5, description="The bits, padded with zeros to whole bytes.")
    sha256: Sha256 = Field(description="Of the bits as a string of 0 and 1. It guards against accidents.")
    charges: Annotated[Count, Field(le=16)] = Field(description="How many facts about the data the header pays for.")
    breakdown: dict[str, Count] = Field(description="Bits of the header, the codebook and the symbols.")
    estimated_bits: Count = Field(description="ceil(d H) + L (16 + ceil(log2 d)) + 2, for comparison only.")

    def unpacked(self) -> str:
        unpacked = bits.from_base64(self.base64, self.bits)
        if bits.checksum(unpacked) != self.sha256:
            raise bits.MessageError("The message does not match its checksum, so it is not the one that was certified.")
        return unpacked

    def decoded(self) -> Message:
        return decode(self.unpacked(), self.charges)


class DatasetInfo(Record):
    """What was certified, and all that is needed to prepare the same examples, or new ones, again."""

    name: str = Field(description="A built-in dataset or a file's name. A verifier opens no path found here.")
    sha256: Sha256 = Field(description="Of the decoded examples; of their order too if a split is used.")
    format_version: Literal[1, 2] = Field(default=1, description="The format whose rules read and prepare the data.")
    kind: Literal["builtin", "arrays", "table", "images", "documents"] = "builtin"
    input_shape: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=8), AfterValidator(_not_huge)]
    input_dtype: Literal["uint8", "float32", "int64"]
    classes: tuple[str, ...] = Field(max_length=MAX_CLASSES, description="None for numbers or for documents.")
    repeats: Count = Field(default=0, description="Certified examples that are copies of an earlier one.")
    majority_error: Amount = Field(description="The loss of a constant answer, such as the commonest class.")
    options: dict[str, JsonValue] = Field(default={}, description="The data options. Format 1 lists only those in use.")
    preparation: dict[str, JsonValue] | None = Field(default=None, description="Fitted on a split left out of n.")
    target: tuple[float, float] | None = optional("For numbers: the centre and spread that a prediction is scaled by.")

    @property
    def outputs(self) -> int:
        """A number is predicted as the difference of two logits."""
        return len(self.classes) or 2

    @property
    def format(self) -> Format:
        return FORMATS[self.format_version]


class PriorInfo(Record):
    """Whatever the classifier depends on beside the message and the dataset's schema."""

    kind: str | None = Field(default=None, description="Format 1 does not store it.")
    projector: str | None = Field(default=None, pattern=":", description="The name of a user's own projector.")
    model_sha256: Sha256 | None = Field(default=None, description="Of the shapes of a user's model's weights.")
    weights_sha256: Sha256 | None = Field(default=None, description="Of the pretrained or prior-split weights.")
    pretrained_on: str | None = None
    leak_check: Literal["passed", "not run"] | None = None
    options: dict[str, JsonValue] = Field(default={}, description="What else is needed to build the declared network.")


class ClassBounds(Record):
    """A second statement, with its own confidence: all of these hold together with probability 1 - delta."""

    delta: Annotated[float, Field(gt=0, lt=1)]
    examples: tuple[Count, ...]
    errors: tuple[Count, ...]
    bounds: tuple[Fraction, ...] = Field(min_length=2)
    balanced: Fraction


class Claim(Record):
    """A bound on another rate of errors. It holds together with the main bound, whose delta it has a share of."""

    metric: Literal["miss-rate", "false-positive-rate", "false-discovery-rate", "error"]
    of: str = Field(description="A class; for the metric error, a value of `column`.")
    column: str | None = None
    share: Share
    examples: Count = 0
    errors: Count = 0
    bound: Fraction = 1.0


class Disagreement(Record):
    """The bound is for `model`: the message's classifier's own, plus this one on how often the two disagree."""

    model: str
    sha256: Sha256 = Field(description="Of the unlabelled examples.")
    share: Share
    examples: Annotated[Positive, Field(le=MAX_ROWS)]
    errors: Count
    bound: Fraction


class MeanLoss(Record):
    """For a loss that is not a rate of errors. docs/method.md has the inequality."""

    limit: Amount = Field(description="The most that one example can lose.")
    allowance: Amount = Field(description="Added to each loss, for another machine's rounding.")
    stake: Annotated[Count, Field(lt=16)] = Field(description="Picks the ceiling T, for 4 more bits.")
    cautious_mean: Amount = Field(description="T less the geometric mean of T - loss.")
    bits_per_byte: Amount | None = Field(default=None, description="Measured, and for information only.")


class Certificate(Document):
    """With probability at least 1 - delta over the n examples, the message's model loses at most `bound`."""

    called = "certificate"

    format_version: Literal[1, 2]
    loss: str = "zero-one"
    bound: Amount
    delta: Annotated[float, Field(gt=0, lt=1)]
    delta_share: Share = Field(default=1.0, description="What is left of delta beside whatever else was tried.")
    n: Positive
    train_errors: Count = Field(description="Losses at the limit, near-ties and non-finite outputs included.")
    train_error: Amount
    mean_loss: MeanLoss | None = optional("With it, `bound` and both errors are in the loss's own units.")
    test_error: Amount | None = Field(description="For information only; it never selects a message.")
    kl_nats: float
    message: MessageInfo
    dim: Count
    levels: Count
    projector: str | None = Field(description="Null when the message says: the prior, unchanged.")
    model: str
    model_options: dict[str, Count] = Field(description="The model's and projector's options, as the message has them.")
    seed: Count
    dataset: DatasetInfo
    setting: Setting
    prior: PriorInfo | None = None
    probe_outputs: ProbeOutputs | None = Field(default=None, description="Outputs on made-up inputs.")
    assumptions: tuple[str, ...]
    assumption_codes: Assumptions | None = Field(default=None, description="Since format 2, these are what is checked.")
    other_bounds: dict[Literal["binomial", "hoeffding"], Amount]
    class_bounds: ClassBounds | None = None
    claims: tuple[Claim, ...] = Field(default=(), max_length=2000)
    required: dict[str, Fraction] = Field(default={}, description="The most that was asked of each metric.")
    disagreement: Disagreement | None = None
    training: dict[str, JsonValue] = Field(default={}, description="How the message was found.")
    environment: dict[str, str]
    seconds: float
