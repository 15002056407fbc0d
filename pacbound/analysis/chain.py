"""A network as section 6.1 sees it: weighted layers in a row, with positively homogeneous operations between them.

The network's own forward pass is run, under hooks. So any way of writing it is followed, and what the theory
assumes is tested on real examples instead of being read off the types of its layers.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacbound.analysis.subject import plain_names
from pacbound.format.layers.filters import CompressedConv2d, overlap
from pacbound.format.layers.head import Head
from pacbound.format.layers.windows import Windows
from pacbound.format.support.errors import InputError
from pacbound.format.support.layers import watching, with_weights

# A power of two, so that scaling by it is exact.
_PROBE_SCALE = 64

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Layer:
    name: str
    module: nn.Module
    # Of the pre-activation of one example: (channels,) or (channels, height, width).
    shape: tuple[int, ...]
    overlap: int
    # |A|_F^2 with the bias. Where each location has its own filter, the mean over them.
    energy: float
    biased: bool
    windows: Windows | None

    @property
    def locations(self) -> int:
        return math.prod(self.shape[1:])


@dataclass(frozen=True)
class Pass:
    """One batch on its way through: for each layer, phi(x^(i-1)) and x^i."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    logits: Tensor


class Chain:
    """Raises an InputError that names the first layer it cannot follow. `x` is a small batch of real inputs."""

    def __init__(self, body: nn.Module, x: Tensor) -> None:
        self.body, names = body, plain_names(body)
        self._names = {module: names[name] for name, module in body.named_modules()}
        self._weighted = self._find_weighted(x)
        with torch.no_grad():
            seen = self.run(x)
            self.layers = [
                self._describe(*parts) for parts in zip(self._weighted, seen.inputs, seen.outputs, strict=True)
            ]
        self._refuse_branches(x)
        for index in range(len(self.layers)):
            self._refuse_curves(x, index)

    def run(self, x: Tensor, changes: dict[int, Change] | None = None) -> Pass:
        """`changes` alter the pre-activations of layers, by their index, before the network goes on."""
        inputs: list[Tensor] = []
        outputs: list[Tensor] = []

        def record(module: nn.Module, given: Tensor, output: Tensor) -> Tensor:
            inputs.append(module.features(given) if isinstance(module, Head) else given)
            outputs.append(change(output) if (change := (changes or {}).get(len(outputs))) else output)
            # An activation may work in place.
            return outputs[-1].clone()

        with watching(self._weighted, record):
            return Pass(inputs, outputs, self.body(x))

    def _refusal(self, module: nn.Module, reason: str) -> InputError:
        return InputError(
            f"analyze cannot follow the layer {self._names[module]!r} ({type(module).__name__}): {reason}. It needs "
            "Conv2d and Linear layers in a row, with only ReLU, pooling and reshaping between them."
        )

    def _find_weighted(self, x: Tensor) -> list[nn.Module]:
        owners = with_weights(self.body).values()
        for module in owners:
            if "Norm" in type(module).__name__:
                raise self._refusal(module, "it normalises, and through that J x collapses")
            if type(module) not in (nn.Linear, nn.Conv2d, CompressedConv2d, Head):
                raise self._refusal(module, "it has weights of another kind")
        if not owners:
            raise InputError("analyze needs a network with weights, and this one has none.")
        called: list[nn.Module] = []
        with torch.no_grad(), watching(owners, lambda module, *_: called.append(module)):
            self.body(x)
        for module in owners:
            if called.count(module) != 1:
                raise self._refusal(module, f"a forward pass calls it {called.count(module)} times")
        return called

    def _describe(self, module: nn.Module, given: Tensor, output: Tensor) -> Layer:
        bias, windows, overlapping = getattr(module, "bias", None), None, 1
        filters: Iterable[Tensor]
        if isinstance(module, CompressedConv2d):
            windows, overlapping = module.windows, module.overlap
            filters = (part / math.sqrt(windows.count) for part in module.filters())
        else:
            filters = [module.get_parameter("weight")]
        if isinstance(module, nn.Conv2d):
            windows, overlapping = Windows(module, (given.shape[-2], given.shape[-1])).to(given.device), overlap(module)
        if output.ndim != (4 if windows else 2):
            raise self._refusal(module, f"its output has shape {tuple(output.shape)}, not one result for each example")
        energy = sum(float(part.square().sum()) for part in filters) + (0 if bias is None else float(bias @ bias))
        return Layer(
            self._names[module], module, tuple(output.shape[1:]), overlapping, energy, bias is not None, windows
        )

    def _refuse_branches(self, x: Tensor) -> None:
        """With every pre-activation cut loose, a layer's input may depend only on the one before."""
        x = x.clone().requires_grad_(x.is_floating_point())
        with torch.enable_grad():
            seen = self.run(x, dict.fromkeys(range(len(self.layers)), lambda output: output.detach().requires_grad_()))
            for index, given in enumerate([*seen.inputs[1:], seen.logits]):
                sources = [*[x] * x.requires_grad, *seen.outputs[: index + 1]]
                reached = [False] * len(sources)
                if given.requires_grad:
                    gradients = torch.autograd.grad(given.sum(), sources, retain_graph=True, allow_unused=True)
                    reached = [gradient is not None for gradient in gradients]
                if any(reached[:-1]):
                    raise self._refusal(self._weighted[index], "a skip connection or a branch goes round it")
                if not reached[-1] or len(seen.outputs[index]) != len(x):
                    raise self._refusal(self._weighted[index], "its output is not simply passed on to the next layer")

    def _refuse_curves(self, x: Tensor, index: int) -> None:
        """Scaling a pre-activation must scale the next layer's input alike. The theory's x^j = J x^i rests on it."""
        leaves = [module for module in self._names if not list(module.children()) or module in self._weighted]

        def stages(scale: int) -> tuple[list[tuple[nn.Module, Tensor]], Tensor]:
            ran: list[tuple[nn.Module, Tensor]] = []
            with torch.no_grad(), watching(leaves, lambda module, _, output: ran.append((module, output))):
                seen = self.run(x, {index: lambda output: output * scale})
            # A shift of all the logits, as by log_softmax, changes no margin.
            end = [*seen.inputs, seen.logits - seen.logits.amax(dim=1, keepdim=True)][index + 1]
            return ran[[module for module, _ in ran].index(self._weighted[index]) + 1 :], end

        (plain, plain_end), (scaled, scaled_end) = stages(1), stages(_PROBE_SCALE)
        if _scales(plain_end, scaled_end):
            return
        for (module, before), (_, after) in zip(plain, scaled, strict=False):
            if module in self._weighted:
                break
            if isinstance(before, Tensor) and not _scales(before, after):
                raise self._refusal(module, "its output does not scale with its input, as a ReLU's does")
        raise self._refusal(self._weighted[index], "an operation after it does not scale with its input, as ReLU does")


def _scales(plain: Tensor, scaled: Tensor) -> bool:
    tolerance = 1e-4 * float(plain.nan_to_num().abs().max()) + 1e-6
    return torch.allclose(plain, scaled / _PROBE_SCALE, rtol=0, atol=tolerance, equal_nan=True)
