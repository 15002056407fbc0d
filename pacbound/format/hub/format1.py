"""How format 1 prepared images for a hub model: by an imitation of its processor. Only its certificates use this."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Images from files were squeezed to this size, whatever the model's.
IMAGE_SIDE = 224


class Preprocess(nn.Module):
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


def for_transformers(folder: Path) -> Callable[[int], nn.Module]:
    """The preparation for each resolution, where 0 is the model's own."""
    config = json.loads((folder / "preprocessor_config.json").read_text())
    side = resized = _side(config.get("size", 224))
    if config.get("do_center_crop"):
        side = _side(config["crop_size"])
    crop = config.get("crop_pct") or side / resized
    mean, deviation = (
        (config["image_mean"], config["image_std"]) if config.get("do_normalize", True) else ([0.0] * 3, [1.0] * 3)
    )
    mode = "bicubic" if config.get("resample") == 3 else "bilinear"
    return lambda resolution: Preprocess(resolution or side, crop, mean, deviation, mode)


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else min(size.values(), key=lambda value: value or math.inf)


def for_timm(config: dict[str, Any]) -> Callable[[int], nn.Module]:
    side, mode = config["input_size"][-1], "bicubic" if config["interpolation"] == "bicubic" else "bilinear"
    return lambda resolution: Preprocess(resolution or side, config["crop_pct"], config["mean"], config["std"], mode)
