"""A change to any frozen part fails a pin. Each is made in a copy of the source, and tried in a new process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pacbound

pytestmark = pytest.mark.slow

# A file of the frozen package, a constant in it, another value for that, and the certificate that must notice.
CHANGES = [
    ("bounds.py", "bits + 2 * math.log2", "bits + 3 * math.log2", "floats"),
    ("losses/class_bounds.py", "math.log(len(examples))", "math.log(len(examples) + 1)", "unbalanced"),
    ("messages/in_subspace.py", "DIM_ORDER = 7", "DIM_ORDER = 6", "floats"),
    ("messages/codebooks.py", "STEPS_PER_OCTAVE = 8", "STEPS_PER_OCTAVE = 9", "mlp-dense"),
    ("models/__init__.py", '"all", "norm"', '"norm", "all"', "split-norm"),
    ("messages/symbols.py", "[None] / 2", "[None] / 4", "lenet5"),
    ("seeds.py", "digest[:16]", "digest[:15]", "mlp-kron-product"),
    ("seeds.py", "SPLIT_SEED = 0", "SPLIT_SEED = 1", "floats"),
    ("projectors/base.py", "** 0.3", "** 0.31", "mlp-kron-product"),
    ("projectors/kron_sum.py", "math.sqrt(2 * size)", "math.sqrt(2.1 * size)", "linear-kron-sum"),
    ("projectors/kron_head.py", "math.sqrt(2 / classes)", "math.sqrt(2.1 / classes)", "linear-kron-product"),
    ("projectors/buckets.py", "uniform(size) < 0.5", "uniform(size) < 0.51", "user-conv-filters"),
    ("layers/filters.py", "_FILTER_GAIN = 4", "_FILTER_GAIN = 4.1", "conv-filters"),
    ("projectors/subspace.py", "else 16)", "else 17)", "mlp-dense"),
    ("models/initial.py", "torch.tensor(0.25)", "torch.tensor(0.26)", "user-convolutional"),
    ("models/initial.py", "deviation = 1.0", "deviation = 1.1", "user-tokens"),
    ("layers/standardize.py", "eps=1e-2", "eps=1.1e-2", "lenet5-32"),
    ("models/additive.py", "(-1.0, 0.0, 1.0, 2.0)", "(-1.0, 0.1, 1.0, 2.0)", "parquet"),
    ("models/lenet5.py", "shape, 16, 64)", "shape, 16, 63)", "lenet5-wide"),
    ("models/cnn.py", "bank = 1.4", "bank = 1.41", "cnn-28"),
    ("models/resnet20.py", "nn.GroupNorm(4, 16)", "nn.GroupNorm(2, 16)", "resnet20-32"),
    ("layers/images.py", "(0.0, 0.3, 0.5)", "(0.0, 0.31, 0.5)", "scattering-28-small"),
    ("layers/images.py", "SPREAD = 0.44", "SPREAD = 0.45", "scattering-28"),
    ("models/scattering.py", "(0.6, self._pool", "(0.61, self._pool", "scattering-32"),
    ("models/scattering.py", "(16, 5, 512, 160)", "(16, 5, 511, 160)", "scattering-32-small"),
    ("layers/synthetic.py", "expit(12 *", "expit(13 *", "scattering-wide"),
    ("layers/rows.py", "_SIDE = 14", "_SIDE = 13", "transformer-28"),
    ("layers/rim.py", "_SENIORITY = 0.05", "_SENIORITY = 0.06", "rim-28"),
    ("priors/ordinary.py", "4 * x - 2", "4 * x - 2.1", "split-cnn"),
    (
        "priors/bottleneck.py",
        "levels ** torch.arange(groups)",
        "levels ** torch.arange(groups).flip(0)",
        "bottleneck-table",
    ),
    ("priors/tuning.py", "_GAIN = 0.1", "_GAIN = 0.11", "split-all"),
    ("priors/batch_statistics.py", "channels // 4", "channels // 8", "user-convolutional"),
    ("priors/probes.py", "(-300, 300)", "(-200, 300)", "deployed"),
    ("assumptions.toml", "on the prior split alone", "on the split alone", "split-head"),
    ("hub/loading.py", "_MAX_TOKENS = 256", "_MAX_TOKENS = 128", "hub-text"),
    ("hub/format1.py", "round(side / crop)", "round(side / crop) + 1", "hub-resnet"),
    ("hub/format1.py", "IMAGE_SIDE = 224", "IMAGE_SIDE = 225", "hub-dinov2-camera"),
    ("data/builtin/finding.py", "255 // 16", "254 // 16", "linear-dense"),
    ("data/splits.py", "SCHEMA_ROWS = (30,", "SCHEMA_ROWS = (31,", "table"),
    ("data/scaling.py", "(high - low) / 2, high", "(high - low) / 3, high", "semicolons"),
    ("data/tables/columns.py", "NUMERIC_SHARE = 0.8", "NUMERIC_SHARE = 0.95", "untidy"),
    ("data/tables/columns.py", "TEXT_BYTES = 2048", "TEXT_BYTES = 2047", "hub-text"),
    ("data/images/decoding.py", "Resampling.BICUBIC", "Resampling.BILINEAR", "camera"),
    ("data/images/decoding.py", '"white"', '"black"', "camera"),
    ("data/identity.py", '"<i8"', '">i8"', "npz"),
    ("../sweeps/planning.py", "hexdigest()[:12]", "hexdigest()[:11]", "sweep"),
]


def run_pins(folder, file, old, new, name):
    source = shutil.copytree(Path(pacbound.__file__).parent, folder / "pacbound") / "format" / file
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    # `python -m` puts the working folder, and so the copy, first on the path.
    pins, chosen = Path(__file__).with_name("test_pins.py"), name if name == "sweep" else f"[{name}]"
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", pins, "-k", chosen]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: f"{change[0]}:{change[3]}")
def test_a_changed_constant_fails_a_pin(change, tmp_path):
    assert run_pins(tmp_path, *change) == pytest.ExitCode.TESTS_FAILED


def test_a_change_to_training_does_not(tmp_path):
    assert run_pins(tmp_path, "../training/head/lbfgs.py", "_MEMORY = 10", "_MEMORY = 9", "sweep") == pytest.ExitCode.OK
