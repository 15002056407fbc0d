"""The options of `certify`."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from pacbound.settings import ClassWeight, DataOptions, Descriptions, Device, LossOptions, split_commas

# Each metric that can be required: the rate of errors that it stands for, and whether it is one minus that rate.
METRICS = {
    "recall": ("miss-rate", True),
    "precision": ("false-discovery-rate", True),
    "false-positive-rate": ("false-positive-rate", False),
    "fpr": ("false-positive-rate", False),
    "specificity": ("false-positive-rate", True),
    "error": ("error", False),
    "accuracy": ("error", True),
}
# Of delta, for the disagreement on --unlabelled examples. The surrogate has the rest.
DISAGREEMENT_SHARE = 0.5
NO_GROUPS = (
    "With --unlabelled, every unlabelled row counts as an independent example, so groups cannot be used. Keep one row "
    "of each group, with no group in both sets."
)
Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]


def _limits(value: Any) -> dict[str, float]:
    limits: dict[str, float] = {}
    for text in value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]:
        found = re.fullmatch(r"([a-z-]+)([<>])=?(\d*\.?\d+)(%?)", str(text).lower().replace(" ", "").replace("_", "-"))
        number = Decimal(found[3]) / (100 if found[4] else 1) if found else 0
        if not (found and found[1] in METRICS and METRICS[found[1]][1] == (found[2] == ">") and 0 < number < 1):
            kinds = ", ".join(f"{name}{'>=' if good else '<='}" for name, (_, good) in METRICS.items())
            raise PydanticCustomError("requirement", f"it should be one of {kinds} and a fraction, as in recall>=0.9")
        metric, good = METRICS[found[1]]
        limits[metric] = min(limits.get(metric, 1), float(1 - number if good else number))
    return limits


class _Model(DataOptions):
    """Model"""

    model: Any = Field(
        None,
        description="A finished model: an .onnx, .skops or .joblib file, file.py:name or hf:NAME; several, with "
        "commas between them; or an unfitted estimator. If left out, a model is fitted.",
    )
    prediction: Names = Field((), description="In place of a model: the column with its answers, or several.")
    score: str | None = Field(None, description="The column with its probability for the --positive class.")
    fresh: bool = Field(False, description="State that the model never saw these rows. The guarantee says so.")
    trained_on: Any = Field(None, description="The model's training data, which is checked for these rows.")
    unlabelled: Any = Field(None, description="Fresh examples without labels, for a model that saw all of --dataset.")
    backbone: str | None = Field(None, description="hf:NAME or timm:NAME, to fit on for texts or photographs.")
    pretrained_on: str | None = Field(None, description="The data that the backbone was trained on.")
    descriptions: Descriptions = Field(default={})
    class_weight: ClassWeight = None
    effort: Literal["quick", "normal", "thorough"] = Field("normal", description="How long a network is trained.")
    device: Device = "auto"


class CertifyOptions(LossOptions, _Model):
    """Guarantee"""

    positive: Annotated[str, BeforeValidator(str)] | None = Field(
        None, description="A class whose recall, precision and false positives to bound."
    )
    require: Annotated[dict[str, float], BeforeValidator(_limits)] = Field(
        {}, description="As in 'recall>=0.9,precision>=0.5'. The command exits 1 unless these are certified."
    )
    pick_threshold: bool = Field(False, description="Move a finished model's threshold to meet --require.")
    each_class: bool = Field(False, description="Bound each class's error.")
    by: str | None = Field(None, description="Bound the error within each value of this column.")
    delta: float = Field(0.05, gt=0, lt=1, description="The probability with which any of the bounds may fail.")

    @property
    def models(self) -> list[Any]:
        if isinstance(self.model, str):
            return [name.strip() for name in self.model.split(",")]
        return list(self.model) if isinstance(self.model, list | tuple) else [self.model] * (self.model is not None)

    @property
    def vouched(self) -> bool:
        return self.fresh or self.trained_on is not None

    @property
    def data(self) -> dict[str, Any]:
        """The options that say what is certified."""
        return {name: getattr(self, name) for name in (*DataOptions.model_fields, *LossOptions.model_fields)}
