"""Compute and verify the certificates behind docs/results.md, and print its rows.

    python benchmarks/results.py                 # all of them
    python benchmarks/results.py mnist digits    # some
    python benchmarks/results.py --verify-only   # check the committed ones

The datasets are read from PACBOUND_DATA_DIR, or downloaded.
"""

import argparse
from pathlib import Path

import measure

from pacbound import Certificate
from pacbound.reporting.percentages import percent_up

PLAIN = ("digits", "mnist", "fashion-mnist", "cifar10")
PRESETS = (
    *("mnist-cnn", "fashion-mnist-cnn", "cifar10-cnn", "mnist-lenet5", "mnist-conv-filters"),
    *("cifar10-transfer", "fashion-mnist-transfer"),
    *("mnist-split", "fashion-mnist-split", "cifar10-split", "mnist-bottleneck"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*PLAIN, *PRESETS])
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "certificates")
    parser.add_argument("--verify-only", action="store_true")
    given = parser.parse_args()
    measure.data_dir()
    print(measure.machine())
    print("| run | bound | train | test | d | bits | seconds | peak MB | verify, seconds |\n" + "|---" * 9 + "|")
    for name in given.names:
        path, cost = given.folder / f"{name}.json", "| |"
        if not given.verify_only:
            spent = measure.pacbound("compute", "--dataset" if name in PLAIN else "--config", name, "--out", path)
            cost = f"{spent.seconds:.0f} | {spent.megabytes:,.0f} |"
        elif not path.exists():
            continue
        model = ["--model", "hf:facebook/dinov2-small"] if "transfer" in name else []
        checked, c = measure.pacbound("verify", path, *model), Certificate.read(path)
        figures = f"{percent_up(c.bound)} | {c.train_error:.2%} | {c.test_error:.2%} | {c.dim:,} | {c.message.bits:,}"
        print(f"| `{name}` | {figures} | {cost} {checked.seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
