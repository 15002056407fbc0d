"""pacbound against plain PyTorch, as ratios from one run. MNIST is read from PACBOUND_DATA_DIR, or downloaded.

python benchmarks/speed.py [--device cuda]
"""

import argparse
import tempfile
from pathlib import Path

import measure
import torch
from steps import BATCH, compare, lenet5, medians

import pacbound
from pacbound.datasets import load_task
from pacbound.format.evaluation import as_input
from pacbound.settings import Settings

# Lotfi et al. (2022) reach 11.6% on MNIST with 500 epochs in the subspace and 30 of quantization.
PUBLISHED_BOUND, PUBLISHED_EPOCHS = 0.116, 530


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device, mnist = parser.parse_args().device, Settings.of(dataset="mnist", data_dir=measure.data_dir())
    print(f"{measure.machine()}, on {device}; medians of {measure.TRIALS}")
    plain = compare(device)

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "report.json")
        command = ("compute", "--dataset", "mnist", "--effort", "quick", "--device", device, "--out", out)
        [seconds] = measure.python_medians(("-m", "pacbound", *command))
        bound = pacbound.Certificate.read(out).bound
        assert bound < PUBLISHED_BOUND
        recipe = PUBLISHED_EPOCHS * plain
        print(
            f"Process start to a bound of {bound:.2%}: {seconds:.2f} s, "
            f"against {recipe:,.0f} s extrapolated: {recipe / seconds:.0f}x"
        )

        seconds = measure.pacbound("compute", "--dataset", "mnist", "--device", device, "--out", out).seconds
        bound = pacbound.Certificate.read(out).bound
        print(f"The default run, to {bound:.2%}: {seconds:.0f} s, or {seconds / plain:.1f} plain epochs")

        pacbound.compute("lenet5", "mnist", dim=1000, levels=7, epochs=1, quant_epochs=0, device=device, out=out)
        network = lenet5().to(device)

        def load_and_run() -> None:
            with torch.no_grad():
                for batch in as_input(load_task(mnist).train.x).split(BATCH):
                    network(batch.to(device)).argmax(dim=1)

        baseline, verifying = medians(load_and_run, lambda: pacbound.verify(out, device=device))
        print(f"verify over loading the data plus a plain forward pass ({baseline:.2f} s): {verifying / baseline:.2f}")

    print(f"--help: {measure.python_medians(('-m', 'pacbound', '--help'))[0]:.2f} s")
    for kind in ("kron-product", "kron-sum"):
        imports = "import torch; from pacbound.format import projectors, seeds"
        built = f"projectors.PROJECTORS[{kind!r}](10**8, 10**4, seeds.Stream(0, ''))"
        cost = measure.python("-c", f"{imports}; {built}(torch.ones(10**4))")
        print(f"{kind} for D = 100M and d = 10k, built and applied: {cost.seconds:.0f} s, {cost.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
