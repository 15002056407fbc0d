"""docs/format.md is enough: a verifier that was written from it alone agrees with pacbound."""

import ast
import base64
import hashlib
import json
import math
import sys
from pathlib import Path

import numpy as np
import pinned_inputs as given
import pytest
import second_verifier
from pinned_cases import CASES, STORED, grey
from sklearn.datasets import load_digits

import pacbound

PAIRS = [(model, projector) for model in ("linear", "mlp") for projector in ("kron-product", "kron-sum")]
IN_SCOPE = [*map("-".join, PAIRS), "controls", "floats", "npz", "torch-dataset", "unbalanced"]


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def data_for(name):
    """Returns what pacbound is given, then the same data as arrays."""
    source = CASES[name][0]
    if source == "digits":
        return source, load_digits(return_X_y=True)
    if isinstance(source, str):
        with np.load(STORED / source) as arrays:
            return STORED / source, (arrays["x_train"], arrays["y_train"])
    return source(), given.numbered() if name == "torch-dataset" else source()


def problems(certificate, name):
    return "; ".join(second_verifier.verify(certificate, *data_for(name)[1])[0])


def assert_both_pass(path, source, arrays):
    verdict = pacbound.verify(path, source)
    assert not verdict.problems
    assert second_verifier.verify(json.loads(path.read_text()), *arrays) == ([], verdict.errors)


def assert_both_pass_fresh(folder, model, data, **options):
    certified = pacbound.compute(model, data, dim=30, effort="quick", epochs=3, quant_epochs=1, **options)
    (folder / "fresh.json").write_text(certified.to_json())
    assert_both_pass(folder / "fresh.json", data, data)
    certificate = json.loads(certified.to_json())
    assert certificate["format_version"] == 2
    return certificate


def with_bits(certificate, change):
    message = certificate["message"]
    bits = change(second_verifier.Reader(message).bits)
    packed = np.packbits([int(bit) for bit in bits]).tobytes()
    message.update(bits=len(bits), base64=base64.b64encode(packed).decode())
    message["sha256"] = hashlib.sha256(bits.encode()).hexdigest()
    return certificate


@pytest.mark.parametrize("name", IN_SCOPE)
def test_stored_certificates_pass(name):
    assert_both_pass(STORED / f"{name}.json", *data_for(name))


@pytest.mark.parametrize(("model", "projector"), PAIRS)
def test_fresh_certificates_pass(tmp_path, model, projector):
    assert_both_pass_fresh(tmp_path, model, given.pixels(), projector=projector, start="random")


def test_a_path_in_the_tree_passes(tmp_path):
    assert assert_both_pass_fresh(tmp_path, "linear", given.pixels(), quantizer="tree")["levels"] == 4096


def test_a_learned_codebook_passes(tmp_path):
    certificate = assert_both_pass_fresh(tmp_path, "mlp", given.numbered(), projector="kron-sum", levels=3, seed=7)
    assert certificate["message"]["breakdown"]["codebook"] == 1 + 3 + 3 * 16


def test_dropped_copies_and_negative_labels_pass(tmp_path):
    x, y = grey()
    assert_both_pass_fresh(tmp_path, "linear", (np.r_[x[:50], x], 2 * np.r_[y[:50], y] - 3), duplicates="drop")


def test_many_text_classes_and_doubles_pass(tmp_path):
    data = given.uniform(400, 6), np.array(["10", "9.5", " 2.0", "-1", "7", "8"])[np.arange(400) % 6]
    certificate = assert_both_pass_fresh(tmp_path, "linear", data)
    assert (certificate["n"], certificate["dataset"]["classes"]) == (340, ["-1", "2", "7", "8", "9.5", "10"])


def test_declared_classes_pass(tmp_path):
    certificate = assert_both_pass_fresh(tmp_path, "linear", grey(), classes=["2", "1"])
    assert certificate["train_errors"] >= 50


@pytest.mark.parametrize("field", ["bound", "binomial", "hoeffding"])
def test_a_lower_bound_is_rejected(field):
    certificate = stored("npz")
    (certificate if field == "bound" else certificate["other_bounds"])[field] -= 1e-9
    assert problems(certificate, "npz").startswith(f"{field} is")


def test_a_lower_class_bound_is_rejected():
    certificate = stored("unbalanced")
    certificate["class_bounds"]["bounds"][1] -= 1e-9
    assert problems(certificate, "unbalanced").startswith("class_bounds.bounds[1] is")


def test_fewer_errors_with_consistent_figures_are_rejected():
    certificate = stored("npz")
    k, n, cost = 59, certificate["n"], certificate["kl_nats"] - math.log(certificate["delta"])
    certificate.update(train_errors=k, train_error=k / n, bound=second_verifier.kl_bound(k, n, cost))
    certificate["other_bounds"]["binomial"] = second_verifier.binomial_bound(k, n, cost)
    certificate["other_bounds"]["hoeffding"] = k / n + math.sqrt(cost / (2 * n)) + 1e-10
    assert problems(certificate, "npz") == "the classifier makes 60 errors, but train_errors is 59"


@pytest.mark.parametrize(
    ("bit", "problem"),
    [(2, "facts"), (7, "dim is"), (18, "dim is"), (24, "the classifier makes"), (72, "estimated_bits")],
    ids=["fact", "kind", "dim", "codebook", "symbols"],
)
def test_a_flipped_bit_with_a_fresh_checksum_is_rejected(bit, problem):
    forged = with_bits(stored("linear-kron-product"), lambda bits: bits[:bit] + "10"[int(bits[bit])] + bits[bit + 1 :])
    assert problem in problems(forged, "linear-kron-product")


@pytest.mark.parametrize("changed", ["pixel", "label"])
def test_other_data_is_rejected(changed):
    x, y = grey()
    (x if changed == "pixel" else y).flat[0] ^= 1
    found, errors = second_verifier.verify(stored("mlp-kron-product"), x, y)
    assert found[0].startswith("dataset.sha256 is")
    assert errors is None


def test_a_malformed_certificate_is_rejected():
    assert "malformed" in problems(stored("npz") | {"message": None}, "npz")


@pytest.mark.parametrize("name", ["cnn", "linear-dense", "split-linear", "photos", "float-images"])
def test_what_is_out_of_scope_is_said_to_be(name):
    with pytest.raises(NotImplementedError, match="does not cover"):
        second_verifier.verify(stored(name), *given.float_images())


def test_it_imports_only_the_standard_library_numpy_and_constriction():
    nodes = list(ast.walk(ast.parse(Path(second_verifier.__file__).read_text())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {module.split(".")[0] for module in modules}
    assert packages - (sys.stdlib_module_names - {"importlib"}) == {"numpy", "constriction"}
    assert not {node.id for node in nodes if isinstance(node, ast.Name)} & {"__import__", "eval", "exec"}
