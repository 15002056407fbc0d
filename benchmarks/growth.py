"""Tables and documents, and ten times as many of their rows, columns or classes. Ratios are large over small.

python benchmarks/growth.py
"""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir

import measure
import numpy as np
import pandas as pd
from scaling import flags

import pacbound


def table(rows: int, columns: int, classes: int) -> None:
    """With no classes, the label is a number. `guess` is right for most rows."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, columns)).round(4)
    scores = x[:, :5] @ generator.normal(size=(5, classes or 1))
    noisy = scores + generator.normal(size=scores.shape) / 3
    label, guess = (each.argmax(axis=1) if classes else each[:, 0].round(4) for each in (noisy, scores))
    pd.DataFrame(x).add_prefix("c").assign(guess=guess, label=label).to_csv("data.csv", index=False)


def documents(documents: int) -> None:
    words = np.random.default_rng(0).zipf(1.3, (documents, 60)) % 5000
    pd.DataFrame({"text": [" ".join(map("w{:x}".format, row)) for row in words]}).to_csv("data.csv", index=False)


TABLE, LABEL = {"rows": 3000, "columns": 10, "classes": 3}, {"label": "label"}
CASES = [
    ("compute", LABEL | {"effort": "quick"}, table, TABLE | {"rows": 10_000}, TABLE),
    ("certify", LABEL, table, TABLE, TABLE),
    ("certify", LABEL | {"cap": 5}, table, TABLE | {"classes": 0}, ("rows", "columns")),
    ("certify", LABEL | {"prediction": "guess", "fresh": True}, table, TABLE | {"rows": 100_000}, ("rows",)),
    (
        "compute",
        {"model": "gpt", "context": 64, "dim": 200, "epochs": 1},
        documents,
        {"documents": 500},
        ("documents",),
    ),
]


def costs(command: str, options: dict, write: Callable[..., None], sizes: dict[str, int]) -> np.ndarray:
    """The command's seconds, the Python call's, and the command's peak MB."""
    write(**sizes)
    cost, began = measure.pacbound(command, *flags(options), "--dataset=data.csv", "--out=r.json"), time.perf_counter()
    getattr(pacbound, command)(dataset="data.csv", **options)
    return np.array([cost.seconds, time.perf_counter() - began, cost.megabytes])


def main() -> None:
    logging.disable(logging.WARNING)
    print(f"{measure.machine()}\n| run | from | seconds | command | Python | memory |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PACBOUND_CACHE_DIR"] = scratch
        # The first call pays for the imports.
        costs(*CASES[1][:4])
        for command, options, write, sizes, grown in CASES:
            small = costs(command, options, write, sizes)
            for name in grown:
                ratios = costs(command, options, write, sizes | {name: 10 * sizes[name]}) / small
                cells = " | ".join(f"{value:.1f}" for value in (small[0], *ratios))
                print(f"| {command} {' '.join(flags(options))} | {sizes[name]:,} {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
