"""The Python API. Each function imports torch only once its options have passed, so that a mistake shows at once."""

import math
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pacbound.config import with_config
from pacbound.files import check_writable
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.holdout.options import CertifyOptions
from pacbound.settings import Settings

if TYPE_CHECKING:
    from pacbound.certified import Certified

Out = StrPath | Callable[["Certified"], object] | None


def compute(
    model: Any = None,
    dataset: Any = None,
    *,
    config: StrPath | None = None,
    out: Out = None,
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
    keep = _keeper(out, config, *dict(settings).values())
    from pacbound.resuming import run

    return run(settings, keep)


def load(
    certificate: StrPath,
    *,
    model: Any = None,
    projector: Any = None,
    prior_weights: StrPath | None = None,
    backbone: str | None = None,
    tokenizer: str | None = None,
) -> "Certified":
    """Read a certificate and rebuild its classifier. This needs no data, and so checks only its arithmetic."""
    from pacbound.format.priors.base import Given
    from pacbound.stored import open_prior, opened

    claim, folder = opened(certificate)
    own, compared = backbone if claim.disagreement or model is None else model, None
    prior = open_prior(claim, Given(own, projector, prior_weights, folder, tokenizer))
    from pacbound.certified import Certified

    if claim.disagreement:
        from pacbound.format.finished.asking import Asking

        if model is None:
            raise InputError(f"This certificate is for {claim.disagreement.model}. Name that yourself with --model.")
        compared = Asking(model)
    return Certified.of(claim, prior, compared=compared)


def certify(
    model: Any = None, dataset: Any = None, *, config: StrPath | None = None, out: Out = None, **options: Any
) -> "Certified":
    """Bound the error of a model that you already have, or fit a strong one on a part of the data and bound that.

    `model` is a fitted estimator, a torch module, an ONNX file, a hub classifier or any callable, or a list of them;
    an unfitted estimator; or None. A finished model needs `fresh=True`, `trained_on=DATA` or `unlabelled=DATA`.
    The other arguments are as for `compute`.
    """
    given = with_config(config, {"model": model, "dataset": dataset, **options})
    checked = CertifyOptions.of(**given)
    keep = _keeper(out, config, *dict(checked).values(), *checked.models)
    from pacbound.holdout.routes import run

    keep(certified := run(checked))
    return certified


def bound(errors: int, n: int, bits: int = 0, delta: float = 0.05) -> float:
    """An upper bound on a classifier's error, from its errors on n independent examples. It certifies nothing.

    With no `bits` it is the exact binomial bound, for one classifier that never saw the examples. Otherwise it is the
    bound of `compute`, for a classifier that can be rebuilt from so many bits.
    """
    from pacbound.format import bounds
    from pacbound.format.limits import MAX_ROWS
    from pacbound.training.lengths import complexity_of_bits

    whole = all(isinstance(each, numbers.Real) and float(each).is_integer() for each in (errors, n, bits))
    if not (whole and 0 <= errors <= n and 1 <= n <= 100 * MAX_ROWS and bits >= 0 and 0 < delta < 1):
        raise InputError(
            f"bound({errors}, {n}, {bits}, {delta}) needs whole numbers with 0 <= errors <= n, n from 1 to "
            f"{100 * MAX_ROWS:,} and bits from 0, and a delta between 0 and 1."
        )
    if bits:
        return bounds.catoni(errors, int(n), complexity_of_bits(max(bits, 2), delta))
    return bounds.binomial(int(errors), int(n), -math.log(delta))


def _keeper(out: Out, *inputs: object) -> "Callable[[Certified], object]":
    if out and not callable(out):
        check_writable(as_path(out), *inputs)
    return out if callable(out) else lambda certified: certified.save(out) if out else None
