"""Classifiers that cost next to no bits: one class always, and a head made from the names of the classes."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf

import pacbound
from pacbound.certifying import certify
from pacbound.preparation import open_experiment, open_task
from pacbound.settings import Settings
from pacbound.training.encoding import encode_constant, encode_unchanged
from pacbound.training.runtime.checkpoints import Checkpoints


def test_a_search_never_ends_above_the_commonest_class(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 256, (300, 1, 4, 4), dtype=np.uint8), (random.random(300) < 0.7).astype(int)
    certified = pacbound.compute(None, (x, y), effort="quick", out=tmp_path / "r.json")
    assert (certified.model, certified.train_errors, certified.n) == ("constant", (y == 0).sum(), 300)
    # The class takes three bits, and the number of classes a few more.
    assert pacbound.bound((y == 0).sum(), 300, delta=0.05 * 0.35 / 8) <= certified.bound < 0.44
    assert set(certified.predict(x).classes) == {"1"} and pacbound.verify(tmp_path / "r.json", (x, y))
    (tmp_path / "r.json").write_text(json.dumps(json.loads(certified.to_json()) | {"kl_nats": 0}))
    assert not pacbound.verify(tmp_path / "r.json", (x, y))


@pytest.fixture
def encoder(tmp_path):
    """A sentence's features are about the mean of its words' vectors."""
    torch.manual_seed(0)
    layers = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = hf.BertModel(hf.BertConfig(vocab_size=8, **layers))
    model.embeddings.word_embeddings.weight.data[5:] *= 100
    model.save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nsport\nfood\nand")
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return f"hf:{tmp_path}"


def test_the_names_are_a_head_for_no_bits(encoder):
    names = np.random.default_rng(0).choice(["sport", "food"], 80)
    frame = pd.DataFrame({"text": [f"{name} {name} and {name} {row}" for row, name in enumerate(names)], "y": names})
    options = {"label": "y", "classes": "sport,food", "pretrained_on": "nothing", "independent": True}
    named = pacbound.compute(encoder, frame, effort="quick", **options)
    assert (named.prior.kind, named.dim, named.train_errors) == ("named", 0, 0)
    assert named.bound == pytest.approx(pacbound.bound(0, named.n, delta=0.045))
    assert pacbound.verify(named, frame, model=encoder)
    assert pacbound.certify(None, frame, backbone=encoder, **options).train_errors == 0

    swapped = pacbound.compute(encoder, frame, tune="none", descriptions="sport=food;food=sport", **options)
    assert swapped.train_errors == swapped.n
    # The descriptions are part of the classifier, so others do not pass for them.
    edited = named.model_copy(update={"prior": swapped.prior})
    assert not pacbound.verify(edited, frame, model=encoder)


def test_a_message_of_no_bits_holds_no_unpaid_choice():
    def counted(make, share, **options):
        settings = Settings.of(dataset=(x, y), independent=True, **options)
        experiment = open_experiment(open_task(settings), settings, Checkpoints())
        return certify(make(experiment.opening), experiment, share)

    random = np.random.default_rng(0)
    x, y = random.integers(0, 256, (100, 8), dtype=np.uint8), random.integers(5, 8, 100)
    assert counted(lambda opening: encode_constant(opening, 0), 0.35).certificate.model == "constant"
    # Every certificate goes through the verifier's checks as it is made.
    with pytest.raises(AssertionError, match="more of delta"):
        counted(lambda opening: encode_constant(opening, 0), 1)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(8, 8))
    with pytest.raises(AssertionError, match="labels start"):
        counted(encode_unchanged, 1, model=network, pretrained_on="nothing")
