"""The Python API. Each function imports what it needs when it is called, so that `verify` loads no training code."""

from typing import TYPE_CHECKING, Any

from pacbound.config import with_config
from pacbound.files import StrPath, as_path, check_writable
from pacbound.settings import Settings

if TYPE_CHECKING:
    from pacbound.certified import Certified
    from pacbound.format.certificate import Certificate
    from pacbound.format.verdict import Verdict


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
    if out:
        check_writable(as_path(out), config, *dict(settings).values())
    from pacbound.resuming import run

    return run(settings, keep=lambda certified: certified.save(out) if out else None)


def verify(
    certificate: "StrPath | Certificate",
    dataset: Any = None,
    *,
    model: Any = None,
    data_dir: StrPath | None = None,
    prior_weights: StrPath | None = None,
    device: str = "auto",
    no_data: bool = False,
) -> "Verdict":
    """Check a certificate from its message and the data alone. The verdict is true if the claim holds.

    A dataset or model that is not built in must be given again: nothing that a certificate names is opened.
    With `no_data`, only the arithmetic is checked: the errors are not counted, so the claim may still be false.
    """
    from pacbound.format import arithmetic
    from pacbound.format.certificate import located
    from pacbound.format.verdict import Verdict

    claim, folder = located(certificate)
    if no_data:
        return Verdict(claim, tuple(arithmetic.problems(claim)))
    from pacbound import verifier
    from pacbound.format.evaluation import choose_device
    from pacbound.reopening import reopen_prior, reopen_task

    where, task = choose_device(device), reopen_task(claim, dataset, data_dir, model)
    if problem := verifier.other_data(claim, task):
        return Verdict(claim, (problem,))
    return verifier.check(claim, task, reopen_prior(claim, task.info, model, prior_weights, folder), where)


def load(certificate: StrPath, *, model: Any = None, prior_weights: StrPath | None = None) -> "Certified":
    """Read a certificate and rebuild its classifier. This needs no data, and so checks only its arithmetic."""
    from pacbound.format.arithmetic import opened

    claim, folder = opened(certificate)
    from pacbound.certified import Certified
    from pacbound.reopening import reopen_prior

    return Certified.of(claim, reopen_prior(claim, claim.dataset, model, prior_weights, folder))
