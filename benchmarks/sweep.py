"""One 4 x 4 sweep against 16 separate runs of `compute`: time, best bound, and peak memory by number of points.

    python benchmarks/sweep.py --dataset mnist --data-dir DIR --model cnn --epochs 4 --quant-epochs 1

Each command is a new process with an empty cache. Options that are not listed here go to both commands.
"""

import argparse
import itertools
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import measure


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    bound: float


def run(command: str, dims: list[str], levels: list[str], options: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        grid = ["--dim", ",".join(dims), "--levels", ",".join(levels)]
        cost = measure.pacbound(command, *grid, *options, "--out", out)
        if command == "sweep" and any(
            point["error"] for point in json.loads((out / "sweep.json").read_text())["points"]
        ):
            sys.exit("A point failed, so the times cannot be compared.")
        bound = json.loads((out / "best.json" if command == "sweep" else out).read_text())["bound"]
    return Run(cost.seconds, cost.megabytes, bound)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--dataset", default="mnist")
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--dim", default="250,500,1000,2000")
    parser.add_argument("--levels", default="3,5,7,11")
    parser.add_argument("--epochs")
    parser.add_argument("--quant-epochs")
    measure.data_dir()
    given, options = parser.parse_known_args()
    for name in ("dataset", "model", "epochs", "quant_epochs"):
        if value := getattr(given, name):
            options += [f"--{name.replace('_', '-')}", value]
    dims, levels = sorted(given.dim.split(","), key=int), given.levels.split(",")

    # Every sweep has the largest d, so that only the number of points differs.
    grids = [(dims[-1:], levels[-1:]), (dims[-2:], levels[-2:]), (dims, levels)]
    sweeps = [run("sweep", *grid, options) for grid in grids]
    singles = [run("compute", [dim], [count], options) for dim, count in itertools.product(dims, levels)]
    apart = Run(sum(r.seconds for r in singles), max(r.megabytes for r in singles), min(r.bound for r in singles))

    rows = [(f"sweep, {len(d)} x {len(n)}", result) for (d, n), result in zip(grids, sweeps, strict=True)]
    print("| run | seconds | peak MB | best bound |\n|---|---|---|---|")
    for name, result in [*rows, (f"{len(singles)} runs of compute", apart)]:
        print(f"| {name} | {result.seconds:.1f} | {result.megabytes:.0f} | {result.bound:.2%} |")
    print(f"\nTime of the sweep over that of the separate runs: {sweeps[-1].seconds / apart.seconds:.2f}")
    print(f"Peak memory of the whole sweep over that of one point: {sweeps[-1].megabytes / sweeps[0].megabytes:.2f}")


if __name__ == "__main__":
    main()
