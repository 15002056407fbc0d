"""Language models: their outputs are probabilities, their samples are fair, and their certificates verify."""

import json
import math

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from torch import nn

import pacbound
from pacbound import InputError
from pacbound.format.data.documents import open_documents
from pacbound.format.data.source import Request
from pacbound.format.data.tokenizers import open_tokenizer
from pacbound.format.layers.scoring import Scorer
from pacbound.format.models import gpt

WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "under", "mat", "tree", "red", "old", "and", "then"]
SMALL = {"context": 32, "dim": 40, "epochs": 2, "effort": "quick"}


def corpus(n, seed=0):
    generator, chances = np.random.default_rng(seed), 1 / np.arange(1, len(WORDS) + 1)
    return [" ".join(generator.choice(WORDS, generator.integers(8, 40), p=chances / chances.sum())) for _ in range(n)]


@pytest.fixture(scope="module")
def hub_model(tmp_path_factory):
    folder, own = tmp_path_factory.mktemp("tiny-lm"), tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator(corpus(50, 9), vocab_size=290, show_progress=False)
    own.save(str(folder / "tokenizer.json"))
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64, "bos_token_id": 0, "eos_token_id": 0}
    transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=290, initializer_range=0.3, **sizes)
    ).save_pretrained(folder)
    return folder


class Recurrent(nn.Module):
    def __init__(self, vocab_size, both_ways=False):
        super().__init__()
        self.embed, self.out = nn.Embedding(vocab_size, 8), nn.Linear(8 + 8 * both_ways, vocab_size)
        self.read = nn.GRU(8, 8, batch_first=True, bidirectional=both_ways)

    def forward(self, tokens):
        return self.out(self.read(self.embed(tokens))[0])


def test_gpt_gives_probabilities_that_ignore_the_future(monkeypatch):
    # Some tokens then share an output.
    monkeypatch.setattr(gpt, "_SINGLES", 40)
    torch.manual_seed(0)
    model = gpt._Transformer(open_tokenizer("bytes").spellings)
    for at in (0, 1, 2, 9):
        tokens = torch.tensor(list(b"abab abab abab")).repeat(256, 1)
        tokens[:, at] = torch.arange(256)
        chances = model(tokens, torch.full((256, 1), at)).exp()
        assert chances.sum().item() == pytest.approx(1, abs=1e-5)
        tokens[:, at + 1 :] = torch.randint(256, (256, 13 - at))
        assert torch.allclose(model(tokens, torch.full((256, 1), at)).exp(), chances)


def test_the_scored_positions_give_the_documents_mean_in_expectation():
    class Rigged(nn.Module):
        def forward(self, tokens, at):
            return -(tokens.gather(1, at) == ord("x")).float()

    # The last block is short, and holds most of the dear tokens.
    text = "x" * 3 + "." * 297 + "x" * 30
    source = open_documents(open_tokenizer("bytes"), 150, [text] * 4000, None, Request())
    x = source.prepare(source.fit(rows := np.arange(4000)), rows)
    assert -Scorer(Rigged(), 256, 20, 150)(torch.from_numpy(x)).mean().item() == pytest.approx(33 / 330, abs=0.012)


def test_from_scratch_through_the_commands(pacbound_cli, hub_model, tmp_path):
    (tmp_path / "texts.jsonl").write_text(
        "".join(json.dumps({"text": t, "stars": len(t) % 5}) + "\n" for t in corpus(700))
    )
    options = [f"--{name}={value}" for name, value in SMALL.items()]
    data, tokenizer = ("--dataset", "texts.jsonl"), ("--tokenizer", hub_model)
    status, out, err = pacbound_cli("compute", "--model", "gpt", *data, *tokenizer, *options, "--out", "lm.json")
    assert status == 0 and "bits per token" in out and "Bits per byte" in out and "SubLoRA" in out, err
    report = json.loads((tmp_path / "lm.json").read_text())
    assert report["train_error"] < report["bound"] < report["other_bounds"]["hoeffding"]
    assert report["bound"] < math.log2(290) - 1 and str(hub_model) not in json.dumps(report)
    assert report["mean_loss"]["limit"] == pytest.approx(
        report["dataset"]["majority_error"] + report["model_options"]["smoothing"]
    )
    assert "--tokenizer" in pacbound_cli("verify", "lm.json", *data)[2]
    assert pacbound_cli("verify", "lm.json", *data, *tokenizer)[0] == 0
    assert pacbound_cli("report", "lm.json")[0] == 0
    assert pacbound_cli("predict", "lm.json", "texts.jsonl", *tokenizer)[1].startswith("example,bits per token\n1,")
    fresh = pacbound.load("lm.json", tokenizer=str(hub_model)).predict(corpus(300, 1)).values
    assert report["train_error"] - 0.3 < fresh.mean() < report["bound"]


def test_a_folder_of_texts_and_a_sweep(tmp_path):
    (folder := tmp_path / "texts").mkdir()
    for number, text in enumerate([*corpus(150), ""]):
        (folder / f"{number}.txt").write_text(text)
    found = pacbound.sweep("gpt", folder, out=tmp_path / "grid", **SMALL | {"dim": [4, 8], "epochs": 1})
    assert [point.n for point in found.done] == [120, 120]
    assert pacbound.verify(tmp_path / "grid" / "best.json", folder)


def test_repeats_and_near_copies_are_stopped():
    with pytest.raises(InputError, match="repeat another"):
        pacbound.compute("gpt", corpus(60) * 3, **SMALL)
    copies = [f"{text} {number:02}" for text in corpus(15) for number in range(30)]
    with pytest.raises(InputError, match="do not look independent"):
        pacbound.compute("gpt", copies, **SMALL | {"context": 256, "epochs": 0, "dim": 4})


def test_a_users_model_must_be_causal():
    certified = pacbound.compute(Recurrent, corpus(400), loss="bits-per-token", **SMALL)
    assert certified.train_error < 8 and pacbound.verify(certified, corpus(400), model=Recurrent)
    with pytest.raises(InputError, match="not causal"):
        pacbound.compute(lambda vocab_size: Recurrent(vocab_size, True), corpus(100), tokenizer="bytes", **SMALL)


def test_a_pretrained_model_is_measured_as_its_library_does_and_tuned(hub_model):
    model, texts = f"hf:{hub_model}", corpus(400)
    plain = pacbound.compute(
        model, texts, loss="bits-per-token", tune="none", context=64, pretrained_on="random weights"
    )
    tokens = torch.tensor([[0, *open_tokenizer(str(hub_model)).encode([text := "the cat sat on"])[0]]])
    assert 64 % (tokens.shape[1] - 1) == 0
    own = transformers.AutoModelForCausalLM.from_pretrained(hub_model)(tokens, labels=tokens).loss.item() / math.log(2)
    assert plain.predict([text]).values[0] == pytest.approx(own, abs=0.02)
    tuned = pacbound.compute(model, texts, tune="lora", pretrained_on="random weights", **SMALL | {"context": 64})
    assert tuned.dim == 40 and tuned.train_error < plain.train_error - 0.1
    assert pacbound.verify(tuned, texts, model=model) and pacbound.verify(plain, texts, model=model)


def test_adapters_on_a_classifier(bars, tmp_path):
    def build():
        return nn.Sequential(
            nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(400, 16), nn.ReLU(), nn.Linear(16, 3)
        )

    torch.manual_seed(0)
    network = build()
    certified = pacbound.compute(
        network, bars(), pretrained_on="random weights", tune="lora", dim=30, epochs=8, effort="quick"
    )
    trained = dict(certified.classifier.named_parameters())
    assert certified.bound < 0.3 and all(value.any() for name, value in trained.items() if name.endswith(".up"))
    assert any(torch.equal(value, network[0].weight) for value in trained.values())
    assert pacbound.verify(certified, bars(), model=network)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"model": "cnn", "tokenizer": "bytes"}, "not a language model"),
        ({"model": "gpt", "cap": 3}, "bits-per-token"),
        ({"model": "gpt", "dataset": "digits"}, "no corpus"),
        ({"model": "gpt", "dataset": ["some text", ""] * 40}, "no text at"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(InputError, match=words):
        pacbound.compute(**{"dataset": corpus(50)} | options)


def test_a_model_that_peeks_only_now_and_then_is_caught_behind_short_documents():
    class Peeking(nn.Embedding):
        def forward(self, tokens):
            odd = torch.arange(tokens.shape[1]) % 2 == 1
            return super().forward(torch.where(odd, tokens.roll(-1, 1), tokens))

    with pytest.raises(InputError, match="not causal"):
        pacbound.compute(Peeking(256, 256), [*map(chr, range(65, 117)), *corpus(100)], tokenizer="bytes", **SMALL)
