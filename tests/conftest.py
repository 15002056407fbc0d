import os
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
import torch

from pacbound.format.certificate import DatasetInfo
from pacbound.format.priors.ordinary import architecture

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.register_profile("long", max_examples=600, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

# The tests are small, and run in one process for each core.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["PACBOUND_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def bars():
    """Makes noisy 12 x 12 images in which the class is the place of a bright bar."""

    def make(n=600, classes=3, seed=0, channels=1):
        generator = np.random.default_rng(seed)
        y = generator.integers(classes, size=n)
        x = generator.integers(0, 120, (n, channels, 12, 12), dtype=np.uint8)
        x[np.arange(n), :, 1 + 3 * y] += 130
        return x, y

    return make


@pytest.fixture
def pacbound_cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process and in a scratch folder, and gives (exit code, stdout, stderr)."""
    from pacbound.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["pacbound", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def new_python():
    """Runs code in a new interpreter, and gives its stdout."""

    def run(code, *arguments):
        done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def built_in():
    """Makes a built-in model's network for inputs of a shape, with its seeded weights."""

    def make(name, shape, classes):
        names = tuple(map(str, range(classes)))
        data = DatasetInfo(
            name="", sha256="0" * 64, input_shape=shape, input_dtype="uint8", classes=names, majority_error=0
        )
        return architecture(name, data)

    return make
