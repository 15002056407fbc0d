"""How users name a model or a projector."""

import reprlib
from pathlib import Path
from typing import Any

from pacbound.format.models import MODELS
from pacbound.format.support.errors import InputError

BUILT_IN = tuple(name for name in MODELS.kinds if name not in ("declared", "causal", "gpt"))
# The name of pacbound's own classical learners, which are fitted on a split.
ENSEMBLE = "ensemble"
# The built-in language model.
GPT = "gpt"


def is_built_in(model: Any) -> bool:
    return isinstance(model, str) and model in BUILT_IN


def is_hub(model: Any) -> bool:
    """timm names weights with a tag, as in resnet18.a1_in1k. A name without one is only an architecture."""
    return isinstance(model, str) and (model.startswith("hf:") or (model.startswith("timm:") and "." in model))


def check_name(model: Any) -> None:
    named = isinstance(model, str) and (model in (*BUILT_IN, ENSEMBLE, GPT) or ":" in model)
    if not (model is None or named or callable(model)):
        raise InputError(
            f"There is no model {reprlib.repr(model)}. Choose one of {', '.join(BUILT_IN)}, {GPT}, "
            "or name your own as file.py:name or package.module:name."
        )


def display_name(model: Any) -> str:
    """Without any folder. A user's model always has a colon, and so never the name of a built-in one."""
    if isinstance(model, str):
        source, _, name = model.rpartition(":")
        return f"{Path(source).name}:{name}" if source.endswith(".py") else model
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{named.__module__}:{named.__name__}"
