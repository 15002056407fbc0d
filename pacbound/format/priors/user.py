"""A user's model, as a private copy that maps a batch to one logit for each class."""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.certificate import DatasetInfo
from pacbound.format.names import display_name
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.libraries import require
from pacbound.format.support.modules import copy_of


class Logits(nn.Module):
    """Takes the logits from whatever a network returns. A single logit decides between two classes."""

    def __init__(self, network: nn.Module, columns: list[int] | None = None, others: bool = False) -> None:
        super().__init__()
        self.network, self.columns, self.others = network, columns, others

    def with_others(self) -> "Logits":
        """The network as it is deployed: one last logit stands for its other outputs, and choosing that is an error."""
        return Logits(self.network, self.columns, others=True)

    def forward(self, x: Tensor) -> Tensor:
        logits = first_tensor(self.network(x))
        logits = logits.flatten(1) if logits.ndim > 1 else logits.reshape(x.shape[0], -1)
        if logits.shape[1] == 1:
            return functional.pad(logits, (1, 0))
        if self.columns is None:
            return logits
        others = sorted(set(range(logits.shape[1])) - set(self.columns)) if self.others else []
        chosen = logits[:, self.columns]
        return torch.cat([chosen, logits[:, others].amax(dim=1, keepdim=True)], dim=1) if others else chosen


def first_tensor(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        tensors = [value for value in output.values() if isinstance(value, Tensor)]
        names = [name for name in ("logits", "out", "output", "scores") if name in output]
        if not names and len(tensors) != 1:
            raise InputError(f"The model returns {list(output)}. Put its logits under the key 'logits'.")
        output = output[names[0]] if names else tensors[0]
    output = getattr(output, "logits", output)
    output = output[0] if isinstance(output, tuple | list) and output else output
    if not isinstance(output, Tensor):
        raise InputError(f"The model returns {type(output).__name__}, where a tensor of logits is needed.")
    return output


def instantiate(model: Any, data: DatasetInfo, **sizes: int) -> nn.Module:
    """A float32 copy on the CPU, in evaluation mode, with its lazy layers made. `model` itself is not touched."""
    name, sizes = display_name(model), sizes or {"num_classes": len(data.classes) or 1}
    with users_code(f"Building {name}"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        made = resolve(model)
        if not isinstance(made, nn.Module):
            made = made(**_accepted(made, input_shape=data.input_shape, **sizes))
        if not isinstance(made, nn.Module) or isinstance(made, torch.jit.ScriptModule):
            raise InputError(f"{name} gives {type(made).__name__}, where an ordinary torch.nn.Module is needed.")
        if any(hasattr(layer, "weight_g") for layer in made.modules()):
            raise InputError(
                f"{name} uses the old weight_norm, which cannot be copied. Use the one in nn.utils.parametrizations."
            )
        # Torch cannot copy a lazy buffer, so the copy is given new ones.
        lazy = {id(buffer): nn.UninitializedBuffer() for buffer in made.buffers() if nn.parameter.is_lazy(buffer)}
        network = copy_of(made, lazy).cpu().float().eval()
    with users_code(f"Running {name} on a batch of shape {tuple(probe(data).shape)}"), torch.no_grad():
        network(probe(data))
    return network


def with_logits(network: nn.Module, data: DatasetInfo) -> Logits:
    with torch.no_grad():
        rows, outputs = Logits(network)(probe(data)).shape
    if rows != len(probe(data)):
        raise InputError("The model does not return one row of logits for each example in a batch.")
    if not data.classes and first_tensor(network(probe(data))).numel() != rows:
        raise InputError(f"The model has {outputs} outputs, and a number needs one.")
    if outputs == data.outputs:
        return Logits(network)
    if all(name.isdecimal() and int(name) < outputs for name in data.classes):
        return Logits(network, [int(name) for name in data.classes])
    raise InputError(
        f"The model has {outputs} outputs, and the data has {len(data.classes)} classes. "
        "Let its builder take num_classes, or list the classes in its order with --classes."
    )


def probe(data: DatasetInfo) -> Tensor:
    """A few made-up inputs. The only tokens that every vocabulary has are 0 and 1."""
    values = torch.from_numpy(Stream(0, "probe").uniform(5, *data.input_shape)).float()
    return values.round().long() if data.input_dtype == "int64" else values


def resolve(reference: Any) -> Any:
    """What file.py:name or package.module:name stands for. Anything but text stands for itself."""
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    if source == "timm":
        return functools.partial(_from_timm, name)
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"There is no file {source}. Name it as file.py:name or package.module:name.")
    # As under `python file.py` or `python -m`, the code can import its neighbours.
    folder = str(Path(source).resolve().parent if is_file else Path.cwd())
    sys.path.insert(0, folder)
    try:
        module = _run_file(Path(source)) if is_file else importlib.import_module(source)
    finally:
        sys.path.remove(folder)
    if not hasattr(module, name):
        raise InputError(f"{source} defines nothing called {name!r}.")
    return getattr(module, name)


def _from_timm(name: str, input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    timm = require("timm", "timm")
    # Models with position embeddings are built for one size, and the others do not take it.
    sized = {"img_size": input_shape[1:]} if timm.get_pretrained_cfg_value(name, "fixed_input_size") else {}
    return timm.create_model(name, pretrained=False, in_chans=input_shape[0], num_classes=num_classes, **sized)


def _run_file(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"pacbound_user_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader: its bytecode cache would miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _accepted(builder: Callable[..., Any], **offered: Any) -> dict[str, Any]:
    parameters = inspect.signature(builder).parameters
    named = {name: value for name, value in offered.items() if name in parameters}
    takes_anything = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return named or (offered if takes_anything and not inspect.isclass(builder) else {})
