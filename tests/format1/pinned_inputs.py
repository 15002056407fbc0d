"""The data and the users' models that the stored certificates rest on. Nothing here may change.

It uses nothing of pacbound's, so that no change there can move a pin along with it. Whatever a library would have to
write (Parquet, JPEG, a hub model) is stored as a file instead.
"""

import hashlib
import math

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.special import ndtri
from torch import nn


def uniform(*shape):
    seed = int.from_bytes(hashlib.sha256(b"0/fixture").digest()[:16], "big")
    raw = np.random.PCG64(seed).random_raw(math.prod(shape))
    return (((raw >> np.uint64(12)) + 0.5) / 2**52).reshape(shape)


def bars(channels, height, width, classes=3, n=150):
    """The class is the height of a bright bar, so a mirror changes no label. The ramp makes it change the image."""
    x = uniform(n, channels, height, width) * np.linspace(60, 120, width)
    y, rows = np.arange(n) % classes, np.arange(height) * classes // height
    x += 130 * ((rows == y[:, None]) & (np.arange(height) % 3 > 0))[:, None, :, None]
    return x.astype(np.uint8), y


def pixels():
    x, y = (uniform(120, 10, 10, 3) * 120).astype(np.uint8), np.arange(120) % 2
    x[np.arange(120), 2 + 5 * y, :, y] += 130
    return x, y


def float_images():
    x, y = bars(1, 9, 9)
    return x[:, 0] / 64 - 1.5, y + 5


def floats():
    x = ndtri(uniform(400, 5)).astype(np.float32) * 30 + 7
    return x, np.where(x[:, 0] > x[:, 1], "left", "right")


def numbered():
    x, y = floats()
    return x, (y == "right").astype(int)


def unbalanced():
    x, _ = floats()
    return x, (x[:, 0] > 25).astype(int)


def tokens():
    y = np.arange(200) % 2
    return (uniform(200, 6) * 6).astype(np.int64) + 4 * y[:, None], y


def torch_dataset():
    return torch.utils.data.TensorDataset(*map(torch.from_numpy, numbered()))


def frame():
    a, b, c = uniform(3, 300)
    columns = {"size": a, "kind": pd.Categorical(np.array(["U", "v", "W"])[(3 * b).astype(int)]), "seen": c < 0.4}
    return pd.DataFrame(columns | {"age": np.where(c < 0.1, np.nan, (99 * c).round()), "label": a + b > 1.1})


def table(folder):
    rows = (
        f"{i},{x:.3f},{'uvw'[int(3 * y)]},{'?' if z < 0.1 else int(99 * z)},{'yes' if x + y > 1.4 else 'no'}"
        for i, (x, y, z) in enumerate(zip(*uniform(3, 400), strict=True))
    )
    (folder / "table.csv").write_text("\n".join(["id,size,kind,age,label", *rows]))
    return folder / "table.csv"


def visits(folder):
    lines = table(folder).read_text().replace("id,", "patient,").splitlines()
    (folder / "table.csv").write_text("\n".join([*lines, *lines[1:50]]))
    return folder / "table.csv"


def photos(folder):
    for i, (image, label) in enumerate(zip(*pixels(), strict=True)):
        (folder / "photos" / "ab"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "photos" / "ab"[label] / f"{i}.png")
    return folder / "photos"


def untidy(folder):
    """It has a header of numbers, text among numbers, decomposed accents, free text and a pair of stray quotes."""
    rows = [
        [
            f"{a:.3f}" if c > 0.13 else "pending",
            ("Ko\u0308ln", "Bonn")[int(b < 0.5)],
            "ring back" if c > 0.7 else f"no. {i}",
        ]
        for i, (a, b, c) in enumerate(zip(*uniform(3, 300), strict=True))
    ]
    rows[100][2], rows[110][2] = '"as new', 'pipe of 12"'
    lines = ("\t".join(["ab"[int(a + b > 1)], *row]) for row, a, b in zip(rows, *uniform(3, 300)[:2], strict=True))
    (folder / "untidy.tsv").write_bytes("\n".join(["kind\t1\t2\t3", *lines]).encode())
    return folder / "untidy.tsv"


def stages(folder):
    """Its two classes have the names of splits."""
    root = photos(folder)
    (root / "a").rename(root / "Testing")
    (root / "b").rename(root / "Training")
    return root


def small(input_shape, num_classes):
    layers = [nn.Flatten(), nn.Linear(math.prod(input_shape), 12), nn.BatchNorm1d(12), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(12, num_classes))


def convolutional(input_shape, num_classes):
    layers = [nn.Conv2d(input_shape[0], 16, 3), nn.BatchNorm2d(16), nn.PReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 16, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*layers, nn.LazyLinear(num_classes))


class Recurrent(nn.Module):
    """Its one logit decides between two classes."""

    def __init__(self):
        super().__init__()
        self.words, self.rows = nn.Embedding(10, 6), nn.LSTM(6, 8, batch_first=True)
        self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.norm(self.rows(self.words(x))[0].mean(dim=1)))


def deployed():
    """It has an output for a third class, which the data lacks."""
    return nn.Linear(5, 3)
