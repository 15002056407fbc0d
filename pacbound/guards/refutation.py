"""A bound that the run's own test data refutes is never issued."""

import numpy as np
from scipy.special import bdtrc

from pacbound.format.certificate import Certificate
from pacbound.format.support.errors import InputError

SIGNIFICANCE = 1e-3


def check_against_test_errors(certificate: Certificate, labels: np.ndarray, wrong: np.ndarray) -> None:
    """An exact binomial test of the bound, and of each class's bound with a share of the significance."""
    claims = [("", certificate.bound, wrong, SIGNIFICANCE)]
    if each := certificate.class_bounds:
        claims += [
            (f" on class '{name}'", bound, wrong[labels == label], SIGNIFICANCE / len(each.bounds))
            for label, (name, bound) in enumerate(zip(certificate.dataset.classes, each.bounds, strict=True))
        ]
    for what, bound, errors, level in claims:
        if errors.any() and bdtrc(int(errors.sum()) - 1, len(errors), bound) < level:
            raise InputError(
                f"The test data refutes the bound{what} of {bound:.2%}: the classifier errs on {errors.sum():,} of "
                f"{len(errors):,} test examples ({errors.mean():.1%}), so no certificate is issued. Either the "
                "certified rows depend on each other (see --group and --duplicates), or the test data comes from "
                "elsewhere."
            )
