"""The Python API. Each function imports what it needs when it is called, so that `verify` loads no training code."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pacbound.config import with_config
from pacbound.settings import Settings

if TYPE_CHECKING:
    from pacbound.certified import Certified
    from pacbound.core.certificate import Certificate
    from pacbound.verifier import Verdict

StrPath = str | Path


def compute(
    model: Any = None, dataset: Any = None, *, config: StrPath | None = None, out: StrPath | None = None, **options: Any
) -> "Certified":
    """Train a classifier whose error can be bounded, and bound it.

    `model` is a built-in model's name, a `torch.nn.Module` (which is copied, and initialised afresh), a class or
    function that builds one, or None to search. `dataset` is a built-in dataset's name, a path, a pair `(x, y)`,
    a torch `Dataset` or a DataFrame. `options` are those of the command line, with underscores, and they override
    `config`, a preset or TOML file. The result is saved to `out` if that is given.
    """
    settings = Settings.of(**with_config(config, {"model": model, "dataset": dataset, **options}))
    from pacbound.runs.single import run

    return run(settings, _path(out))


def verify(
    certificate: "StrPath | Certificate",
    dataset: Any = None,
    *,
    model: Any = None,
    data_dir: StrPath | None = None,
    prior_weights: StrPath | None = None,
    device: str = "auto",
) -> "Verdict":
    """Check a certificate from its message and the data alone. The verdict is true if the claim holds.

    A dataset or model that is not built in must be given again: nothing that a certificate names is opened.
    """
    claim, folder = _read(certificate)
    from pacbound import verifier
    from pacbound.core.evaluation import choose_device
    from pacbound.data.loading import reload_task
    from pacbound.reopening import reopen_prior

    where, task = choose_device(device), reload_task(claim.dataset, dataset, _path(data_dir))
    if problem := verifier.other_data(claim, task):
        return verifier.Verdict(claim, (problem,))
    weights = _path(prior_weights) or getattr(claim, "_weights", None)
    return verifier.check(claim, task, reopen_prior(claim, task.info, model, weights, folder), where)


def load(path: StrPath, *, model: Any = None, prior_weights: StrPath | None = None) -> "Certified":
    """Read a certificate and rebuild its classifier. This needs no data, and so checks no claim: `verify` does."""
    claim, folder = _read(path)
    from pacbound.certified import Certified
    from pacbound.reopening import reopen_prior

    return Certified.of(claim, reopen_prior(claim, claim.dataset, model, _path(prior_weights), folder))


def _read(certificate: "StrPath | Certificate") -> "tuple[Certificate, Path | None]":
    from pacbound.core.certificate import Certificate

    if isinstance(certificate, Certificate):
        return certificate, None
    return Certificate.read(certificate), Path(certificate).parent


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
