"""`certify` from data alone, against a 20% hold-out: the mean bound over reshufflings of each table.

    python benchmarks/holdout.py [--shuffles 10] [--compute] TABLE[:LABEL] ...

A table is a CSV file, whose label is its last column unless it is named, or one of scikit-learn's own, such as
breast_cancer. Repeated rows are dropped. The baseline is gradient boosting or scaled logistic regression, whichever
cross-validates better on the other 80%, with the exact binomial bound.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from plain_table import baseline
from sklearn import datasets

import pacbound
from pacbound.datasets import load_task
from pacbound.settings import DataOptions


def read(table: str) -> pd.DataFrame:
    name, _, label = table.partition(":")
    if not Path(name).exists():
        return getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "label"})
    source = load_task(DataOptions.of(dataset=name, label=label or "last")).source
    return source.frame().rename(columns={source.label: "label"}).drop_duplicates()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--shuffles", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--compute", action="store_true", help="Also run compute, on the first shuffle.")
    given, ratios = parser.parse_args(), []
    logging.getLogger("pacbound").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print("| table | rows | hold-out | certify | ratio | trained on | time ratio | compute |\n" + "|---" * 8 + "|")
    for table in given.tables:
        frame, runs = read(table), []
        for seed in range(given.first_seed, given.first_seed + given.shuffles):
            shuffled, began = frame.sample(frac=1, random_state=seed), time.perf_counter()
            theirs, between = baseline(shuffled), time.perf_counter()
            ours = pacbound.certify(None, shuffled)
            runs.append((theirs, ours.bound, 1 - ours.n / len(frame), between - began, time.perf_counter() - between))
        theirs, ours, share, their_time, our_time = np.mean(runs, axis=0)
        ratios.append(ours / theirs)
        whole = f"{pacbound.compute(dataset=frame).bound:.1%}" if given.compute else ""
        cells = f"{theirs:.2%} | {ours:.2%} | {ratios[-1]:.3f} | {share:.0%} | {our_time / their_time:.1f} | {whole}"
        print(f"| {Path(table).stem} | {len(frame):,} | {cells} |", flush=True)
    print(f"\nOver the baseline: {np.mean(ratios):.3f} on average, and {max(ratios):.3f} at worst.")


if __name__ == "__main__":
    main()
