"""`certify` against a plain script and against `--help`, as whole processes.

python benchmarks/certifying.py TABLE[:LABEL] ...    # as for holdout.py
"""

import itertools
import sys
import tempfile
from pathlib import Path

import holdout
import measure
import numpy as np
import pandas as pd
import plain_table


def main() -> None:
    print(f"{measure.machine()}; medians of {measure.TRIALS}")
    with tempfile.TemporaryDirectory() as scratch:
        data, out, pacbound = Path(scratch, "data.csv"), Path(scratch, "report.json"), ("-m", "pacbound")
        certify = (*pacbound, "certify", "--dataset", data, "--label", "label", "--out", out)
        for table in sys.argv[1:]:
            (frame := holdout.read(table).sample(frac=1, random_state=0)).to_csv(data, index=False)
            theirs, ours = measure.python_medians((plain_table.__file__, data), certify)
            print(f"{Path(table).stem}, {len(frame):,} rows: {ours:.1f} s, over the script's: {ours / theirs:.2f}")
        for rows, named in itertools.product((2000, 20_000, 200_000), (False, True)):
            generator = np.random.default_rng(0)
            labels, wrong = generator.integers(2, size=rows), generator.random(rows) < 0.1
            names = {"file": [f"scan-{number}.png" for number in generator.permutation(rows)]} if named else {}
            pd.DataFrame(names | {"label": labels, "predicted": labels ^ wrong}).to_csv(data, index=False)
            commands = (*certify, "--prediction", "predicted", "--fresh"), (*pacbound, "verify", out, "--no-data")
            bare, counting, checking = measure.python_medians((*pacbound, "--help"), *commands)
            ratios = f"certify {counting / bare:.1f}, verify --no-data {checking / bare:.1f}"
            print(f"{rows:,} predictions{' with file names' * named}, over --help ({bare:.2f} s): {ratios}")


if __name__ == "__main__":
    main()
