"""Opening a finished model that the user has named. Nothing here is given a name from a certificate."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

from pacbound.format.finished.wrappers import HubClassifier, Onnx
from pacbound.format.names import display_name, is_hub
from pacbound.format.priors import user
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.explaining import listing, reading
from pacbound.format.support.paths import StrPath, as_path

# Beyond what skops trusts, a file may hold these names, and classes that these packages define outside their tests.
_HARMLESS = r"numpy\.dtype|collections\.(OrderedDict|defaultdict)|sklearn\.feature_selection\.\w+\.(f_classif|chi2)"
_PACKAGES = r"(sklearn|xgboost|lightgbm|scipy\.(sparse|interpolate))(\.(?!\w*test|__)\w+)+"
MODEL_SUFFIXES = (".onnx", ".skops", ".joblib", ".pkl", ".pickle")


def open_model(given: Any) -> Any:
    name = model_name(given)
    if is_hub(given):
        with users_code(f"Loading {name}"):
            return HubClassifier(given)
    if isinstance(given, StrPath) and (path := as_path(given)).suffix.lower() in MODEL_SUFFIXES:
        with reading(path, "a model"):
            return _read(path)
    if isinstance(given, StrPath) and ":" not in str(given):
        raise InputError(f"There is no model {name}. Name a file ending in {listing(MODEL_SUFFIXES)}, or file.py:name.")
    with users_code(f"Loading {name}"):
        model = user.resolve(given)
        builds = inspect.isclass(model) or (inspect.isfunction(model) and not inspect.signature(model).parameters)
        model = model() if builds else model
    if not (callable(model) or hasattr(model, "predict") or isinstance(model, Onnx)):
        raise InputError(f"{name} is a {type(model).__name__}, which can neither be called nor `predict`.")
    return model


def model_name(given: Any) -> str:
    """It always has a colon, and so is never that of a built-in model."""
    if isinstance(given, StrPath) and (path := as_path(given)).suffix.lower() in MODEL_SUFFIXES:
        return f"file:{path.name}"
    return display_name(str(given) if isinstance(given, StrPath) else given)


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".onnx":
        return Onnx(path)
    if path.suffix.lower() != ".skops":
        return importlib.import_module("joblib").load(path)
    skops = importlib.import_module("skops.io")
    types = skops.get_untrusted_types(file=path)
    if others := [kind for kind in types if not _trusted(kind)]:
        raise InputError(f"{path} names other code: {listing(others)}. If you trust it, load it and pass the model.")
    return skops.load(path, trusted=types)


def _trusted(name: str) -> bool:
    """A module also holds whatever it imported, so a class must be the module's own."""
    if re.fullmatch(_HARMLESS, name):
        return True
    module, _, last = name.rpartition(".")
    found = getattr(importlib.import_module(module), last, None) if re.fullmatch(_PACKAGES, name) else None
    return inspect.isclass(found) and found.__module__ == module
