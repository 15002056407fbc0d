"""Every option, defined once. The command line, config files and the Python API share these names."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from pacbound.format.data.builtin import BUILTIN
from pacbound.format.limits import MAX_CONTEXT, MAX_DIM, MAX_LEVELS
from pacbound.format.loss_groups import OF_NUMBERS
from pacbound.format.names import BUILT_IN, GPT
from pacbound.format.projectors import PROJECTORS
from pacbound.format.support.errors import InputError
from pacbound.training.options import Plan, QuantizerOptions, SubspaceOptions, TrainingOptions
from pacbound.training.quantizers import QUANTIZERS

# The others are for messages that pacbound writes by itself.
_PROJECTORS = [name for name in PROJECTORS.kinds if name not in ("identity", "declared")]


def split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def split_pairs(value: object, separator: str = ",") -> object:
    if not isinstance(value, str):
        return value
    return {name.strip(): number for name, _, number in (pair.partition("=") for pair in value.split(separator))}


def _weights_or_model(value: object) -> object:
    return Path(value) if isinstance(value, str) and not value.rpartition(":")[2].isidentifier() else value


def _kind_or_own(names: Sequence[str]) -> AfterValidator:
    def checked(value: Any) -> Any:
        if callable(value) or (isinstance(value, str) and (value in names or ":" in value)):
            return value
        raise PydanticCustomError("kind", f"it should be {', '.join(names)}, or your own as file.py:name")

    return AfterValidator(checked)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Options(BaseModel):
    """A subclass's docstring is the heading under which `--help` shows the options that it adds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, /, **options: Any) -> Self:
        """Validate options, with errors in the user's terms. None stands for an option that is left out."""
        try:
            return cls(**given(options))
        except ValidationError as error:
            problem = error.errors()[0]
            name = flag(str(problem["loc"][0]))
            if problem["type"] == "extra_forbidden":
                known = ", ".join(map(flag, cls.model_fields))
                raise InputError(f"There is no option {name}. The options are: {known}.") from error
            raise InputError(f"{name} {refused_value(error)}.") from error

    def but(self, /, **changes: Any) -> Self:
        return self.of(**{**dict(self), **changes})


# These mean the same in every command.
DataDir = Annotated[Path | None, Field(description="Where built-in datasets are kept. Also PACBOUND_DATA_DIR.")]
Device = Annotated[str, BeforeValidator(str), Field(description="auto, cpu, cuda or cuda:N.")]
OwnProjector = Annotated[Any, Field(description="The certificate's projector, unless it is built in.")]
ClassWeight = Annotated[
    Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None,
    BeforeValidator(lambda value: value if value == "balanced" else split_pairs(value)),
    Field(description="How much each class counts in training on a split: balanced, or as in fraud=10,usual=1."),
]
Descriptions = Annotated[
    dict[str, str],
    BeforeValidator(lambda value: split_pairs(value, separator=";")),
    Field(description="For a backbone that reads text, in place of class names: 'a=a photo of rust;b=clean steel'."),
]
Epsilon = Annotated[float, Field(ge=0.01, le=10)]
Eta = Annotated[float, Field(ge=1e-9, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
DEFAULT_EPSILON, DEFAULT_ETA = 0.8, 0.1
USUAL_SMOOTHING, USUAL_CONTEXT = 0.01, 512
OPTION_OF_LOSS = {"cap": "mae", "tolerance": "tolerance", "smoothing": "log"}
OPTION_OF_LOSS |= dict.fromkeys(("tokenizer", "context"), "bits-per-token")


class DataOptions(Options):
    """Data"""

    dataset: Any = Field(
        "digits",
        description=f"{', '.join(BUILTIN)}; a .csv, .tsv, .xlsx, .jsonl, .parquet or .npz file; a folder of images "
        "with a folder for each class; or hf:NAME.",
    )
    data_dir: DataDir = None
    test_dataset: Any = Field(None, description="Test data in the same form. A bound that it refutes is not issued.")
    label: str | None = Field(None, description="A table's label column: a name, a position from 1, first or last.")
    classes: Annotated[tuple[str, ...], BeforeValidator(split_commas)] | None = Field(
        None, description="The class names, with commas between them, if you know them without looking at the data."
    )
    group: str | None = Field(
        None,
        description="What rows share, such as a patient: a table's column, an array in an .npz file, or for images "
        "'folder' or a pattern of their paths. One row of each group is certified.",
    )
    duplicates: Literal["keep", "drop"] | None = Field(None, description="What to do with repeated examples.")
    independent: bool = Field(
        False,
        description="State that the rows are independent draws, whatever they look like. The certificate says so.",
    )
    train_size: int | None = Field(None, ge=1, description="Use a seeded, uniform subset of this many examples.")
    shuffle_labels: bool = Field(False, description="Give the examples random labels.")
    shuffle_pixels: bool = Field(False, description="Put the pixels of every image in one fixed random order.")
    prior_fraction: float | None = Field(
        None, gt=0, lt=1, description="Train a prior on this fraction of the data, and certify on the rest."
    )


class LossOptions(Options):
    """Loss"""

    loss: Literal["zero-one", "mae", "tolerance", "brier", "log", "bits-per-token"] | None = Field(
        None, description="What is bounded. The default is the rate of errors, or what the options below imply."
    )
    cap: float | None = Field(None, gt=0, le=1e30, description="For mae: the most that one error counts.")
    tolerance: float | None = Field(None, gt=0, le=1e30, description="A prediction further off than this is an error.")
    smoothing: float | None = Field(
        None, ge=1e-9, lt=1, description=f"For log: the share of probability that is spread evenly, {USUAL_SMOOTHING}."
    )

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, options: dict[str, Any]) -> dict[str, Any]:
        implied = (loss for name, loss in OPTION_OF_LOSS.items() if options.get(name) is not None)
        loss = options.get("loss") or next(implied, "bits-per-token" if str(options.get("model")) == GPT else None)
        return ({"smoothing": USUAL_SMOOTHING} if loss == "log" else {}) | options | {"loss": loss}

    @property
    def for_numbers(self) -> bool:
        return self.loss in OF_NUMBERS

    def loss_conflicts(self) -> list[tuple[object, str]]:
        return [
            *(
                (getattr(self, name, None) is not None and self.loss != loss, f"{flag(name)} is for --loss {loss}.")
                for name, loss in OPTION_OF_LOSS.items()
            ),
            (
                self.loss == "mae" and not self.cap,
                "A bound needs a limit on each error. Give --cap, in the target's units, chosen beforehand.",
            ),
            (self.loss == "tolerance" and not self.tolerance, "Say how far off a prediction may be with --tolerance."),
            *(
                (
                    self.loss in (*OF_NUMBERS, "bits-per-token") and getattr(self, name, None),
                    f"{flag(name)} is for classifiers.",
                )
                for name in ("classes", "shuffle_labels", "shuffle_pixels", "class_weight", "descriptions")
            ),
        ]


class _Model(Options):
    """Model"""

    model: Any = Field(
        None,
        description=f"{', '.join(BUILT_IN)}, {GPT}; file.py:name or package.module:name; hf:NAME or timm:NAME. "
        "Searched if left out.",
    )
    model_options: Annotated[dict[str, Annotated[int, Field(ge=0)]], BeforeValidator(split_pairs)] = Field(
        {}, description="A built-in model's options, as in mirror=1,upright=0. Searched if left out."
    )
    tokenizer: str | None = Field(
        None, description="For a language model from scratch: bytes (the default), a name such as gpt2, or a folder."
    )
    context: int | None = Field(
        None, ge=2, le=MAX_CONTEXT, description=f"The most tokens that a language model reads, {USUAL_CONTEXT}."
    )
    prior_weights: Path | None = Field(None, description="Pretrained weights for --model.")
    pretrained_on: str | None = Field(None, description="The data that the pretrained weights were trained on.")
    tune: Literal["head", "norm", "lora", "all", "none"] | None = Field(
        None, description="What to train in a pretrained network. The default is head, or lora for a language model."
    )
    descriptions: Descriptions = Field(default={})
    resolution: int | None = Field(None, ge=8, le=1024, description="The image size that a pretrained network gets.")
    bottleneck: Annotated[tuple[int, int], BeforeValidator(split_commas)] | None = Field(
        None, description="L,G: certify a table over a discrete bottleneck. Needs --prior-fraction."
    )


class _Message(Options):
    """Subspace and quantizer"""

    dim: int | None = Field(None, ge=1, le=MAX_DIM, description="The subspace's dimension d. Searched if left out.")
    projector: Annotated[Any, _kind_or_own(_PROJECTORS)] = Field(
        "kron-product", description=f"How the subspace is drawn: {', '.join(_PROJECTORS)}, or file.py:name."
    )
    start: Literal["shaped", "random"] = Field(
        "shaped", description="A network's first weights, from scratch: shaped by synthetic inputs, or plainly random."
    )
    quantizer: Annotated[Any, _kind_or_own(list(QUANTIZERS.kinds))] = Field(
        None,
        description=f"How coordinates become symbols: {', '.join(QUANTIZERS.kinds)}, or file.py:name. A lattice is a "
        "grid with curvature-aware rounding, a tree is a tighter code for linear heads, and kmeans and uniform are the "
        "starts of a learned codebook.",
    )
    levels: int | None = Field(None, ge=1, le=MAX_LEVELS, description="The size L of a learned codebook.")
    step: float | None = Field(None, ge=1e-3, le=1e3, description="The lattice's step, in deviations of a coordinate.")
    epsilon: Epsilon = Field(DEFAULT_EPSILON, description="For conv-filters: the error parameter.")
    eta: Eta = Field(DEFAULT_ETA, description="For conv-filters: the failure probability.")
    seed: Seed = Field(0, description="Fixes the initial weights, the subspace and the training.")
    delta: float = Field(0.05, gt=0, lt=1, description="The probability with which the bound may fail.")


class _Training(Options):
    """Training"""

    effort: Literal["quick", "normal", "thorough"] = Field("normal", description="How long to search and train.")
    epochs: int | None = Field(None, ge=0, description="Passes over the data in the subspace.")
    quant_epochs: int | None = Field(None, ge=0, description="Passes over the data while quantizing.")
    prior_epochs: int | None = Field(None, ge=1, description="Passes over the prior split.")
    lr: float | None = Field(None, gt=0, description="The peak learning rate.")
    batch_size: int = Field(128, ge=1, description="Examples in a training step.")
    rate_weight: float | None = Field(
        None, ge=0, description="The price of a bit in training, as a multiple of its price in the bound."
    )
    class_weight: ClassWeight = None
    teacher: Annotated[Any, BeforeValidator(_weights_or_model)] = Field(
        None,
        description="A trained model to learn from: weights for --model, or file.py:name. It never touches the prior.",
    )
    device: Device = "auto"


class Settings(_Training, _Message, _Model, LossOptions, DataOptions):
    """All the options of one run, as users give them. None means: choose for me."""

    def only[Stage](self, stage: Callable[..., Stage]) -> Stage:
        """The options that one stage takes, which are the fields of its dataclass."""
        return stage(**{name: getattr(self, name) for name in inspect.signature(stage).parameters})

    def plan(self) -> Plan:
        return Plan(self.only(SubspaceOptions), self.only(TrainingOptions), self.only(QuantizerOptions))


def refused_value(error: ValidationError) -> str:
    """To follow the name of an option."""
    problem = error.errors()[0]
    return f"cannot be {problem['input']!r:.200}: {problem['msg'].replace('Input should', 'it should')}"


def refuse_first(conflicts: Iterable[tuple[object, str]]) -> None:
    for found, reason in conflicts:
        if found:
            raise InputError(reason)
