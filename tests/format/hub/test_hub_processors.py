"""A hub model gets what its own processor and pooling give."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from PIL import Image

import pacbound
from pacbound.format.hub.loading import resize_for
from pacbound.format.versions import LATEST

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION, SQUARE = LAYERS | {"image_size": 32, "patch_size": 8}, {"height": 32, "width": 32}
OPTIONS = {"pretrained_on": "nothing", "effort": "quick"}
PICTURES = np.random.default_rng(0).integers(0, 256, (40, 30, 70, 3), dtype=np.uint8)
LABELS = np.arange(40) % 2


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.mark.parametrize(
    "processor",
    [
        lambda: hf.ViTImageProcessor(size=SQUARE),
        lambda: hf.CLIPImageProcessor(size={"shortest_edge": 40}, crop_size=SQUARE),
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8),
    ],
    ids=["squeezing", "cropping", "crop_pct"],
)
def test_a_deployed_model_gives_its_own_logits_from_arrays_and_files(tmp_path, processor):
    model = hf.ViTForImageClassification(hf.ViTConfig(**VISION, initializer_range=0.3)).eval()
    name = saved(tmp_path / "model", model, processor())
    certified = pacbound.compute(name, (PICTURES, LABELS), tune="none", **OPTIONS)
    own = hf.AutoImageProcessor.from_pretrained(tmp_path / "model", backend="pil")
    expected = model(**own(list(map(Image.fromarray, PICTURES)), return_tensors="pt")).logits.detach()
    torch.testing.assert_close(certified.classifier(certified.prepare(PICTURES)), expected, atol=1e-4, rtol=0)
    Image.fromarray(PICTURES[3]).save(tmp_path / "new.png")
    assert torch.equal(certified.prepare(tmp_path / "new.png")[0], certified.prepare(PICTURES)[3])
    assert pacbound.verify(certified, (PICTURES, LABELS), model=name)
    with pytest.raises(pacbound.InputError, match="--model"):
        pacbound.verify(certified, (PICTURES, LABELS))


@pytest.mark.parametrize(
    "model",
    [
        lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=VISION, text_config=LAYERS)),
        lambda: hf.SiglipModel(hf.SiglipConfig(vision_config=VISION, text_config=LAYERS)),
        lambda: hf.SwinModel(hf.SwinConfig(image_size=32, embed_dim=16, depths=[1], num_heads=[2], window_size=4)),
    ],
    ids=["CLIP", "SigLIP", "Swin"],
)
def test_backbones_in_shards(tmp_path, model):
    torch.manual_seed(0)
    model().save_pretrained(tmp_path, max_shard_size="10KB")
    x = PICTURES // 2 + (120 * np.eye(3)[LABELS][:, None, None]).astype(np.uint8)
    certified = pacbound.compute(saved(tmp_path, hf.ViTImageProcessor(size=SQUARE)), (x, LABELS), step=0.5, **OPTIONS)
    assert certified.train_error < 0.1 and pacbound.verify(certified, (x, LABELS), model=f"hf:{tmp_path}")


def test_a_backbone_that_is_random_is_refused(tmp_path):
    name = saved(tmp_path, hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)), hf.ViTImageProcessor(size=SQUARE))
    with pytest.raises(pacbound.InputError, match="randomness"):
        pacbound.compute(name, (PICTURES, LABELS), **OPTIONS)


def test_a_sentence_embedder_keeps_its_pooling(tmp_path):
    model = hf.BertModel(hf.BertConfig(vocab_size=7, **LAYERS)).eval()
    name = saved(tmp_path, model)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad")
    (tmp_path / "1_Pooling").mkdir()
    modes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (tmp_path / "1_Pooling" / "config.json").write_text(json.dumps(modes))
    frame = pd.DataFrame({"text": ["good bad " * (1 + row) for row in range(60)], "label": np.arange(60) % 2})
    certified = pacbound.compute(name, frame, **OPTIONS)
    first = model(torch.tensor([[2, 5, 6, 3]])).last_hidden_state[0, 0].detach()
    torch.testing.assert_close(certified.classifier.stem(certified.prepare(frame)[:2])[0], first, atol=1e-4, rtol=0)


def test_timms_own_resizing_needs_no_weights():
    pytest.importorskip("timm")
    assert resize_for("timm:resnet18.a1_in1k", LATEST)(Image.fromarray(PICTURES[0])).shape == (3, 224, 224)
