"""A bound that the run's own test data refutes is never issued."""

import numpy as np
import scipy

from pacbound.format.certificate import Certificate
from pacbound.format.support.errors import InputError

SIGNIFICANCE = 1e-3
_WHY = (
    "Either the certified rows depend on each other (see --group and --duplicates), or the test data comes from "
    "elsewhere."
)


def check_against_test_errors(certificate: Certificate, labels: np.ndarray, wrong: np.ndarray) -> None:
    """An exact binomial test of the bound, and of each class's bound with a share of the significance."""
    if certificate.mean_loss:
        return _check_mean(certificate, wrong)
    claims = [("", certificate.bound, wrong, SIGNIFICANCE)]
    if each := certificate.class_bounds:
        claims += [
            (f" on class '{name}'", bound, wrong[labels == label], SIGNIFICANCE / len(each.bounds))
            for label, (name, bound) in enumerate(zip(certificate.dataset.classes, each.bounds, strict=True))
        ]
    for what, bound, errors, level in claims:
        if errors.any() and scipy.special.bdtrc(int(errors.sum()) - 1, len(errors), bound) < level:
            raise InputError(
                f"The test data refutes the bound{what} of {bound:.2%}: the classifier errs on {errors.sum():,} of "
                f"{len(errors):,} test examples ({errors.mean():.1%}), so no certificate is issued. {_WHY}"
            )


def _check_mean(certificate: Certificate, losses: np.ndarray) -> None:
    """Student's test, on enough examples for that to be fair."""
    if len(losses) >= 30:
        margin = scipy.special.stdtrit(len(losses) - 1, 1 - SIGNIFICANCE) * losses.std(ddof=1) / len(losses) ** 0.5
        if losses.mean() - margin > certificate.bound:
            raise InputError(
                f"The test data refutes the bound of {certificate.bound:.6g}: the mean loss on {len(losses):,} test "
                f"examples is {losses.mean():.6g}, so no certificate is issued. {_WHY}"
            )
