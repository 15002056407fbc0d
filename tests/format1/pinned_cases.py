"""What `verify` must be given for each stored certificate, and the outputs that its classifier is pinned by."""

import inspect
from functools import partial
from pathlib import Path

import pinned_inputs as given
import torch

import pacbound

# Files are named from here, so that no certificate holds a path.
STORED = Path(__file__).parent / "stored"
grey, colour = partial(given.bars, 1, 12, 12), partial(given.bars, 3, 12, 12)
grey_28, colour_32 = partial(given.bars, 1, 28, 28), partial(given.bars, 3, 32, 32)

# By the certificate's name: its data, and its model unless that is built in.
CASES = {
    # Built-in models, their options, projectors and quantizers.
    **dict.fromkeys(
        ("scattering", "linear-dense", "mlp-kron-sum", "lenet5", "cnn", "rim", "transformer", "conv-filters"),
        ("digits", None),
    ),
    **dict.fromkeys(("linear-kron-product", "linear-kron-sum", "mlp-kron-product", "mlp-dense"), (grey, None)),
    **dict.fromkeys(("scattering-28", "scattering-28-small", "cnn-28", "rim-28", "transformer-28"), (grey_28, None)),
    **dict.fromkeys(("scattering-32", "scattering-32-small", "lenet5-32", "resnet20-32"), (colour_32, None)),
    **dict.fromkeys(("scattering-wide", "cnn-wide", "lenet5-wide"), (partial(given.bars, 5, 40, 70), None)),
    **dict.fromkeys(("scattering-colour", "resnet20"), (given.pixels, None)),
    # Kinds of data.
    "controls": ("digits", None),
    "table": (given.table, None),
    "groups": (given.visits, None),
    "floats": (given.floats, None),
    "float-images": (given.float_images, None),
    "unbalanced": (given.unbalanced, None),
    "torch-dataset": (given.torch_dataset, None),
    "frame": (given.frame, None),
    "photos": (given.photos, None),
    "untidy": (given.untidy, None),
    "stages": (given.stages, None),
    "npz": ("data/shifted.npz", None),
    "parquet": ("data/typed.parquet", None),
    "semicolons": ("data/semicolons.csv", None),
    "headless": ("data/headless.tsv.gz", None),
    "camera": ("data/camera", None),
    "hf-table": ("hf:data/hf-table", None),
    "hf-images": ("hf:data/hf-images", None),
    # A user's model from scratch.
    "user": ("digits", given.small),
    "user-convolutional": (colour, given.convolutional),
    "user-conv-filters": (colour, given.convolutional),
    "user-tokens": (given.tokens, given.Recurrent),
    "timm-architecture": (colour_32, "timm:test_resnet"),
    # Pretrained weights.
    **dict.fromkeys(("transfer", "transfer-norm"), ("digits", given.small)),
    **dict.fromkeys(("transfer-all", "transfer-kept"), (grey, given.small)),
    "transfer-built-in": (grey, None),
    "deployed": (given.numbered, given.deployed),
    **dict.fromkeys(("hub-vit", "hub-vit-norm", "hub-vit-all", "hub-vit-deployed"), (grey, "hf:models/vit")),
    "hub-resnet": (partial(given.bars, 3, 30, 44), "hf:models/resnet"),
    "hub-dinov2-camera": ("data/camera", "hf:models/dinov2"),
    **dict.fromkeys(("hub-text", "hub-text-deployed"), ("data/reviews.csv", "hf:models/bert")),
    # A prior split. All but the first two have messages that correct their prior.
    **dict.fromkeys(("split", "bottleneck"), ("digits", given.small)),
    **dict.fromkeys(("split-head", "split-norm", "split-all", "bottleneck-table"), ("data/shifted.npz", given.small)),
    **dict.fromkeys(("split-cnn", "split-linear"), ("data/shifted.npz", None)),
}
# These have real data, which `verify` needs and their outputs do not.
REAL_DATA = {
    **dict.fromkeys(("mnist", "fashion-mnist", "mnist-cnn", "mnist-lenet5", "mnist-conv-filters"), grey_28),
    **dict.fromkeys(("cifar10", "cifar10-cnn"), colour_32),
}
# These download their models.
REAL_MODELS = {
    "hub-real-dinov2": (colour_32, "hf:facebook/dinov2-small"),
    "hub-real-timm": (colour_32, "timm:resnet18.a1_in1k"),
    "hub-real-text": ("data/reviews.csv", "hf:sentence-transformers/all-MiniLM-L6-v2"),
}


def made(data, folder):
    if isinstance(data, str):
        return data
    return data(folder) if "folder" in inspect.signature(data).parameters else data()


def logits(name, data, model):
    """For six examples from all over the data, prepared as new data is."""
    certified = pacbound.load(f"{name}.json", model=model)
    x = certified.prepare(data[0] if isinstance(data, tuple) else data)
    with torch.no_grad():
        return certified.classifier(x[:: len(x) // 6 + 1])
