"""Reading weights, and their fingerprints. No file is ever unpickled beyond plain tensors."""

import hashlib
import re
from collections import Counter

import safetensors.torch
import torch
from torch import Tensor, nn

from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.paths import StrPath, as_path
from pacbound.format.support.places import PRIOR_WEIGHTS

Weights = dict[str, Tensor]


def read_weights(given: StrPath) -> Weights:
    path = as_path(given)
    if not path.is_file():
        raise InputError(f"There is no file of weights at {path}.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"Cannot read {path} as safetensors or as a state dict of plain tensors. A pickled model is not "
            "opened, since that runs code: save model.state_dict() instead."
        ) from error
    if isinstance(loaded, dict):
        # Training loops keep the weights under one of these names, and DataParallel prefixes them.
        loaded = next((loaded[key] for key in ("state_dict", "model_state_dict", "model") if key in loaded), loaded)
    if not (isinstance(loaded, dict) and loaded and all(isinstance(value, Tensor) for value in loaded.values())):
        raise InputError(f"{path} does not hold a state dict: a mapping from names to tensors.")
    wrapped = all(str(name).startswith("module.") for name in loaded)
    return {str(name).removeprefix("module." if wrapped else ""): value for name, value in loaded.items()}


def weights_of(module: nn.Module) -> Weights:
    return {
        name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in module.state_dict().items()
    }


def weights_sha256(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, value in sorted(weights.items()):
        digest.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
        digest.update(value.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def stored_name(sha256: str) -> str:
    """Another prior can never overwrite these weights."""
    return PRIOR_WEIGHTS.format(sha256[:16])


def _named_as(wanted: Weights, weights: Weights) -> Weights:
    """Without what wrappers add to the names: torch.compile's _orig_mod anywhere, and a prefix such as `model.`."""
    own = {name.replace("_orig_mod.", ""): name for name in wanted}
    plain = {name.replace("_orig_mod.", ""): value for name, value in weights.items()}
    places = Counter(
        name[:at] for name in plain for at in (0, *(dot.end() for dot in re.finditer(r"\.", name))) if name[at:] in own
    )
    best = [prefix for prefix, count in places.items() if count == max(places.values())]
    if len(best) > 1 and "" not in best and places[best[0]] >= len(own) / 2:
        raise InputError(f"The weights hold this model several times, under {listing(best)}. Save one by itself.")
    prefix = best[0] if len(best) == 1 else ""
    return {own.get(rest := name[len(prefix) :], rest): plain[name] for name in plain if name.startswith(prefix)}


def load_into(module: nn.Module, weights: Weights, spare: str | None = None) -> bool:
    """Load every parameter and buffer. Only the layer named `spare` may be left out; return whether it was loaded."""
    wanted = module.state_dict(keep_vars=True)
    weights = _named_as(wanted, weights)
    fitting = {name: value for name, value in weights.items() if name in wanted and value.shape == wanted[name].shape}
    # safetensors keeps one name for tied weights.
    covered = {id(wanted[name]) for name in fitting}
    missing = [name for name, value in wanted.items() if id(value) not in covered and "num_batches" not in name]
    for name in missing + [name for name in weights if name not in wanted]:
        if name.rpartition(".")[0] != spare:
            found = f"shape {tuple(weights[name].shape)}" if name in weights else "nothing"
            needed = f"shape {tuple(wanted[name].shape)}" if name in wanted else "nothing"
            raise InputError(f"The weights do not fit the model: for {name} they have {found}, and it needs {needed}.")
    module.load_state_dict(fitting, strict=False)
    return not missing
