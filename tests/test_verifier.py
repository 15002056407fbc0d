"""Forged, damaged and misplaced certificates, through the command line."""

import json

import numpy as np
import pytest
from PIL import Image

import pacbound
from pacbound.format.data.task import Selection
from pacbound.format.messages import bits
from pacbound.settings import OPTION_OF_LOSS
from pacbound.training.encoding import to_base64
from pacbound.training.lengths import complexity_of_bits


@pytest.fixture(scope="module")
def report():
    return json.loads(pacbound.compute("linear", "digits", effort="quick").to_json())


@pytest.fixture
def verify(pacbound_cli, tmp_path):
    def run(content, *arguments):
        (tmp_path / "r.json").write_text(content if isinstance(content, str) else json.dumps(content))
        code, out, err = pacbound_cli("verify", "r.json", *arguments)
        return code, out + err

    return run


def with_message(report, message):
    fields = {"bits": len(message), "base64": to_base64(message), "sha256": bits.checksum(message)}
    return report | {"message": report["message"] | fields}


def message_of(report):
    return bits.from_base64(report["message"]["base64"], report["message"]["bits"])


def test_an_honest_certificate_passes_and_so_does_a_weaker_claim(verify, report):
    code, said = verify(report)
    assert code == 0 and "independent draws" in said
    assert verify(report | {"bound": report["bound"] + 0.01})[0] == 0


@pytest.mark.parametrize(
    "field, change",
    [
        ("bound", lambda value: value - 1e-6),
        ("delta", lambda value: value / 2),
        ("n", lambda value: value * 10),
        ("train_errors", lambda value: value - 1),
        ("train_errors", lambda value: value * 10**6),
        ("train_error", lambda value: value / 2),
        ("kl_nats", lambda value: value / 2),
        ("dim", lambda value: value + 1),
        ("model", lambda value: "resnet20"),
        ("setting", lambda value: "transfer"),
        ("assumptions", lambda value: value[1:]),
        ("other_bounds", lambda value: value | {"binomial": 0.01}),
        ("dataset", lambda value: value | {"sha256": "0" * 64}),
        ("dataset", lambda value: value | {"input_shape": [1, 4000, 4000]}),
        ("dataset", lambda value: value | {"classes": value["classes"][::-1]}),
        ("dataset", lambda value: value | {"options": {"train_size": 500}}),
        ("message", lambda value: value | {"bits": value["bits"] - 9}),
        ("message", lambda value: value | {"base64": "A" + value["base64"][1:]}),
        ("message", lambda value: value | {"base64": "!"}),
    ],
)
def test_a_false_claim_exits_1(verify, report, field, change):
    code, said = verify(report | {field: change(report[field])})
    assert code == 1 and "Not verified" in said


def test_fewer_errors_are_caught_even_when_every_figure_agrees_with_them(verify, report):
    from pacbound.format import bounds

    errors, n = report["train_errors"] // 2, report["n"]
    bound = bounds.catoni(errors, n, complexity_of_bits(report["message"]["bits"], 0.05))
    code, said = verify(report | {"train_errors": errors, "train_error": errors / n, "bound": bound})
    assert code == 1 and "The classifier makes" in said


def test_another_message_is_caught_even_with_its_own_checksum(verify, report):
    message = message_of(report)
    for other in (message[:40] + message[40:].translate(str.maketrans("01", "10")), message[: len(message) // 2], "10"):
        assert verify(with_message(report, other))[0] == 1


def test_another_dataset_exits_1(verify, report, tmp_path, bars):
    np.savez(tmp_path / "other.npz", **dict(zip("xy", bars(), strict=True)))
    code, said = verify(report, "--dataset", "other.npz")
    assert code == 1 and "not the certified dataset" in said


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda r: "", "not a pacbound certificate"),
        (lambda r: "[" * 100_000, "not a pacbound certificate"),
        (lambda r: json.dumps(r)[:300], "not a pacbound certificate"),
        (lambda r: r | {"bound": float("nan")}, "bound"),
        (lambda r: r | {"format_version": 99}, "format_version"),
        (lambda r: {k: v for k, v in r.items() if k != "n"}, "n: Field required"),
        (lambda r: r | {"dataset": r["dataset"] | {"name": "/etc/passwd"}}, "--dataset"),
        (lambda r: r | {"dataset": r["dataset"] | {"options": {"data_dir": "/"}}}, "damaged"),
    ],
)
def test_unreadable_input_exits_2(verify, report, change, cause):
    code, said = verify(change(report))
    assert code == 2 and cause in said and "Traceback" not in said


def test_code_that_a_certificate_names_is_not_run(verify, report, tmp_path):
    (tmp_path / "net.py").write_text("open('ran', 'w')")
    code, said = verify(report | {"model": "net.py:build", "prior": {"model_sha256": "0" * 64}})
    assert code == 2 and "--model" in said
    assert not (tmp_path / "ran").exists()


def test_assumptions_are_checked_by_their_codes(verify, report, tmp_path):
    assert list(report["assumption_codes"]) == ["independent-draws", "format", "built-in-data"]
    code, said = verify(report | {"assumptions": ["Nothing is assumed.", *report["assumptions"][1:]]})
    assert code == 0 and "words its assumptions in another way" in said and report["assumptions"][0] in said
    assert pacbound.load(tmp_path / "r.json").assumptions == tuple(report["assumptions"])
    fewer = {"assumption_codes": {"independent-draws": None, "format": None}, "assumptions": report["assumptions"][:2]}
    assert verify(report | fewer)[0] == verify(report | {"assumption_codes": None})[0] == 1


def test_every_data_option_is_stored(verify, report):
    options = report["dataset"]["options"]
    assert set(options) == set(Selection.model_fields) - {"loss", *OPTION_OF_LOSS}
    assert verify(report | {"dataset": report["dataset"] | {"options": {}}})[0] == 1


@pytest.mark.parametrize("change", [{"loss": "squared"}, {"prior": {"kind": "oracle"}}, {"prior": {"kind": "split"}}])
def test_a_kind_that_is_unknown_or_untrue_is_not_verified(verify, report, change):
    code, said = verify(report | change)
    assert code in (1, 2) and "Traceback" not in said


def test_a_pillow_that_resizes_differently_reads_the_same_dataset(bars, tmp_path, monkeypatch):
    for row, (pixels, label) in enumerate(zip(*bars(90, channels=3), strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels.transpose(1, 2, 0).repeat(7, 0).repeat(7, 1)).save(tmp_path / f"{label}/{row}.png")
    certified, resize = pacbound.compute("linear", tmp_path, effort="quick"), Image.Image.resize
    before = certified.prepare(tmp_path)
    monkeypatch.setattr(Image.Image, "resize", lambda *given, **named: resize(*given, **named).point(lambda v: v ^ 1))
    assert not before.equal(certified.prepare(tmp_path)) and pacbound.verify(certified, tmp_path)
    Image.new("RGB", (84, 84)).save(next(tmp_path.glob("0/*.png")))
    assert "not the certified dataset" in pacbound.verify(certified, tmp_path).problems[0]
