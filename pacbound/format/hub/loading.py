"""Pretrained networks from Hugging Face and timm, with their own preprocessing. No remote code is run."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.source import Resize
from pacbound.format.data.tokenizers import MOVED
from pacbound.format.hub import format1, outputs, processors, text_side
from pacbound.format.priors.weights import weights_of, weights_sha256
from pacbound.format.support import kernels
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.libraries import require
from pacbound.format.versions import Format

_FIRST_FILES = (
    "config.json",
    "preprocessor_config.json",
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "model*.safetensors",
)
# The files that a model's fingerprint covers. Without its own processor, those are only the first.
_FILES = (*_FIRST_FILES, "model.safetensors.index.json", "processor_config.json", "1_Pooling/config.json")
_MAX_TOKENS = 256


@dataclass(frozen=True)
class HubModel:
    sha256: str
    # The network for a resolution, where 0 is its own. All of them share one set of weights.
    at: Callable[[int], nn.Module]
    # With `classifier`, the names of its outputs, if it has any.
    labels: tuple[str, ...] = ()
    # The commit on the hub, by which hf:NAME@REVISION finds these files again after the model has changed.
    revision: str | None = None
    # If it has a text side: for each text, a row whose product with features of unit length is a logit.
    embed: Callable[[Sequence[str]], Tensor] | None = None


def reads_text(name: str) -> bool:
    processors = ("preprocessor_config.json", "processor_config.json")
    return name.startswith("hf:") and not any((_folder(name) / file).exists() for file in processors)


def has_text_side(name: str) -> bool:
    """An image-text model has, and so has a sentence encoder."""
    if not name.startswith("hf:"):
        return False
    return {"text_config", "vision_config"} <= _config(name).keys() or (_folder(name) / "1_Pooling").exists()


def _config(name: str) -> dict[str, Any]:
    with users_code(f"Loading {name}"):
        return json.loads((_folder(name) / "config.json").read_text())


def resize_for(name: str, rules: Format) -> Resize | None:
    """What images go through as they are read for this model, if it has a way of its own."""
    return _processor(name).resize if rules.uses_own_processors and not reads_text(name) else None


def load_hub_model(name: str, data: DatasetInfo, classifier: bool) -> HubModel:
    """A backbone that gives features or, with `classifier`, the whole network that gives logits."""
    if not reads_text(name) and (
        len(data.input_shape) != 3 or data.input_shape[0] not in (1, 3) or data.input_dtype != "uint8"
    ):
        raise InputError(f"{name} needs 8-bit grey or RGB images, and these are {data.input_dtype} {data.input_shape}.")
    own = data.format.uses_own_processors
    with users_code(f"Loading {name}"):
        return (_from_transformers if name.startswith("hf:") else _from_timm)(name, classifier, own)


def _folder(name: str) -> Path:
    place = name.removeprefix("hf:")
    return Path(place) if Path(place).is_dir() else _fetched(place)


@functools.cache
def _fetched(place: str) -> Path:
    repository, _, revision = place.partition("@")
    with users_code(f"Fetching hf:{place}"):
        fetch = require("huggingface_hub", "hf").snapshot_download
        return Path(fetch(MOVED.get(repository, repository), revision=revision or None, allow_patterns=list(_FILES)))


def quiet_transformers() -> Any:
    transformers = require("transformers", "hf")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _processor(name: str) -> processors.Processor:
    with users_code(f"Loading the processor of {name}"):
        if name.startswith("hf:"):
            return processors.of_transformers(name, quiet_transformers().AutoImageProcessor, _folder(name))
        timm = require("timm", "timm")
        with torch.device("meta"):
            empty = timm.create_model(name.removeprefix("timm:"))
        return processors.of_timm(name, timm.data.resolve_model_data_config(empty))


def _identity(folder: Path, patterns: Sequence[str]) -> tuple[str, str | None]:
    """A fingerprint of these files, and their commit on the hub."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest(), folder.name if folder.parent.name == "snapshots" else None


def is_causal(name: str) -> bool:
    kinds = _config(name).get("architectures") or () if name.startswith("hf:") else ()
    return any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in kinds)


def load_causal(name: str) -> HubModel:
    if not is_causal(name):
        raise InputError(f"{name} is not a causal language model. Choose one that is, such as hf:distilgpt2.")
    with users_code(f"Loading {name}"):
        model, report = quiet_transformers().AutoModelForCausalLM.from_pretrained(
            _folder(name), use_safetensors=True, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
        )
    if report["missing_keys"]:
        raise InputError(f"{name} has no weights for {min(report['missing_keys'])}.")
    sha256, revision = _identity(_folder(name), _FILES)
    return HubModel(sha256, lambda _: with_fast_linears(model.eval().requires_grad_(False)), revision=revision)


def _from_transformers(name: str, classifier: bool, own: bool) -> HubModel:
    transformers, folder, text = quiet_transformers(), _folder(name), reads_text(name)
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    kind = ("ForSequenceClassification" if text else "ForImageClassification") if classifier else ""
    # Of a model such as T5, only the encoder gives features.
    if not kind and hasattr(config, "num_decoder_layers"):
        kind = "ForTextEncoding"
    model, report = getattr(transformers, f"AutoModel{kind}").from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # Whatever the files lack is drawn at random on each load. Only an unused pooler may be missing.
    if missing := [key for key in report["missing_keys"] if classifier or not key.startswith("pooler")]:
        raise InputError(
            f"{name} has no weights for {min(missing)}." + " It is not a classifier: use --tune head." * classifier
        )
    with_fast_linears(model.float().eval())
    sha256, revision = _identity(folder, _FILES if own else _FIRST_FILES)
    labels = tuple(label for _, label in sorted(config.id2label.items())) if classifier else ()
    if text:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        # A deployed classifier reads as much as it can.
        most = getattr(config, "max_position_embeddings", 512) if classifier and own else _MAX_TOKENS
        reader = outputs.Text(model, tokenizer, most, outputs.own_pooling(folder) if own else outputs.mean_pooling)
        return HubModel(sha256, lambda resolution: reader, labels, revision, partial(text_side.of_sentences, reader))

    flexible = config.model_type in ("vit", "deit", "beit", "clip", "siglip")
    class_token = not own or any("cls_token" in key or "class_embedding" in key for key in model.state_dict())
    prepare = _processor(name).scaling if own else format1.for_transformers(folder)

    def at(resolution: int) -> nn.Module:
        stretched = flexible and (not own or resolution > 0)
        extra = {"interpolate_pos_encoding": True} if stretched else {}
        return nn.Sequential(prepare(resolution), outputs.Vision(model, extra, class_token))

    embed = partial(text_side.of_two_towers, model, transformers.AutoTokenizer, folder)
    return HubModel(sha256, at, labels, revision, embed)


def _from_timm(name: str, classifier: bool, own: bool) -> HubModel:
    timm = require("timm", "timm")
    model = timm.create_model(name.removeprefix("timm:"), pretrained=True, num_classes=None if classifier else 0).eval()
    with_fast_linears(model)
    prepare = _processor(name).scaling if own else format1.for_timm(timm.data.resolve_model_data_config(model))
    return HubModel(weights_sha256(weights_of(model)), lambda resolution: nn.Sequential(prepare(resolution), model))


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return kernels.linear(x, self.weight, self.bias)


def with_fast_linears(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
    return model
