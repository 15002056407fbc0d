"""Asking a finished model of any library for its answers and its scores."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from pacbound.format.data.arrays import as_array
from pacbound.format.finished.answers import Answers
from pacbound.format.finished.files import model_name, open_model
from pacbound.format.finished.scores import booster_scores, is_boosted, network_scores
from pacbound.format.finished.wrappers import HubClassifier, Onnx
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.explaining import listing
from pacbound.format.support.modules import copy_of

_NAME_HOLDERS = ("feature_names_in_", "feature_names", "feature_name")


class Asking:
    def __init__(self, given: Any, spare: str | None = None) -> None:
        """`spare` is the column that claims are about, which the model may have no use for."""
        self.name, self.model, self.spare = model_name(given), open_model(given), spare
        if isinstance(self.model, nn.Module):
            self.model = (
                self.model.eval() if isinstance(self.model, torch.jit.ScriptModule) else copy_of(self.model).eval()
            )

    def __call__(self, inputs: Any) -> Answers:
        model, inputs = self.model, self.as_expected(inputs)
        with users_code(f"Running {self.name}"), warnings.catch_warnings(action="ignore"):
            if isinstance(model, nn.Module):
                return Answers(None, network_scores(model, inputs))
            if isinstance(model, HubClassifier):
                return Answers(None, model(inputs), model.names, numbered=True)
            if isinstance(model, Onnx):
                return _of_onnx(model.outputs(inputs))
            if type(model).__name__ == "Booster":
                return Answers(None, booster_scores(model, inputs))
            answers = self._understood(getattr(model, "predict", model)(inputs))
            scorer = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
            if not scorer or answers.labels is None:
                return answers
            scores = np.asarray(scorer(inputs))
            scores = np.stack([0 * scores, scores], axis=1) if scores.ndim == 1 else scores
            names = list(getattr(model, "classes_", ()))
            # Scores for each pair of classes are of no use here.
            return Answers(answers.labels, scores, names) if len(names) in (0, scores.shape[1]) else answers

    def numbers(self, inputs: Any) -> np.ndarray:
        """The answers of a model for regression."""
        model, inputs = self.model, self.as_expected(inputs)
        with users_code(f"Running {self.name}"), warnings.catch_warnings(action="ignore"):
            if isinstance(model, nn.Module):
                found = network_scores(model, inputs, as_they_are=True)
            elif isinstance(model, Onnx):
                found = model.outputs(inputs)[0]
            else:
                found = getattr(model, "inplace_predict", getattr(model, "predict", model))(inputs)
            return as_array(found, f"The output of {self.name}").astype(np.float64)

    def as_expected(self, inputs: Any) -> Any:
        """Of a table, a model that knows its columns' names gets those columns."""
        if not hasattr(inputs, "columns"):
            return inputs
        if is_boosted(self.model):
            inputs = inputs.astype({name: "category" for name in inputs if inputs[name].dtype.kind in "OUT"})
        # LightGBM writes a space as an underscore.
        columns = {str(name).replace(" ", "_"): name for name in inputs} | {name: name for name in inputs}
        names = _column_names(self.model)
        if missing := [name for name in names if name not in columns]:
            raise InputError(
                f"{self.name} needs the columns {listing(missing)}. The data lacks them, or has them as --label or "
                "--group, which no model is given."
            )
        if names:
            return inputs[[columns[name] for name in names]]
        if self.spare in inputs and self._needs_no(inputs[self.spare], inputs.shape[1]):
            inputs = inputs.drop(columns=self.spare)
        is_text = inputs.shape[1] == 1 and inputs.dtypes.iloc[0].kind in "OUT"
        return inputs.iloc[:, 0].fillna("").tolist() if is_text and hasattr(self.model, "fit") else inputs

    def _needs_no(self, column: Any, width: int) -> bool:
        if hasattr(self.model, "n_features_in_"):
            return bool(self.model.n_features_in_ < width)
        if isinstance(self.model, nn.Module):
            return column.dtype.kind in "OUT"
        # A fitted pipeline that does not count its columns reads one, of text.
        return width == 2 and hasattr(self.model, "classes_")

    def _understood(self, output: Any) -> Answers:
        if isinstance(output, list) and output and isinstance(output[0], dict) and "label" in output[0]:
            output = [each["label"] for each in output]
        values = as_array(output, f"The output of {self.name}")
        if values.ndim == 2 and values.shape[1] > 1:
            return Answers(None, values)
        if values.dtype.kind == "f" and (values % 1 != 0).any():
            raise InputError(
                f"{self.name} answers with fractions. It must give a class, or a score for each class. For regression, "
                "give --loss mae --cap C."
            )
        return Answers(values.reshape(-1))


def _column_names(model: Any) -> list[str]:
    """Empty for a model that was fitted on arrays, for which LightGBM makes names up."""
    names: Any = next((getattr(model, each) for each in _NAME_HOLDERS if hasattr(model, each)), None)
    names = [] if names is None else list(names() if callable(names) else names)
    return [] if names == [f"Column_{at}" for at in range(len(names))] else names


def _of_onnx(outputs: list[Any]) -> Answers:
    labels = next(
        (each.reshape(-1) for each in outputs if isinstance(each, np.ndarray) and each.dtype.kind != "f"), None
    )
    for each in outputs:
        if isinstance(each, list):
            return Answers(labels, np.array([list(row.values()) for row in each]), list(each[0]))
        is_scores = each.dtype.kind == "f" and each.ndim == 2 and each.shape[1] > 1
        if is_scores and (labels is None or labels.dtype.kind in "iu"):
            return Answers(labels, each)
    if labels is None:
        raise InputError("The ONNX graph gives neither a class nor a score for each class.")
    return Answers(labels)
