"""The Python API. Each function imports torch only once its options have passed, so that a mistake shows at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pacbound.config import with_config
from pacbound.files import check_writable
from pacbound.format.support.paths import StrPath, as_path
from pacbound.settings import Settings

if TYPE_CHECKING:
    from pacbound.certified import Certified


def compute(
    model: Any = None,
    dataset: Any = None,
    *,
    config: StrPath | None = None,
    out: "StrPath | Callable[[Certified], object] | None" = None,
    **options: Any,
) -> "Certified":
    """Train a classifier whose error can be bounded, and bound it.

    `model` is a built-in model's name, a `torch.nn.Module` (which is copied, and initialised afresh), a class or
    function that builds one, or None to search. `dataset` is a built-in dataset's name, a path, a pair `(x, y)`,
    a torch `Dataset` or a DataFrame. `options` are those of the command line, with underscores, and they override
    `config`, a preset or TOML file. The result is saved to `out`, or handed to it if that is a function. Until then
    an interrupted run can be resumed.
    """
    settings = Settings.of(**with_config(config, {"model": model, "dataset": dataset, **options}))
    if out and not callable(out):
        check_writable(as_path(out), config, *dict(settings).values())
    from pacbound.resuming import run

    return run(settings, out if callable(out) else lambda certified: certified.save(out) if out else None)


def load(
    certificate: StrPath, *, model: Any = None, projector: Any = None, prior_weights: StrPath | None = None
) -> "Certified":
    """Read a certificate and rebuild its classifier. This needs no data, and so checks only its arithmetic."""
    from pacbound.format.priors import open_prior
    from pacbound.format.priors.base import Given
    from pacbound.stored import opened

    claim, folder = opened(certificate)
    prior = open_prior(claim, Given(model, projector, prior_weights, folder))
    from pacbound.certified import Certified

    return Certified.of(claim, prior)
