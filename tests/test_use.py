"""Using a certified model: predict, export, load and scikit-learn."""

import csv
import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image
from sklearn.base import clone
from torch import nn

import pacbound
from pacbound.format.data.source import Request


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"age": generator.normal(40, 10, 900).round(3), "city": generator.choice(list("abc"), 900)})
    return frame.assign(kind=np.where(frame.age + 8 * (frame.city == "a") > 42, "=cmd()", "<b>no</b>"))


def test_predict_gives_the_certified_errors_and_keeps_formulas_as_text(table, pacbound_cli, tmp_path):
    from pacbound.format.data.loading import reload_task

    table.to_csv(tmp_path / "t.csv", index=False)
    table[["city", "age"]].to_csv(tmp_path / "new.csv", index=False)
    assert (
        pacbound_cli("compute", "--dataset", "t.csv", "--label", "kind", "--effort", "quick", "--out", "r.json")[0] == 0
    )
    assert pacbound_cli("predict", "r.json", "new.csv", "--out", "p.csv")[0] == 0
    predicted = np.array([row["prediction"] for row in csv.DictReader((tmp_path / "p.csv").read_text().splitlines())])
    assert set(predicted) == {"'=cmd()", "<b>no</b>"}

    certified = pacbound.load(tmp_path / "r.json")
    task, errors = (
        reload_task(certified.dataset, Request(), tmp_path / "t.csv"),
        (np.char.lstrip(predicted, "'") != table.kind).sum(),
    )
    assert (
        certified.classifier(torch.tensor(task.train.x)).argmax(dim=1).numpy() != task.train.y
    ).sum() == certified.train_errors
    assert certified.train_errors <= errors <= certified.train_errors + len(table) - certified.n
    code, _, err = pacbound_cli("predict", "r.json", "new.csv", "--out", "new.csv")
    assert code == 2 and "is an input" in err


@pytest.mark.parametrize("model, suffix", [("scattering", ".pt2"), ("cnn", ".pt2"), ("scattering", ".onnx")])
def test_an_exported_model_gives_the_certified_predictions(bars, pacbound_cli, tmp_path, model, suffix):
    x, y = bars(200)
    options = {"model_options": "upright=1"} if model == "scattering" else {"epochs": 2, "levels": 3}
    certified = pacbound.compute(model, (x, y), effort="quick", out=tmp_path / "r.json", **options)
    assert pacbound_cli("export", "r.json", "--out", f"m{suffix}")[0] == 0
    inputs = certified.prepare(x)
    if suffix == ".pt2":
        run = torch.export.load(tmp_path / "m.pt2").module()
    else:
        session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")

        def run(batch):
            return torch.from_numpy(session.run(None, {"x": batch.numpy()})[0])

    expected = certified.classifier(inputs)
    assert torch.equal(run(inputs).argmax(dim=1), expected.argmax(dim=1))
    torch.testing.assert_close(run(inputs[:1]), expected[:1], atol=1e-4 * float(expected.abs().max()), rtol=0)


def test_exported_weights_load_into_the_users_own_model(bars, tmp_path):
    x, y = bars(200)
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 3))
    certified = pacbound.compute(
        model, torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y)), effort="quick"
    )
    certified.export(tmp_path / "m.safetensors")
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "m.safetensors"))
    assert model(torch.tensor(x) / 255).argmax(dim=1).tolist() == certified.predict(x).classes.astype(int).tolist()
    with pytest.raises(pacbound.InputError, match=r"\.pt2"):
        certified.export(tmp_path / "m.h5")


@pytest.mark.parametrize("form", ["frame", "floats", "whole numbers", "padded text"])
def test_the_estimator_clones_pickles_and_predicts_its_own_labels(table, form):
    numbers = np.column_stack([table.age, table.city == "a"])
    x, y = {
        "frame": (table[["age", "city"]], table.kind),
        "floats": (numbers, (table.kind == "=cmd()").to_numpy()),
        "whole numbers": ((numbers * 10).astype(int), np.where(table.kind == "=cmd()", 9, 10)),
        "padded text": (numbers, np.where(table.kind == "=cmd()", " <=50K", "True")),
    }[form]
    estimator = clone(pacbound.CertifiedClassifier(effort="quick", options={"duplicates": "keep"})).fit(x, y)
    restored = pickle.loads(pickle.dumps(estimator))
    assert set(restored.predict(x)) == set(y)
    assert 1 - restored.score(x, y) < estimator.bound_ < 0.4


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: pacbound.compute(x, y),
        lambda x, y: pacbound.compute("linear", (x, y), config={"dim": 3}),
        lambda x, y: pacbound.compute("linear", (x, y), out=True),
        lambda x, y: pacbound.verify((x, y), "report.json"),
        lambda x, y: pacbound.load(None),
    ],
)
def test_arguments_in_the_wrong_place_are_refused(bars, call):
    with pytest.raises(pacbound.InputError):
        call(*bars(20))


def test_a_dataset_that_reuses_one_image_gives_each_frame(bars):
    x, y = bars(200)
    certified, image = pacbound.compute("linear", (x, y), effort="quick"), Image.new("L", (12, 12))

    class Frames:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            image.frombytes(x[index].tobytes())
            return image, y[index]

    expected = certified.predict(x[:20]).classes.tolist()
    assert len(set(expected)) == 3 and certified.predict(Frames(), torch.device("cpu")).classes.tolist() == expected
