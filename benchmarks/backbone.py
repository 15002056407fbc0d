"""A backbone's features against transformers' own processor and model in batches, both in float32 on the CPU.

python benchmarks/backbone.py [NAME]    # by default facebook/dinov2-small
"""

import sys

import measure
import numpy as np
import torch
import transformers
from steps import medians

from pacbound import preparation
from pacbound.priors.options import PriorOptions
from pacbound.priors.pretrained import from_hub
from pacbound.settings import Settings
from pacbound.training.features import Features

IMAGES, BATCH = 96, 32


def main(name: str = "facebook/dinov2-small") -> None:
    x = np.random.default_rng(0).integers(0, 256, (IMAGES, 240, 320, 3), dtype=np.uint8)
    settings = Settings.of(model=f"hf:{name}", dataset=(x, np.arange(IMAGES) % 2), pretrained_on="other images")
    stem = from_hub(preparation.open_task(settings), settings.only(PriorOptions)).stem_at(0)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()

    @torch.inference_mode()
    def library() -> None:
        for start in range(0, IMAGES, BATCH):
            model(**processor(list(x[start : start + BATCH]), return_tensors="pt"))

    def pacbound() -> None:
        Features(torch.device("cpu")).compute(stem, preparation.open_task(settings).train.x)

    theirs, ours = medians(library, pacbound)
    print(f"{measure.machine()}; medians of {measure.TRIALS}")
    print(f"{name}, over the library's loop ({1000 * theirs / IMAGES:.0f} ms an image): {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
