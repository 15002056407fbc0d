"""The GPU tests, the timings, and a certificate made on the GPU and verified on the CPU.

    python benchmarks/gpu.py

MNIST is read from PACBOUND_DATA_DIR, or downloaded.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import measure
import torch

from pacbound import Certificate


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("Torch sees no GPU.")
    here = Path(__file__).parent
    measure.data_dir()
    print(torch.cuda.get_device_name(), flush=True)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=here.parent, check=True)
    subprocess.run([sys.executable, here / "speed.py", "--device", "cuda"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "report.json")
        for options in (("--dataset", "mnist"), ("--config", "mnist-lenet5")):
            cost = measure.pacbound("compute", *options, "--device", "cuda", "--out", out)
            measure.pacbound("verify", out, "--device", "cpu")
            print(f"{options[1]}: {Certificate.read(out).bound:.2%} in {cost.seconds:.1f} s, verified on the CPU")


if __name__ == "__main__":
    main()
