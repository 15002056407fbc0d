"""A table's ONNX graph takes its raw columns, and answers as `predict` does."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import pacbound

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from pacbound.exporting import table_graph  # noqa: E402

STORED = Path(__file__).parents[1] / "format1" / "stored"
QUICK = {"dim": 4, "levels": 3, "effort": "quick", "epochs": 2, "quant_epochs": 0, "independent": True}


@pytest.fixture(scope="module")
def table():
    generator, rows = np.random.default_rng(0), 900
    frame = pd.DataFrame(
        {
            "x": generator.normal(40, 10, rows),
            "net income": np.where(generator.random(rows) < 0.1, np.nan, generator.lognormal(9, 1, rows)),
            "city": generator.choice(["new York", " Straße ", "Zürich", "?"], rows),
            "grade": generator.choice(["a", "b", "2.0"], rows),
            "unused": 1,
        }
    )
    score = frame.x + 9 * (frame.city == "Zürich") + 6 * frame["net income"].isna()
    return frame.assign(label=np.select([score > 48, score > 38], ["high", "médium"], "low"))


@pytest.fixture(scope="module")
def certified(table):
    return pacbound.compute("linear", table, **QUICK)


def assert_answers_alike(certified, path, frame):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    model.graph.output.append(onnx.ValueInfoProto(name=table_graph.FEATURES))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    types = {"tensor(double)": float, "tensor(string)": object}
    columns = {each.name: frame[each.name].to_numpy(types[each.type]) for each in session.get_inputs()}
    logits, names, features = session.run(["logits", "prediction", table_graph.FEATURES], columns)
    assert np.array_equal(features, certified.prepare(frame))
    np.testing.assert_allclose(logits, certified.classifier(certified.prepare(frame)), atol=1e-4)
    assert names.tolist() == certified.predict(frame).classes.tolist()


def test_raw_columns_give_the_certified_features_and_classes(certified, table, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "pacbound"):
        certified.export(tmp_path / "m.onnx", table)
    assert not [record for record in caplog.records if record.name == "pacbound"]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    inputs = {each.name: each.shape for each in session.get_inputs()}
    assert inputs == {name: ["batch"] for name in ("x", "net income", "city", "grade")}
    assert [each.name for each in session.get_outputs()] == ["logits", "prediction"]
    assert session.get_modelmeta().custom_metadata_map["certificate"] == certified.to_json()
    cities = ["NEW YORK", "New York", "new york", "Straße", "STRASSE", "ZÜRICH", "", "N/A", "NaN", "None", "Oslo"]
    odd = table[: len(cities)].assign(city=cities, x=np.resize([np.nan, 1e308, -1e308, -0.0], len(cities)))
    for frame in (table, odd, odd.assign(grade="A")[:1], odd.assign(grade="z")):
        assert_answers_alike(certified, tmp_path / "m.onnx", frame)


def test_the_command_takes_spellings_from_a_file_or_keeps_prepared_inputs(certified, table, pacbound_cli):
    certified.save("r.json")
    table.to_csv("t.csv", index=False)
    code, _, err = pacbound_cli("export", "r.json", "--out", "m.onnx")
    assert code == 2 and "--dataset" in err and "--prepared" in err and not Path("m.onnx").exists()
    assert pacbound_cli("export", "r.json", "--out", "m.onnx", "--dataset", "t.csv")[0] == 0
    assert_answers_alike(certified, "m.onnx", table)
    assert pacbound_cli("export", "r.json", "--out", "m.onnx", "--prepared")[0] == 0
    assert [each.name for each in onnx.load("m.onnx").graph.input] == ["x"]


def test_a_dataset_that_does_not_show_every_category_is_refused(certified, table, tmp_path):
    for dataset, message in [
        (table[table.city != "Zürich"], "lacks 1 of the 4 categories in column 'city'.*--dataset.*--prepared"),
        (table.drop(columns="grade"), "lacks the columns grade"),
        (np.zeros((5, 4)), "not in the form|is not a table"),
    ]:
        with pytest.raises(pacbound.InputError, match=message):
            certified.export(tmp_path / "m.onnx", dataset)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("columns", [["x"], ["city", "grade"]])
def test_a_table_may_have_only_numbers_or_only_categories(table, tmp_path, columns):
    data = (table[columns], table.label.to_numpy())
    certified = pacbound.compute("linear", data, **QUICK)
    certified.export(tmp_path / "m.onnx", data if "city" in columns else None)
    assert_answers_alike(certified, tmp_path / "m.onnx", table[columns])


def test_a_column_may_not_be_named_as_an_output(table, tmp_path):
    certified = pacbound.compute("linear", table.rename(columns={"x": "logits"}), label="label", **QUICK)
    with pytest.raises(pacbound.InputError, match=r"called logits\. Use --prepared"):
        certified.export(tmp_path / "m.onnx", table)


@pytest.mark.parametrize("name", ["table", "headless", "semicolons"])
def test_format_1_needs_no_dataset(name, tmp_path):
    certified = pacbound.load(STORED / f"{name}.json")
    certified.export(tmp_path / "m.onnx")
    schema = certified.dataset.preparation
    cells = dict.fromkeys(schema["columns"], np.linspace(-9, 99, 20))
    cells |= {c["column"]: np.resize([v.upper() for v in c["values"]], 20) for c in schema["categories"]}
    assert_answers_alike(certified, tmp_path / "m.onnx", pd.DataFrame(cells))


def test_a_graph_that_prepares_otherwise_is_not_saved(certified, table, tmp_path, monkeypatch):
    monkeypatch.setattr(table_graph, "NOT_A_NUMBER", 1e300)
    with pytest.raises(pacbound.InputError, match="does not give the certified"):
        certified.export(tmp_path / "m.onnx", table)
    assert not list(tmp_path.iterdir())


def test_an_ensemble_exports_in_every_format(table, tmp_path):
    certified = pacbound.compute("ensemble", table, prior_fraction=0.5)
    for suffix in (".onnx", ".pt2", ".safetensors"):
        certified.export(tmp_path / f"m{suffix}", table)
    assert_answers_alike(certified, tmp_path / "m.onnx", table)
    x = certified.prepare(table)
    torch.testing.assert_close(torch.export.load(tmp_path / "m.pt2").module()(x), certified.classifier(x))
    weights = safetensors.torch.load_file(tmp_path / "m.safetensors")
    torch.testing.assert_close(weights, dict(certified.classifier.body.state_dict()))
