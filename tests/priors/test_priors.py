"""Transfer, data-dependent priors and teachers."""

import json

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

import pacbound
from pacbound.format.certificate import DatasetInfo
from pacbound.format.priors.weights import read_weights
from pacbound.guards.leaks import refuse_named_dataset

QUICK = {"effort": "quick", "device": "cpu"}


def build(num_classes=3):
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, num_classes))


def trained(x, y, path, steps=100):
    torch.manual_seed(0)
    model = build(int(y.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(x) / 255), torch.tensor(y)).backward()
        optimizer.step()
    safetensors.torch.save_file(model.state_dict(), path)
    return path


@pytest.fixture(scope="module")
def pretrained(bars, tmp_path_factory):
    return trained(*bars(seed=9), tmp_path_factory.mktemp("weights") / "w.safetensors")


@pytest.fixture(scope="module")
def memoriser(bars, tmp_path_factory):
    train, test = ((bars(300, seed=seed)[0], np.random.default_rng(seed + 7).integers(3, size=300)) for seed in (0, 1))
    return trained(*train, tmp_path_factory.mktemp("weights") / "w.safetensors"), train, test


def test_a_deployed_model_is_certified_unchanged_in_two_bits(bars, pretrained, tmp_path):
    data, out = bars(), tmp_path / "r.json"
    options = {"prior_weights": pretrained, "pretrained_on": "other bars", "classes": "0,1,2", "tune": "none"}
    certified = pacbound.compute(build, data, test_dataset=bars(seed=2), out=out, **options)
    assert (certified.setting, certified.message.bits, certified.prior.leak_check) == ("transfer", 2, "passed")
    assert certified.bound < 0.02 and "other bars" in certified.assumptions[-1]
    assert "taken on trust" in certified._repr_html_() and "hold-out" in certified._repr_html_()
    assert pacbound.verify(out, data, model=build, prior_weights=pretrained)
    other = trained(*bars(seed=8), tmp_path / "other.safetensors")
    assert "weights" in pacbound.verify(out, data, model=build, prior_weights=other).problems[0]


@pytest.mark.parametrize("tune", ["head", "norm", "all"])
@pytest.mark.parametrize("classes", [2, 3], ids=["new head", "same head"])
def test_tuning_adapts_to_other_labels_and_leaves_the_statistics_alone(bars, pretrained, tune, classes):
    x, y = bars(classes=classes)
    data = (x, (y + 1) % classes)
    options = {"prior_weights": pretrained, "pretrained_on": "other bars", "tune": tune, "dim": 24, "epochs": 30}
    certified = pacbound.compute(build, data, **options, **QUICK)
    assert certified.dim == 24 and certified.bound < 0.4 and certified.prior.leak_check == "not run"
    assert pacbound.verify(certified, data, model=build, prior_weights=pretrained)
    original, found = read_weights(pretrained), certified.classifier.state_dict()
    same = {
        name: torch.equal(original[name], next(v for k, v in found.items() if k.endswith(name)))
        for name in ("1.weight", "2.weight", "2.running_mean")
    }
    assert same == {"1.weight": tune != "all", "2.weight": tune == "head", "2.running_mean": True}


def test_weights_are_refused_until_their_data_is_named(bars, pretrained):
    with pytest.raises(pacbound.InputError, match=r"--pretrained-on.*--teacher"):
        pacbound.compute(build, bars(), prior_weights=pretrained, pretrained_on=" ")


@pytest.mark.parametrize(
    "source, dataset, refused",
    [
        ("MNIST", "mnist", True),
        ("the EMNIST letters", "mnist", True),
        ("Fashion-MNIST", "mnist", False),
        ("FashionMNIST", "fashion-mnist", True),
        ("MNIST", "fashion-mnist", False),
        ("ImageNet, then CIFAR-10", "cifar10", True),
        ("CIFAR-100", "cifar10", False),
        ("cifar", "cifar100", True),
        ("cifar_10", "cifar10.npz", True),
        ("Adult census rows", "adult-train.csv", True),
        ("the same data", "arrays", True),
        ("ImageNet-1k", "net", False),
    ],
)
def test_naming_this_dataset_is_refused(source, dataset, refused):
    info = DatasetInfo(
        name=dataset, sha256="0" * 64, input_shape=(1,), input_dtype="uint8", classes=("a", "b"), majority_error=0
    )
    if refused:
        with pytest.raises(pacbound.InputError, match="--teacher"):
            refuse_named_dataset(source, info)
    else:
        assert refuse_named_dataset(source, info) is None


@pytest.mark.parametrize("tune", ["none", "head"])
@pytest.mark.parametrize("with_head", [True, False])
def test_test_data_exposes_weights_that_saw_the_training_set(memoriser, tmp_path, tune, with_head):
    weights, train, test = memoriser
    if not with_head:
        kept = {name: value for name, value in read_weights(weights).items() if not name.startswith("4.")}
        torch.save({"state_dict": kept}, weights := tmp_path / "backbone.pt")
    cause = "lack a last layer" if tune == "none" and not with_head else "significantly better"
    with pytest.raises(pacbound.InputError, match=cause):
        pacbound.compute(build, train, test_dataset=test, prior_weights=weights, pretrained_on="other", tune=tune)


def test_a_teacher_shapes_the_message_and_never_the_prior(memoriser, bars, pretrained):
    weights, train, _ = memoriser
    options = {"dim": 50, "levels": 3, "epochs": 5, **QUICK}
    taught = pacbound.compute(build, train, teacher=str(weights), **options)
    assert taught.setting == "scratch" and taught.bound > 2 / 3
    assert pacbound.verify(taught, train, model=build)
    assert pacbound.compute(build, train, teacher=pretrained, **options).message != taught.message
    teacher = build()
    teacher.load_state_dict(read_weights(pretrained))
    assert pacbound.compute("linear", bars(), teacher=teacher, **QUICK).bound < 0.4


def test_a_pickled_model_is_not_opened(bars, tmp_path):
    torch.save(build(), tmp_path / "whole.pt")
    with pytest.raises(pacbound.InputError, match="runs code"):
        pacbound.compute(build, bars(), prior_weights=tmp_path / "whole.pt", pretrained_on="other")


def test_a_module_keeps_its_weights_only_with_a_source(bars, pretrained, tmp_path):
    model = build()
    model.load_state_dict(read_weights(pretrained))
    certified = pacbound.compute(model, bars(), pretrained_on="other bars", tune="none", out=tmp_path / "r.json")
    assert certified.train_errors == 0
    assert pacbound.verify(tmp_path / "r.json", bars(), model=build)


@pytest.mark.parametrize("model", ["cnn", build])
def test_a_prior_split_is_left_out_of_n_and_its_weights_lie_beside_the_certificate(bars, tmp_path, model):
    data, given = bars(), {} if model == "cnn" else {"model": model}
    certified = pacbound.compute(model, data, prior_fraction=0.7, prior_epochs=1, out=tmp_path / "r.json", **QUICK)
    assert (certified.setting, certified.n, certified.message.bits) == ("data-dependent", 180, 2)
    assert certified.bound < 0.1
    assert pacbound.verify(tmp_path / "r.json", data, **given) and pacbound.verify(certified, data, **given)
    next(tmp_path.glob("prior-*.safetensors")).unlink()
    with pytest.raises(pacbound.InputError, match="--prior-weights"):
        pacbound.verify(tmp_path / "r.json", data, **given)


def test_the_prior_is_the_same_whatever_the_certified_rows_and_the_arriving_weights_are(bars, pretrained):
    from pacbound.datasets import load_task
    from pacbound.settings import Settings

    x, y = bars(400)
    task = load_task(Settings.of(dataset=(x, y), prior_fraction=0.5))
    certified_rows = np.array([(task.train.x == image).all(axis=(1, 2, 3)).any() for image in x])
    assert certified_rows.sum() == 200
    other_x, other_y = x.copy(), y.copy()
    other_x[certified_rows], other_y[certified_rows] = bars(200, seed=5)[0], np.arange(200) % 4
    arrives_trained = build()
    arrives_trained.load_state_dict(read_weights(pretrained))
    options = {"prior_fraction": 0.5, "prior_epochs": 1, "epochs": 2, **QUICK}
    first, second = (
        pacbound.compute(build(), (x, y), **options),
        pacbound.compute(arrives_trained, (other_x, other_y), **options),
    )
    assert first.prior == second.prior
    assert first.bound < 0.1 and second.bound > 0.6


@pytest.fixture(scope="module")
def tiny_vit(tmp_path_factory):
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=3, initializer_range=0.2, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    preprocessing = {"size": {"height": 16, "width": 16}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return f"hf:{folder}"


@pytest.mark.parametrize("options", [{"resolution": 24}, {"tune": "norm", "dim": 40, "epochs": 15}, {"tune": "none"}])
def test_a_hub_model(bars, tiny_vit, options):
    with pytest.raises(pacbound.InputError, match="--pretrained-on"):
        pacbound.compute(tiny_vit, bars(), **options)
    certified = pacbound.compute(tiny_vit, bars(), pretrained_on="nothing", **options, **QUICK)
    assert certified.model_options.get("resolution", 0) == options.get("resolution", 0)
    assert certified.dim == 0 if options.get("tune") == "none" else certified.train_error < 0.2
    assert pacbound.verify(certified, bars(), model=tiny_vit)


def test_stored_features_are_used_only_if_they_are_right(bars, tiny_vit, tmp_path, monkeypatch):
    from pacbound.training.features import _checksum

    monkeypatch.setenv("PACBOUND_CACHE_DIR", str(tmp_path))
    x, y = bars(300)[0], np.random.default_rng(3).integers(3, size=300)

    def run():
        return pacbound.compute(tiny_vit, (x, y), pretrained_on="nothing", **QUICK)

    first, (stored,) = run(), tmp_path.glob("features/*/*")
    written = stored.stat().st_mtime_ns
    assert run().message == first.message and stored.stat().st_mtime_ns == written
    leaked = np.eye(32, dtype=np.float32)[y]
    keys = safetensors.numpy.load_file(stored)["keys"]
    stored.unlink()
    safetensors.numpy.save_file({"keys": keys, "features": leaked}, stored.with_stem(_checksum(keys, leaked)))
    assert pacbound.verify(first, (x, y), model=tiny_vit)
    assert run().bound == first.bound > 2 / 3
    pacbound.compute(tiny_vit, (x, y), pretrained_on="nothing", train_size=100, **QUICK)
    assert len(list(tmp_path.glob("features/*/*"))) == 1, "a subset is served from the same file"


def test_a_text_model_reads_a_column(tmp_path):
    transformers, generator = pytest.importorskip("transformers"), np.random.default_rng(0)
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    vocabulary = {token: i for i, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=25, **sizes)).save_pretrained(tmp_path)
    texts = [" ".join(generator.choice(words[10 * (i % 2) :][:10], 8 + i % 5)) for i in range(600)]
    (tmp_path / "t.csv").write_text("review,mood\n" + "".join(f"{t},{'ab'[i % 2]}\n" for i, t in enumerate(texts)))
    certified = pacbound.compute(f"hf:{tmp_path}", tmp_path / "t.csv", label="mood", pretrained_on="nothing", **QUICK)
    assert certified.bound < 0.35
    assert pacbound.verify(certified, tmp_path / "t.csv", model=f"hf:{tmp_path}")


@pytest.mark.slow
def test_a_real_model_from_the_hub():
    model = "hf:facebook/dinov2-small"
    certified = pacbound.compute(model, "digits", resolution=42)
    assert certified.bound < 0.8 and "LVD-142M" in certified.prior.pretrained_on
    assert pacbound.verify(certified, model=model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, options",
    [
        ("timm:resnet18.a1_in1k", {"resolution": 32}),
        ("timm:resnet10t", {"dim": 60, "epochs": 12, "quant_epochs": 4}),
    ],
)
def test_timm_with_and_without_weights(bars, model, options):
    pytest.importorskip("timm")
    certified = pacbound.compute(model, bars(), **options, **QUICK)
    assert certified.setting == ("transfer" if "." in model else "scratch") and certified.train_error < 0.5
    assert pacbound.verify(certified, bars(), model=model)
