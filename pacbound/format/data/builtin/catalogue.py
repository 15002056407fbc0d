"""The datasets that are known by name: their classes, their files, and where those come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pacbound.format.data.builtin import file_formats

Pair = tuple[np.ndarray, np.ndarray]
# The training and test data in a folder, or None if they are not there.
Reader = Callable[[Path], tuple[Pair, Pair] | None]

DIGITS = tuple("0123456789")
_IDX = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    read: Reader
    # Where other tools keep it, relative to the data folder.
    folders: tuple[str, ...]
    mirrors: tuple[str, ...]
    checksums: Mapping[str, str]


def _read_idx(folder: Path) -> tuple[Pair, Pair] | None:
    paths = []
    for name in _IDX:
        spellings = (
            folder / f"{stem}{suffix}" for stem in (name, name.replace("-idx", ".idx")) for suffix in ("", ".gz")
        )
        if not (path := next(filter(Path.is_file, spellings), None)):
            return None
        paths.append(path)
    x, y, x_test, y_test = map(file_formats.read_idx, paths, (3, 1, 3, 1))
    return (x[:, None], y), (x_test[:, None], y_test)


@dataclass(frozen=True)
class _Cifar:
    name: str
    binary_folder: str
    pickle_folder: str
    # The last is the test batch.
    batches: tuple[str, ...]
    label_bytes: int
    label_key: str

    def __call__(self, folder: Path) -> tuple[Pair, Pair] | None:
        binary = [f"{self.binary_folder}/{batch}.bin" for batch in self.batches]
        pickled = [f"{self.pickle_folder}/{batch}" for batch in self.batches]
        for names, archive in ((binary, f"{self.name}-binary.tar.gz"), (pickled, f"{self.name}-python.tar.gz")):
            paths = [folder / name for name in names]
            if not all(map(Path.is_file, paths)) and (folder / archive).is_file():
                file_formats.unpack(folder / archive, names)
            if all(map(Path.is_file, paths)):
                *train, test = map(self._batch, paths)
                return (np.concatenate([x for x, _ in train]), np.concatenate([y for _, y in train])), test
        return None

    def _batch(self, path: Path) -> Pair:
        if path.suffix == ".bin":
            return file_formats.read_cifar_binary(path, self.label_bytes)
        return file_formats.read_cifar_pickle(path, self.label_key)


def _read_svhn(folder: Path) -> tuple[Pair, Pair] | None:
    train, test = folder / "train_32x32.mat", folder / "test_32x32.mat"
    return (file_formats.read_svhn(train), file_formats.read_svhn(test)) if train.is_file() and test.is_file() else None


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _idx_checksums(*sha256: str) -> dict[str, str]:
    return dict(zip((f"{name}.gz" for name in _IDX), sha256, strict=True))


DATASETS = {
    "mnist": Dataset(
        DIGITS,
        (1, 28, 28),
        _read_idx,
        ("MNIST/raw", "MNIST"),
        ("https://storage.googleapis.com/cvdf-datasets/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"),
        _idx_checksums(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    "fashion-mnist": Dataset(
        _names("t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"),
        (1, 28, 28),
        _read_idx,
        ("FashionMNIST/raw", "FashionMNIST"),
        ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
        _idx_checksums(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    "cifar10": Dataset(
        _names("airplane automobile bird cat deer dog frog horse ship truck"),
        file_formats.CIFAR_SHAPE,
        _Cifar(
            "cifar-10",
            "cifar-10-batches-bin",
            "cifar-10-batches-py",
            (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"),
            label_bytes=1,
            label_key="labels",
        ),
        (".",),
        ("https://www.cs.toronto.edu/~kriz/",),
        {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
    "cifar100": Dataset(
        _names(
            """apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel
            can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur
            dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion
            lizard lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree
            pear pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea
            seal shark shrew skunk skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank
            telephone television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm"""
        ),
        file_formats.CIFAR_SHAPE,
        _Cifar(
            "cifar-100",
            "cifar-100-binary",
            "cifar-100-python",
            ("train", "test"),
            label_bytes=2,
            label_key="fine_labels",
        ),
        (".",),
        ("https://www.cs.toronto.edu/~kriz/",),
        {"cifar-100-binary.tar.gz": "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"},
    ),
    "svhn": Dataset(
        DIGITS,
        file_formats.CIFAR_SHAPE,
        _read_svhn,
        (".", "SVHN"),
        ("http://ufldl.stanford.edu/housenumbers/",),
        {
            "train_32x32.mat": "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
            "test_32x32.mat": "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
        },
    ),
}
