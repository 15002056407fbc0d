"""One 4 x 4 sweep against 16 separate runs of `compute`: time, peak memory and best bound.

    python benchmarks/sweep.py --model cnn --epochs 2 --quant-epochs 1 --jobs auto,1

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
    parser.add_argument(
        "--jobs", default="auto", help="A sweep is run for each, as in auto,1. auto leaves the option out."
    )
    measure.data_dir()
    given, options = parser.parse_known_args()
    options += ["--dataset", given.dataset, "--model", given.model]
    dims, levels = given.dim.split(","), given.levels.split(",")

    flags = [[] if jobs == "auto" else ["--jobs", jobs] for jobs in given.jobs.split(",")]
    sweeps = {" ".join(["sweep", *flag]): run("sweep", dims, levels, [*options, *flag]) for flag in flags}
    singles = [run("compute", [dim], [count], options) for dim, count in itertools.product(dims, levels)]
    apart = Run(sum(r.seconds for r in singles), max(r.megabytes for r in singles), min(r.bound for r in singles))

    rows = {f"{len(singles)} runs of compute": apart} | sweeps
    print("| run | seconds | ratio | peak MB of a process | best bound |\n" + "|---" * 5 + "|")
    for name, each in rows.items():
        ratio = each.seconds / apart.seconds
        print(f"| {name} | {each.seconds:.0f} | {ratio:.2f} | {each.megabytes:.0f} | {each.bound:.2%} |")


if __name__ == "__main__":
    main()
