"""Guards against pretrained weights that have seen the data to be certified. They catch accidents, not lies."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.task import Task
from pacbound.format.losses import loss_of
from pacbound.format.priors.base import Prior
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError
from pacbound.guards.classes import as_classes

if TYPE_CHECKING:
    from pacbound.training.features import Features

WAY_OUT = (
    "To learn from a model that has seen this data, pass it as --teacher instead: "
    "that is valid whatever it was trained on."
)
_SIGNIFICANCE = 1e-3
_PROBE_EXAMPLES, _PROBE_DOCUMENTS = 10_000, 200
# Names under which a built-in dataset, or a set that contains it, is known. Longer names come before their parts.
_NAMES = {
    "fashion-mnist": r"f(ashion)? ?mnist",
    "cifar100": r"cifar ?100|cifar(?! ?\d)|tiny ?images",
    "cifar10": r"cifar ?10(?!\d)|cifar(?! ?\d)|cinic|tiny ?images",
    "mnist": r"(?<!fashion )\b[eq]?m?nist",
    "svhn": r"svhn|house ?numbers",
    "digits": r"\b(opt)?digits",
}
_PLAIN_WORDS = (
    r"\b(this|these|the same|same|my|our|the) (very )?(certified |training |train )?(data|dataset|set|examples)$"
)
# An answer made of these words alone names no other data, and people give it when they mean exactly this data.
_EMPTY_WORDS = re.compile(
    r"(x|y|df|tr)?(train(ing|ed)?)?(set|data|dataset|loader)?|a|an|the|this|that|these|those|it|its|my|our|own|same|all"
    r"|full|whole|entire|original|current|given|local|labell?ed|certified|of|on|from|and|part|split|fold|file|table"
    r"|(data ?)?(sets?|frame)|(row|example|sample|image|input|feature|label|record)s?|here|above|self"
    r"|csv|npz|parquet|\d{1,2}"
)


def refuse_named_dataset(source: str, data: DatasetInfo) -> None:
    def words(text: str) -> str:
        return " ".join(re.findall(r"[^\W_]+", text.casefold()))

    if all(map(_EMPTY_WORDS.fullmatch, words(source).split())):
        raise InputError(
            f"--pretrained-on {source!r} names no other data than this, and a bound that started from weights that "
            f"saw it would be false. If they were trained on other data, say which; or certify on fresh data. {WAY_OUT}"
        )
    name = words(re.sub(r"(?i)[-_ ]train(ing)?$", "", PurePath(data.name.removeprefix("hf:")).stem))
    known = [
        pattern for built_in, pattern in _NAMES.items() if words(built_in).replace(" ", "") == name.replace(" ", "")
    ]
    patterns = known or [rf"\b{' ?'.join(name.split())}\b"]
    if name and any(re.search(pattern, words(source)) for pattern in [*patterns, _PLAIN_WORDS]):
        raise InputError(
            f"The weights were trained on {source!r}, which names this dataset ({data.name}), "
            f"so a bound that started from them would be false. {WAY_OUT}"
        )


def check_against_test_data(task: Task, prior: Prior, stem: torch.nn.Module | None, features: "Features") -> str:
    """Weights that never saw either set have no reason to prefer the training set. A head is tried on any `stem`."""
    if task.test is None or task.info.options.get("shuffle_labels") or not (stem or prior.complete):
        return "not run"
    task = as_classes(task)
    assert task.test
    if prior.complete:
        whole, device = prior.unchanged().to(features.device), features.device
        parts = [(features.of(whole.stem, part.x), part.y) for part in (task.train, task.test)]
        _compare(*(evaluation.predict(whole.body, x, device).wrong(y) for x, y in parts))
    if stem:
        _compare(*_probe_errors(task, stem, features))
    return "passed"


def check_losses(task: Task, prior: Prior, device: torch.device) -> str:
    """The same for a language model, on a few documents of each set. An error is a loss above the median."""
    if task.test is None:
        return "not run"
    loss, whole = loss_of(task.info, {}), prior.unchanged().to(device)
    parts = (each.part(Stream(0, "leak probe").sample(len(each), _PROBE_DOCUMENTS)) for each in (task.train, task.test))
    train, test = (loss.each(whole, part.x, part.y, device)[0] for part in parts)
    _compare(*(each > np.median([*train, *test]) for each in (train, test)))
    return "passed"


def _probe_errors(task: Task, stem: torch.nn.Module, features: "Features") -> tuple[np.ndarray, np.ndarray]:
    """Errors of a least-squares head on training examples that it was not fitted to, and on the test examples."""
    assert task.test
    x, test_x = (features.of(stem, part.x).numpy(force=True) for part in (task.train, task.test))
    order = Stream(0, "leak probe").permutation(len(x))
    fitted, held = np.split(order, [min(_PROBE_EXAMPLES, len(x) // 2)])
    width = x.shape[1]
    # Wide features are sketched, so that the fit stays small.
    sketch = (
        torch.eye(width) if width <= 2048 else torch.from_numpy(Stream(0, "leak probe").normal(width, 1024)).float()
    )

    def design(rows: np.ndarray) -> torch.Tensor:
        return functional.pad(
            functional.normalize(torch.from_numpy(rows).nan_to_num() @ sketch), (0, 1), value=1
        ).double()

    a = design(x[fitted])
    targets = torch.from_numpy(task.train.y[fitted, None] == np.arange(len(task.info.classes))).double()
    head = torch.linalg.solve(a.T @ a + 0.1 * torch.eye(a.shape[1]), a.T @ targets)
    held = held[: 5 * _PROBE_EXAMPLES]
    train, test = ((design(rows) @ head).argmax(dim=1).numpy() for rows in (x[held], test_x))
    return train != task.train.y[held], test != task.test.y


def _compare(train: np.ndarray, test: np.ndarray) -> None:
    from scipy.stats import fisher_exact

    table = [[wrong.sum(), len(wrong) - wrong.sum()] for wrong in (train, test)]
    if fisher_exact(table, alternative="less").pvalue < _SIGNIFICANCE:
        raise InputError(
            f"The pretrained weights fit the training set significantly better than the test set ({train.mean():.2%} "
            f"against {test.mean():.2%} errors). Either they have seen it, and a bound would be false, or the two "
            f"sets are not drawn alike. {WAY_OUT}"
        )
