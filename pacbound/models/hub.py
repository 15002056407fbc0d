"""Pretrained networks from Hugging Face and timm, with their own preprocessing. No remote code is run."""

import fnmatch
import functools
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.core.certificate import DatasetInfo
from pacbound.core.kernels import with_fast_linears
from pacbound.errors import InputError, require
from pacbound.models.user import users_code
from pacbound.models.weights import weights_of, weights_sha256

# What well-known backbones were trained on, by their publications and model cards.
_PUBLISHED = {
    "hf:facebook/dinov2-*": "LVD-142M, unlabelled web images that include ImageNet-22k (Oquab et al. 2023)",
    "hf:microsoft/resnet-*": "ImageNet-1k",
    "hf:google/vit-*-patch*": "ImageNet-21k and ImageNet-1k",
    "hf:google-bert/bert-base-*cased": "BookCorpus and Wikipedia",
    "hf:distilbert/distilbert-base-uncased": "BookCorpus and Wikipedia",
    "timm:resnet*.a1_in1k": "ImageNet-1k",
}
_FILES = (
    "config.json",
    "preprocessor_config.json",
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "model*.safetensors",
)
_MAX_TOKENS = 256
# Images from files are read at this size for a hub model, whatever its resolution.
IMAGE_SIDE = 224


@dataclass(frozen=True)
class HubModel:
    sha256: str
    # The network for a resolution, where 0 is its own. All of them share one set of weights.
    at: Callable[[int], nn.Module]
    # With `classifier`, the names of its outputs, if it has any.
    labels: tuple[str, ...] = ()
    # The commit on the hub, by which hf:NAME@REVISION finds these files again after the model has changed.
    revision: str | None = None


def is_hub(model: Any) -> bool:
    """timm names weights with a tag, as in resnet18.a1_in1k. A name without one is only an architecture."""
    return isinstance(model, str) and (model.startswith("hf:") or (model.startswith("timm:") and "." in model))


def published_source(name: str) -> str | None:
    if Path(name.partition(":")[2]).exists():
        return None  # a local folder can be called anything
    latest = name.partition("@")[0]
    return next((source for pattern, source in _PUBLISHED.items() if fnmatch.fnmatchcase(latest, pattern)), None)


def reads_text(name: str) -> bool:
    return name.startswith("hf:") and not (_folder(name) / "preprocessor_config.json").exists()


def load(name: str, data: DatasetInfo, classifier: bool) -> HubModel:
    """A backbone that gives features or, with `classifier`, the whole network that gives logits."""
    if not reads_text(name) and (
        len(data.input_shape) != 3 or data.input_shape[0] not in (1, 3) or data.input_dtype != "uint8"
    ):
        raise InputError(f"{name} needs 8-bit grey or RGB images, and these are {data.input_dtype} {data.input_shape}.")
    with users_code(f"Loading {name}"):
        return (_from_transformers if name.startswith("hf:") else _from_timm)(name, classifier)


class _Preprocess(nn.Module):
    def __init__(self, side: int, crop: float, mean: list[float], deviation: list[float], mode: str) -> None:
        super().__init__()
        self.side, self.resized, self.mode = side, round(side / crop), mode
        self.mean, self.deviation = (
            nn.Buffer(torch.tensor(v).view(-1, 1, 1), persistent=False) for v in (mean, deviation)
        )

    def forward(self, x: Tensor) -> Tensor:
        size = [round(side * self.resized / min(x.shape[2:])) for side in x.shape[2:]]
        x = functional.interpolate(x, size, mode=self.mode, antialias=self.resized < min(x.shape[2:])).clamp(0, 1)
        top, left = ((side - self.side) // 2 for side in size)
        return (x[:, :, top : top + self.side, left : left + self.side] - self.mean) / self.deviation


class _Vision(nn.Module):
    def __init__(self, model: nn.Module, extra: dict[str, bool]) -> None:
        super().__init__()
        self.model, self.extra = model, extra

    def forward(self, x: Tensor) -> Tensor:
        output = self.model(pixel_values=x, **self.extra)
        if "logits" in output:
            return output.logits
        states = output.last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0] + states[:, 1:].mean(dim=1)


class _Text(nn.Module):
    """Reads a text's UTF-8 bytes, which arrive divided by 255 like any other bytes."""

    def __init__(self, model: nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.model, self.tokenizer = model, tokenizer
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def forward(self, x: Tensor) -> Tensor:
        rows = (x * 255).round().byte().cpu().numpy()
        texts = [row.tobytes().rstrip(b"\0").decode(errors="ignore") or "." for row in rows]
        most = min(_MAX_TOKENS, self.tokenizer.model_max_length)
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=most, return_tensors="pt").to(x.device)
        output = self.model(input_ids=tokens.input_ids, attention_mask=tokens.attention_mask)
        if "logits" in output:
            return output.logits
        mask = tokens.attention_mask[:, :, None]
        return (output.last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1)


@functools.cache
def _folder(name: str) -> Path:
    place = name.removeprefix("hf:")
    if Path(place).is_dir():
        return Path(place)
    repository, _, revision = place.partition("@")
    with users_code(f"Fetching {name}"):
        fetch = require("huggingface_hub", "hf").snapshot_download
        return Path(fetch(repository, revision=revision or None, allow_patterns=list(_FILES)))


def _from_transformers(name: str, classifier: bool) -> HubModel:
    transformers, folder, text = require("transformers", "hf"), _folder(name), reads_text(name)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = "AutoModel" + (("ForSequenceClassification" if text else "ForImageClassification") if classifier else "")
    model, report = getattr(transformers, kind).from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # Whatever the files lack is drawn at random on each load. Only an unused pooler may be missing.
    if missing := [key for key in report["missing_keys"] if classifier or not key.startswith("pooler")]:
        raise InputError(
            f"{name} has no weights for {min(missing)}." + " It is not a classifier: use --tune head." * classifier
        )
    with_fast_linears(model.float().eval())
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    labels = tuple(label for _, label in sorted(model.config.id2label.items())) if classifier else ()
    revision = folder.name if folder.parent.name == "snapshots" else None
    if text:
        reader = _Text(model, transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False))
        return HubModel(digest.hexdigest(), lambda resolution: reader, labels, revision)

    config = json.loads((folder / "preprocessor_config.json").read_text())
    side = resized = _side(config.get("size", 224))
    if config.get("do_center_crop"):
        side = _side(config["crop_size"])
    crop = config.get("crop_pct") or side / resized
    mean, deviation = (
        (config["image_mean"], config["image_std"]) if config.get("do_normalize", True) else ([0.0] * 3, [1.0] * 3)
    )
    mode = "bicubic" if config.get("resample") == 3 else "bilinear"
    vision = _Vision(
        model, {"interpolate_pos_encoding": True} if model.config.model_type in ("vit", "deit", "beit") else {}
    )
    return HubModel(
        digest.hexdigest(),
        lambda resolution: nn.Sequential(_Preprocess(resolution or side, crop, mean, deviation, mode), vision),
        labels,
        revision,
    )


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else min(size.values(), key=lambda value: value or math.inf)


def _from_timm(name: str, classifier: bool) -> HubModel:
    timm = require("timm", "timm")
    model = timm.create_model(name.removeprefix("timm:"), pretrained=True, num_classes=None if classifier else 0).eval()
    with_fast_linears(model)
    config = timm.data.resolve_model_data_config(model)
    side, mode = config["input_size"][-1], "bicubic" if config["interpolation"] == "bicubic" else "bilinear"
    return HubModel(
        weights_sha256(weights_of(model)),
        lambda resolution: nn.Sequential(
            _Preprocess(resolution or side, config["crop_pct"], config["mean"], config["std"], mode), model
        ),
    )
