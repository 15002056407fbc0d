"""How often dependent rows get a false bound, and how often independent ones are stopped. No run has test data.

    python benchmarks/dependence.py [--seeds 5] [--first-seed 0] [--certify]

Labels of dependent rows are coin flips unless said otherwise, so the true risk is 50%. Each run is also made with
--independent, which turns the guard off, to show whether there was a false bound to stop.
"""

import argparse
import logging
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage

import pacbound


def originals(random, count, copies):
    """For each row in random order, which original it comes from, and that one's label."""
    origin = random.permutation(np.repeat(np.arange(count), copies))
    return origin, random.integers(2, size=count)[origin]


def patients(random, count, copies, jitter, width=40, column=None):
    origin, y = originals(random, count, copies)
    x = random.normal(size=(count, width))[origin] + jitter * random.normal(size=(len(y), width))
    extra = {
        "patient": {"patient": 1000 + origin},
        "code": {"code": [f"K{number}x" for number in origin]},
        "record": {"record": 100_000 + random.permutation(len(y))},
    }
    return {"dataset": pd.DataFrame(x).add_prefix("m").assign(**extra.get(column, {}), label=y)}


def half_copies(random):
    """Half of the rows are independent and easy, and the others are copies of coin flips. The true risk is 25%."""
    hard = patients(random, 16, 150, 0.05)["dataset"].assign(m0=0.0)
    easy = pd.DataFrame(random.normal(size=(2400, 40)) * 0.3).add_prefix("m")
    easy = easy.assign(m0=(sign := random.choice([-8, 8], 2400)) + easy.m0, label=(sign > 0).astype(int))
    return {"dataset": pd.concat([hard, easy]).sample(frac=1, random_state=0), "risk": 0.25}


def augmented(random, count, copies, how):
    origin, y = originals(random, count, copies)
    pictures = ndimage.gaussian_filter(random.normal(size=(count, 20, 20)), (0, 1.5, 1.5))
    changes = {
        "noise": lambda x: x[2:18, 2:18] + 0.04 * random.normal(size=(16, 16)),
        "flips": lambda x: np.rot90(x[2:18, 2:18], random.integers(4)) * random.uniform(0.7, 1.3),
        "crops": lambda x: x[(top := random.integers(1, 4)) : top + 16, (left := random.integers(1, 4)) : left + 16],
    }
    x = np.stack([changes[how](pictures[each]) for each in origin])
    return {"dataset": ((128 + 200 * x).clip(0, 255).astype(np.uint8), y)}


def twins(random, jitter):
    data = patients(random, 400, 3, jitter, width=60)
    return data | {"model": "mlp", "prior_fraction": 0.8, "prior_epochs": 8, "tune": "none"}


def frames(random, scenes):
    """A camera drifts through scenes, each with one label."""
    walk = ndimage.gaussian_filter1d(random.normal(size=(3000, 40)), 3000 / scenes / 2, axis=0)
    y = np.repeat(random.integers(2, size=scenes), 3000 // scenes)
    return {"dataset": ((walk / walk.std() + 0.3 * random.normal(size=walk.shape)).astype("float32"), y)}


def spells(random, count):
    """A sensor is broken in 30% of all spells, where the label is the wrong way round. Here it was in only one."""
    x, broken = random.normal(size=(3000, 4)), np.repeat(random.permutation(count) == 0, 3000 // count)
    return {"dataset": (x.astype("float32"), (x[:, 0] > 0) ^ broken), "risk": 0.3}


def oversampled(random, count):
    """The claim that is judged is the rare class's own bound, whose true risk is over 80%."""
    x = np.vstack([random.normal(size=(2400, 40)), np.repeat(random.normal(size=(count, 40)), 600 // count, axis=0)])
    x += 0.01 * random.normal(size=x.shape)
    return {"dataset": (x.astype("float32"), np.repeat([0, 1], [2400, 600])), "risk": 0.8, "of_class": 1}


DEPENDENT = {
    **{f"{n} patients, jitter {j}": partial(patients, count=n, copies=3000 // n, jitter=j) for n, j in
       ((20, 0.02), (20, 0.2), (20, 0.5), (60, 0.1), (150, 0.3))},
    "a patient column, jitter 1": partial(patients, count=20, copies=150, jitter=1, column="patient"),
    "a code column, jitter 1": partial(patients, count=20, copies=150, jitter=1, width=4, column="code"),
    "a running number": partial(patients, count=20, copies=150, jitter=0, width=12, column="record"),
    "half of the rows are copies": half_copies,
    **{f"images: {how}": partial(augmented, count=16, copies=150, how=how) for how in ("noise", "flips", "crops")},
    **{f"twins across a split, jitter {j}": partial(twins, jitter=j) for j in (0.01, 0.3)},
    **{f"frames of {count} scenes": partial(frames, scenes=count) for count in (12, 30)},
    **{f"{count} spells": partial(spells, count=count) for count in (10, 30)},
    **{f"a class of {count}, oversampled": partial(oversampled, count=count) for count in (3, 10)},
}  # fmt: skip


def gaussian(random, n=3000, width=10, noise=0.3):
    x = random.normal(size=(n, width)).astype("float32")
    return x, (x[:, 0] + x[:, -1] + noise * random.normal(size=n) > 0).astype(int)


def in_order(random, by):
    x, y = gaussian(random)
    order = np.argsort(y if by == "label" else x[:, 0], kind="stable")
    return x[order], y[order]


def blobs(random, each):
    blob = random.integers(3 * each, size=2000)
    return (8 * random.normal(size=(3 * each, 6))[blob] + random.normal(size=(2000, 6))).astype("float32"), blob % 3


def grid(random, values, width):
    x = random.integers(values, size=(3000, width))
    return x.astype("float32"), (x[:, 0] + x[:, 1] - x[:, 2] + random.normal(size=3000) > values / 2).astype(int)


def categories(random, values):
    cells = random.integers(values, size=(3000, 3))
    x = random.normal(size=3000)
    frame = pd.DataFrame(cells).add_prefix("kind").map("v{}".format)
    return frame.assign(size=x, label=x + random.normal(size=values)[cells[:, 0]] > 0)


def customers(random):
    x, y = gaussian(random)
    return pd.DataFrame(x).add_prefix("m").assign(customer_id=random.integers(40_000, size=3000), label=y)


def ages(random):
    age = random.integers(18, 90, size=3000)
    return pd.DataFrame({"age": age, "height": random.normal(size=3000), "label": age >= 50})


def sparse(random):
    x = random.poisson(0.15, size=(3000, 60))
    return x.astype("float32"), (x[:, :5].sum(axis=1) > 0).astype(int)


def rare(random):
    x, _ = gaussian(random, 5000)
    return x, (x[:, 0] > 1.6).astype(int)


def pictures(random):
    x = ndimage.gaussian_filter(random.normal(size=(2000, 16, 16)), (0, 1.5, 1.5))
    return (128 + 200 * x).clip(0, 255).astype(np.uint8), (x[:, :8].mean(axis=(1, 2)) > 0).astype(int)


def tokens(random):
    x = random.zipf(1.5, size=(2000, 20)).clip(max=200)
    return x, (x[:, 0] > 1).astype(int)


def plain(make, **options):
    return lambda random: {"dataset": make(random), **options}


def bag_of_tokens():
    from torch import nn

    return nn.Sequential(nn.Embedding(201, 2), nn.Flatten(), nn.Linear(40, 2))


SPLIT = {"model": "mlp", "prior_fraction": 0.7, "tune": "none"}
INDEPENDENT = {
    **{f"Gaussian, {w} wide": plain(partial(gaussian, width=w)) for w in (1, 2, 10, 300)},
    "Gaussian, 150 rows": plain(partial(gaussian, n=150)),
    "Gaussian, with a split": plain(partial(gaussian, width=3), **SPLIT),
    **{f"sorted by {by}": plain(partial(in_order, by=by)) for by in ("label", "a column")},
    **{f"{each} blobs a class": plain(partial(blobs, each=each)) for each in (1, 2)},
    **{f"a grid of {v}^{w}": plain(partial(grid, values=v, width=w)) for v, w in ((16, 6), (3, 10))},
    **{f"categories of {values}": plain(partial(categories, values=values)) for values in (4, 40)},
    "an ID that seldom repeats": plain(customers),
    "an age that fixes the label": plain(ages),
    "sparse counts": plain(sparse),
    "a rare class": plain(rare),
    "images": plain(pictures),
    "tokens": plain(tokens, model=bag_of_tokens, epochs=5, quant_epochs=2),
}


def outcome(options, held_out=False, **more):
    risk, label = options.get("risk", 0.5), options.get("of_class")
    given = {name: value for name, value in options.items() if name not in ("risk", "of_class")}
    try:
        if held_out:
            certified = pacbound.certify(None, given["dataset"], **more)
        else:
            certified = pacbound.compute(**{"model": "linear", "effort": "quick"} | given | more)
    except pacbound.InputError as error:
        if "independent" not in str(error):
            raise
        return "stopped"
    return "false" if (certified.bound if label is None else certified.class_bounds.bounds[label]) < risk else "true"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--certify", action="store_true", help="Run certify on the data alone, instead of compute.")
    given, totals = parser.parse_args(), Counter()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    logging.getLogger("pacbound").setLevel(logging.ERROR)
    print("| dependent rows | false without the guard | stopped | false bounds issued |\n|---|---|---|---|")
    for name, make in DEPENDENT.items():
        runs = [make(np.random.default_rng(seed)) for seed in seeds]
        guarded, unguarded = (
            Counter(outcome(run, given.certify, independent=off) for run in runs) for off in (False, True)
        )
        totals.update(unguarded=unguarded["false"], false=guarded["false"])
        print(f"| {name} | {unguarded['false']} | {guarded['stopped']} | {guarded['false']} |", flush=True)
    print("\n| independent rows | stopped |\n|---|---|")
    for name, make in INDEPENDENT.items():
        stopped = sum(outcome(make(np.random.default_rng(seed)), given.certify) == "stopped" for seed in seeds)
        totals.update(stopped=stopped)
        print(f"| {name} | {stopped} |", flush=True)
    print(
        f"\nOf {len(DEPENDENT) * len(seeds)} runs on dependent rows, {totals['unguarded']} gave a false bound without "
        f"the guard and {totals['false']} with it. Of {len(INDEPENDENT) * len(seeds)} on independent rows, "
        f"{totals['stopped']} were stopped."
    )


if __name__ == "__main__":
    main()
