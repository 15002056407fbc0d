"""How much a verifier must trust, and the seams at which kinds and stages meet."""

import inspect

import numpy as np
import pytest

import pacbound
from pacbound.format.data.task import Selection
from pacbound.format.losses import LOSSES, Loss
from pacbound.format.messages import MESSAGES, Message
from pacbound.format.models import MODELS
from pacbound.format.models.base import Model
from pacbound.format.names import BUILT_IN
from pacbound.format.priors import PRIORS
from pacbound.format.priors.base import Prior
from pacbound.format.projectors import PROJECTORS
from pacbound.format.projectors.base import Projector
from pacbound.priors.options import PriorOptions
from pacbound.settings import Settings
from pacbound.training.options import QuantizerOptions, SubspaceOptions, TrainingOptions
from pacbound.training.quantizers import QUANTIZERS
from pacbound.training.quantizers.base import Quantizer

MOST_LINES = 2500
COUNT = """
import pathlib, sys
import numpy as np, pacbound

folder = pathlib.Path(sys.argv[1])
for name in sys.argv[2:]:
    assert pacbound.verify(folder / f"{name}.json", tuple(np.load(folder / f"{name}.npz").values()))
    ours = [module for module in sys.modules if module.split(".")[0] == "pacbound"]
    assert all(module.startswith(("pacbound.format", "pacbound.verifier")) for module in set(ours) - {"pacbound"})
    print(sum(len(pathlib.Path(sys.modules.pop(module).__file__).read_text().splitlines()) for module in ours))
    import pacbound
"""


def test_verifying_a_built_in_model_on_arrays_loads_little(bars, tmp_path, new_python):
    x, y = bars(120)
    floats = x.reshape(len(x), -1)[:, :9].astype("float32")
    cases = {name: (name, floats if name == "additive" else x) for name in BUILT_IN}
    cases |= {"floats": ("mlp", floats), "tree": ("scattering", x)}
    for name, (model, inputs) in cases.items():
        np.savez(tmp_path / f"{name}.npz", x=inputs, y=y)
        options = {"dim": 8, "levels": 3, "effort": "quick", "epochs": 0, "quant_epochs": 0, "independent": True}
        options |= {"levels": None, "quantizer": "tree"} if name == "tree" else {}
        pacbound.compute(model, (inputs, y), out=tmp_path / f"{name}.json", **options)
    lines = dict(zip(cases, map(int, new_python(COUNT, tmp_path, *cases).split()), strict=True))
    assert 1000 < min(lines.values()) <= max(lines.values()) <= MOST_LINES, lines


@pytest.mark.parametrize(
    "registry, base",
    [
        (MODELS, Model),
        (PROJECTORS, Projector),
        (QUANTIZERS, Quantizer),
        (PRIORS, Prior),
        (MESSAGES, Message),
        (LOSSES, Loss),
    ],
)
def test_each_kind_is_a_complete_type(registry, base):
    for name in registry.kinds:
        assert issubclass(registry[name], base) and not inspect.isabstract(registry[name]), name
        assert getattr(registry[name], "kind", name) == name


def test_each_setting_goes_to_some_stage():
    stages = (Selection, PriorOptions, SubspaceOptions, TrainingOptions, QuantizerOptions)
    taken = {name for stage in stages for name in inspect.signature(stage).parameters}
    assert set(Settings.model_fields) ^ taken == {"dataset", "test_dataset", "data_dir", "delta", "teacher", "device"}


def test_every_public_name_is_there():
    assert all(getattr(pacbound, name).__name__ == name for name in pacbound.__all__) and "verify" in dir(pacbound)
