"""From each example's quantities to their worst cases, and to the terms of Theorem 6.3 and Corollary 6.4."""

import math

import numpy as np

from pacbound.analysis.chain import Layer
from pacbound.analysis.cushions import Key
from pacbound.analysis.records import LayerMeasures, NetworkMeasures, Spread, Term

Values = dict[Key, np.ndarray]

# For these a large value is the bad one, and for the others a small one.
_BAD_WHEN_LARGE = ("contraction", "beta", "output")
# Unless it is given, gamma is this quantile of the positive margins.
_GAMMA_QUANTILE = 0.1


def summarise(layers: list[Layer], values: Values, n: int, zeta: float, gamma: float | None) -> NetworkMeasures:
    """`n` is the size of the training set, of which `values` may cover a sample."""
    last = len(layers) - 1
    margins = np.nan_to_num(values["margin", last], nan=-np.inf, neginf=-np.inf)
    values = {key: each for key, each in values.items() if key[0] != "margin"}
    for i, layer in enumerate(layers):
        own = np.full(len(margins), layer.shape[0] ** -0.5)
        values["minimal", i] = np.min([own, *(values["interlayer", i, j] for j in range(i + 1, last + 1))], axis=0)
    if gamma is None and (margins > 0).any():
        gamma = _finite(np.quantile(margins[margins > 0], _GAMMA_QUANTILE))
    margin_loss, kept = float((margins <= (gamma or 0)).mean()), _kept(values, zeta)

    def spread(key: Key) -> Spread:
        worst, on_kept = (_finite(_worst(key[0], values[key][rows])) for rows in (slice(None), kept))
        return Spread(worst=worst, kept=on_kept, median=_finite(np.sort(values[key])[len(margins) // 2]))

    def term(rows: np.ndarray) -> Term:
        def each(name: str) -> np.ndarray:
            return np.array([_worst(name, part[rows]) for key, part in values.items() if key[0] == name])

        c, beta, output, rho = (
            each("contraction").max(),
            each("beta").max(),
            each("output")[0],
            each("smoothness").min(),
        )
        with np.errstate(all="ignore"):
            total = np.sum([layer.overlap for layer in layers] / (each("cushion") * each("minimal")) ** 2)
            value = c * len(layers) * output * beta * np.sqrt(total / n) / (gamma or np.nan)
        dropped = 1 - len(rows) / len(margins)
        return Term(
            zeta=dropped,
            value=_finite(value),
            total=_finite(margin_loss + dropped + value),
            contraction=_finite(c),
            beta=_finite(beta),
            largest_output=_finite(output),
            smoothness=_finite(rho),
            smooth_enough=bool(rho >= 3 * len(layers)),
        )

    with np.errstate(all="ignore"):
        percentiles = np.percentile(margins, range(101), method="nearest") / values["output", last].max()
    return NetworkMeasures(
        layers=tuple(
            LayerMeasures(
                name=layer.name,
                type=type(layer.module).__name__,
                shape=layer.shape,
                overlap=layer.overlap,
                layer_cushion=spread(("cushion", i)),
                interlayer_cushions={layers[j].name: spread(("interlayer", i, j)) for j in range(i + 1, last + 1)},
                minimal_interlayer_cushion=spread(("minimal", i)),
                activation_contraction=spread(("contraction", i)),
                smoothness=spread(("smoothness", i)),
                beta=spread(("beta", i)),
            )
            for i, layer in enumerate(layers)
        ),
        error=float((margins <= 0).mean()),
        gamma=gamma,
        margin_loss=margin_loss,
        margins=tuple(map(_finite, percentiles)),
        theorem=term(np.arange(len(margins))),
        corollary=term(kept),
    )


def _worst(name: str, values: np.ndarray) -> float:
    return float(values.max() if name in _BAD_WHEN_LARGE else values.min())


def _kept(values: Values, zeta: float) -> np.ndarray:
    """The corollary needs one set of examples for all quantities. Those furthest from a median are dropped."""
    badness = []
    with np.errstate(all="ignore"):
        for key, each in values.items():
            ratio = np.log(each / np.sort(each)[len(each) // 2]) * (1 if key[0] in _BAD_WHEN_LARGE else -1)
            badness.append(np.where(np.isnan(each), np.inf, np.where(np.isnan(ratio), 0, ratio)))
    order = np.argsort(np.max(badness, axis=0), kind="stable")
    return order[: len(order) - math.floor(zeta * len(order))]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
