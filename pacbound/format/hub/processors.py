"""An image model's own processor, in two parts: its resizing as the data is read, and its scaling in the classifier.

The resizing is Pillow's, in whole numbers, so every device gets the same pixels.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError
from pacbound.format.support.libraries import require


class _Scaling(nn.Module):
    """From pixels between 0 and 1 to the model's inputs, with the shorter side at `resolution` unless that is 0."""

    def __init__(self, black: Tensor, white: Tensor, resolution: int) -> None:
        super().__init__()
        self.resolution = resolution
        self.black, self.span = nn.Buffer(black, persistent=False), nn.Buffer(white - black, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.resolution not in (0, shorter := min(x.shape[2:])):
            size = [round(side * self.resolution / shorter) for side in x.shape[2:]]
            x = functional.interpolate(x, size, mode="bilinear", antialias=self.resolution < shorter)
        return self.black + self.span * x


class Processor:
    def __init__(self, name: str, whole: Callable[[Image.Image], Any], geometry: Callable[[Image.Image], Any]) -> None:
        """`whole` is the processor, and `geometry` is the same without its scaling. Both give (3, height, width)."""
        self._geometry = geometry
        ends = (torch.as_tensor(whole(Image.new("RGB", (64, 64), shade))).float() for shade in ("black", "white"))
        self._ends = [end[:, end.shape[1] // 2, end.shape[2] // 2].view(3, 1, 1).clone() for end in ends]
        wide = Image.fromarray((256 * Stream(0, "processor").uniform(40, 70, 3)).astype(np.uint8))
        if self.resize(wide).shape != self.resize(wide.resize((50, 60))).shape:
            raise InputError(f"The processor of {name} gives images of different sizes, and pacbound needs one size.")
        ours = self.scaling(0)(torch.from_numpy(self.resize(wide) / 255)[None].float())[0]
        if not torch.allclose(ours, torch.as_tensor(whole(wide)).float(), atol=1e-4 * float(ours.abs().max())):
            raise InputError(f"The processor of {name} does more than resize, crop and scale, which is not supported.")

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self._geometry(image)).astype(np.uint8)

    def scaling(self, resolution: int) -> nn.Module:
        return _Scaling(self._ends[0], self._ends[1], resolution)


def of_transformers(name: str, kind: Any, folder: Path) -> Processor:
    processor = kind.from_pretrained(folder, backend="pil", trust_remote_code=False)

    def run(image: Image.Image, **options: bool) -> Any:
        return processor(image, return_tensors="np", **options)["pixel_values"][0]

    # EfficientNet's processor divides by the deviation a second time, under an option of its own.
    unscaled = {name: False for name in ("do_rescale", "do_normalize", "include_top") if hasattr(processor, name)}
    return Processor(name, run, lambda image: run(image, **unscaled))


def of_timm(name: str, config: dict[str, Any]) -> Processor:
    timm = require("timm", "timm")
    whole, pixels = (timm.data.create_transform(**config, normalize=scaled) for scaled in (True, False))
    return Processor(name, whole, pixels)
