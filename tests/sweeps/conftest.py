import numpy as np
import pytest

from pacbound.reporting import page
from pacbound.sweeps.sweep import sweep


@pytest.fixture(scope="session")
def blobs():
    """Two classes that overlap, so that a classifier makes some errors."""
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=401)
    return (generator.normal(size=(401, 8)) + y[:, None]).astype(np.float32), y


@pytest.fixture
def blobs_file(blobs, tmp_path):
    np.savez(tmp_path / "blobs.npz", x=blobs[0], y=blobs[1])
    return tmp_path / "blobs.npz"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def small_sweep(blobs, out, monkeypatch):
    """Sweeps into `out` at little cost, and draws no page."""
    monkeypatch.setattr(page, "report", lambda path: path)

    def run(**options):
        cheap = {"model": "linear", "dim": 4, "levels": 3, "effort": "quick", "epochs": 2, "quant_epochs": 1}
        return sweep(**{"dataset": blobs, "out": out, **cheap, **options})

    return run
