"""Models whose libraries have no `predict`: ONNX graphs, and classifiers from a model hub."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from pacbound.format.data.arrays import channels_first
from pacbound.format.hub.loading import quiet_transformers, reads_text
from pacbound.format.support.libraries import require


class Onnx:
    """One input takes all the columns. Several are matched with columns by name."""

    _TYPES: ClassVar = {"float": np.float32, "double": np.float64, "string": object}

    def __init__(self, path: Path) -> None:
        self._session = require("onnxruntime", "onnx").InferenceSession(path, providers=["CPUExecutionProvider"])

    def outputs(self, inputs: Any) -> list[Any]:
        wanted, feed = self._session.get_inputs(), {}
        for each in wanted:
            by_name = len(wanted) > 1 or each.name in getattr(inputs, "columns", ())
            kind = each.type.removeprefix("tensor(").removesuffix(")")
            values = np.asarray(inputs[each.name] if by_name else inputs)
            values = (
                values.astype(str).astype(object) if kind == "string" else values.astype(self._TYPES.get(kind, kind))
            )
            feed[each.name] = values[:, None] if values.ndim + 1 == len(each.shape) else values
        if wanted[0].shape[:1] != [1]:
            return self._session.run(None, feed)
        # The graph was exported for one example at a time.
        runs = [self._session.run(None, {k: v[row : row + 1] for k, v in feed.items()}) for row in range(len(inputs))]
        return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


class HubClassifier:
    """The library's own pipeline, which is how such a model is deployed."""

    def __init__(self, name: str) -> None:
        place, _, revision = name.removeprefix("hf:").replace("timm:", "timm/").partition("@")
        self._reads_text = reads_text(name)
        task = "text-classification" if self._reads_text else "image-classification"
        options = {"revision": revision or None, "trust_remote_code": False, "model_kwargs": {"use_safetensors": True}}
        self._pipeline = quiet_transformers().pipeline(task, place, device="cpu", **options)
        if self._reads_text:
            most = getattr(self._pipeline.model.config, "max_position_embeddings", 512)
            self._cut = {"truncation": True, "max_length": min(most, self._pipeline.tokenizer.model_max_length)}
        self.names = [label for _, label in sorted(self._pipeline.model.config.id2label.items())]

    def __call__(self, inputs: Any) -> np.ndarray:
        if self._reads_text:
            if hasattr(inputs, "columns"):
                texts = inputs.select_dtypes(exclude="number").fillna("").astype(str)
                inputs = texts[texts.map(len).mean().idxmax()].tolist()
            rows = self._pipeline(inputs, top_k=None, batch_size=16, function_to_apply="none", **self._cut)
        else:
            if isinstance(inputs, np.ndarray):
                inputs = [Image.fromarray(np.moveaxis(each, 0, 2).squeeze()) for each in channels_first(inputs)]
            rows = self._pipeline(inputs, top_k=len(self.names), batch_size=8, function_to_apply="none")
        scores = ({each["label"]: each["score"] for each in row} for row in rows)
        return np.array([[row[name] for name in self.names] for row in scores])
