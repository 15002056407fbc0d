"""Every command and its Python call on a small input, and on inputs ten times as large in one way each.

    python benchmarks/scaling.py

A cell is: the command's seconds / the Python call's seconds once everything is imported / the command's peak MB.
Then come the largest cases: d = 100,000, a thousand classes, and a table of a million rows and 100 columns.
"""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import duckdb
import measure
import numpy as np

import pacbound

SMALL = {"n": 2000, "D": 1, "d": 200, "classes": 10, "points": 2}
NETWORK = """from torch import nn
def build(num_classes):
    layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, {0}, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(32), nn.ReLU(), nn.Linear(32, num_classes))
"""


def write_images(n: int, classes: int, side: int = 16) -> None:
    generator, y = np.random.default_rng(0), np.arange(n) % classes
    patterns = generator.integers(0, 128, (classes, side, side), dtype=np.uint8)
    np.savez("data.npz", x=patterns[y] + generator.integers(0, 128, (n, side, side), dtype=np.uint8), y=y)


def flags(options: dict) -> list[str]:
    texts = {name: ",".join(map(str, value)) if isinstance(value, list) else value for name, value in options.items()}
    return [f"--{name.replace('_', '-')}{'' if text is True else f'={text}'}" for name, text in texts.items()]


def commands(sizes: dict[str, int]) -> dict[str, tuple[list[str], Callable[[], object]]]:
    """Each command's arguments, and the call that does the same."""
    model = {"model": "net.py:build"}
    given = {"dataset": "data.npz", **model}
    run = {**given, "dim": sizes["d"], "epochs": 4, "quant_epochs": 2, "effort": "quick"}
    grid, few = {**run, "seed": list(range(sizes["points"]))}, {**given, "examples": 100, "sign_draws": 1}
    return {
        "compute": ([*flags(run), "--out=r.json"], lambda: pacbound.compute(**run)),
        "verify": (["r.json", *flags(given)], lambda: pacbound.verify("r.json", **given)),
        "sweep": ([*flags(grid), "--out=runs"], lambda: pacbound.sweep(**grid, out=tempfile.mkdtemp(dir="."))),
        "report": (["runs"], lambda: pacbound.report("runs")),
        "predict": (
            ["r.json", "data.npz", *flags(model)],
            lambda: pacbound.load("r.json", **model).predict("data.npz"),
        ),
        "export": (["r.json", "--out=m.pt2", *flags(model)], lambda: pacbound.load("r.json", **model).export("m.pt2")),
        "compress-filters": (["r.json", *flags(given)], lambda: pacbound.compress_filters("r.json", **given)),
        "analyze": (["r.json", *flags(few)], lambda: pacbound.analyze("r.json", **few)),
    }


def row(larger: str | None) -> str:
    sizes = {name: size * (10 if name == larger else 1) for name, size in SMALL.items()}
    write_images(sizes["n"], sizes["classes"])
    Path("net.py").write_text(NETWORK.format(16 * sizes["D"]))
    cells = []
    for name, (arguments, call) in commands(sizes).items():
        if larger == "points" and name not in ("sweep", "report"):
            cells.append("")
            continue
        cost = measure.pacbound(name, *arguments)
        if larger is None:
            call()
        began = time.perf_counter()
        call()
        cells.append(f"{cost.seconds:.1f} / {time.perf_counter() - began:.2f} / {cost.megabytes:.0f}")
    return f"| {f'10 x {larger}' if larger else 'small'} | {' | '.join(cells)} |"


def largest_cases() -> None:
    def show(name: str, **options: object) -> None:
        cost = measure.pacbound("compute", *flags(options), "--out=r.json")
        c = pacbound.Certificate.read("r.json")
        print(f"{name}: {cost.seconds:.0f} s, {cost.megabytes:,.0f} MB; d = {c.dim:,}, train error {c.train_error:.1%}")

    write_images(20_000, 10, side=28)
    show("lenet5 at d = 100,000", dataset="data.npz", model="lenet5", dim=100_000, epochs=1, quant_epochs=1)
    write_images(50_000, 1000)
    show("1,000 classes at d = 100,000", dataset="data.npz", model="linear", dim=100_000, effort="quick")
    columns = ", ".join(f"round(random(), 4) as c{i}" for i in range(100))
    rows = f"select *, (c0 + c1 * c2 > 0.75)::int as label from (select {columns} from range(1000000))"
    duckdb.sql(f"select setseed(0); copy ({rows}) to 'table.csv'")
    show("1M rows x 100 columns, with the whole search", dataset="table.csv", label="label")


def main() -> None:
    print(f"{measure.machine()}. Small is {SMALL}, where D = 1 stands for about 3,600 weights.")
    names = list(commands(SMALL))
    print(f"| input | {' | '.join(names)} |\n" + "|---" * (len(names) + 1) + "|")
    for larger in (None, *SMALL, "largest"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["PACBOUND_CACHE_DIR"] = scratch
            largest_cases() if larger == "largest" else print(row(larger), flush=True)


if __name__ == "__main__":
    main()
