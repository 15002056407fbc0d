"""The models that a message can name."""

from typing import TYPE_CHECKING

from pacbound.format.support.registry import Kind, Registry

if TYPE_CHECKING:
    from pacbound.format.models.base import Model

MODELS: "Registry[Model]" = Registry(
    __name__,
    Kind("scattering", "scattering:Scattering", ("size", "mirror", "upright")),
    Kind("linear", "linear:Linear"),
    Kind("declared", "declared:Declared", ("tune", "kept", "resolution")),
    Kind("additive", "additive:Additive"),
    Kind("cnn", "cnn:Cnn", ("mirror", "upright")),
    Kind("mlp", "mlp:Mlp"),
    Kind("lenet5", "lenet5:LeNet5"),
    Kind("resnet20", "resnet20:ResNet20"),
    Kind("rim", "rim:Rim"),
    Kind("transformer", "transformer:Transformer"),
    Kind("gpt", "gpt:Gpt", ("smoothing",)),
    Kind("causal", "declared:Declared", ("smoothing",)),
)

# A declared model's `tune` option, in order. With `kept`, tuning starts from the prior's own last layer.
TUNES = ("head", "all", "norm", "lora")
