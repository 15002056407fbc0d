"""Whether two sets of rows have more in common than independent draws from one source would."""

import numpy as np
import scipy

# Either of two tests may report an overlap, so each gets half of 0.001.
_LEVEL = 0.0005
# Real splits are not quite random, so the odds of a tie may be this many times what the repeats suggest.
_SLACK = 1.5


def unusual_overlap(rows: np.ndarray, others: np.ndarray, *, selected: bool = False) -> int:
    """How many of `rows` equal some row of `others`, or 0 if chance explains it. NaN equals NaN.

    Repeats show how often ties happen by chance, so `rows` must still have theirs. `others` may have been
    oversampled. Pass `selected` if they were picked by their values, as support vectors are.
    """
    if not rows.size or not others.size:
        return 0
    values, which = np.unique(_keys(np.concatenate([rows, others])), return_inverse=True)
    here, there = (np.bincount(part, minlength=len(values)) for part in (which[: len(rows)], which[len(rows) :]))
    found = int(here[there > 0].sum())
    # Whole copies of an array are no further draws.
    here, there = here // np.gcd.reduce(here), there // np.gcd.reduce(there)

    # A row can meet each distinct row of the others, or the rest of its own, and a pair takes two rows.
    odds = _SLACK * 2 * np.count_nonzero(there) / max(int(here.sum()) - 1, 1)
    met, pairs = np.sum((here == 1) & (there > 0)), np.sum(here == 2)
    by_rows = _surprising(int(met), int(pairs), float(odds)) and chance_so_even(here[there > 0]) < _LEVEL
    # Others that lack the repeats which the rows have may have had them removed, and then say nothing of chance.
    usable = not selected and (there.max() > 1 or here[there > 0].max(initial=1) == 1)
    return found if by_rows or (usable and _too_often_shared(here, there)) else 0


def chance_so_even(draws: np.ndarray) -> float:
    """The chance that so many of some fixed values are drawn just once, given how often each was drawn.

    Whatever their probabilities, independent draws give once^2 <= 2 * never * twice on average (Chao, 1984). The test
    is exact at that limit, given the number of values drawn at most twice and the number of their draws.
    """
    never, once, twice = np.bincount(draws, minlength=3)[:3]
    split = np.arange(-(once // 2), min(never, twice) + 1)
    orders = sum(scipy.special.gammaln(count + 1) for count in (never - split, once + 2 * split, twice - split))
    return float(scipy.special.softmax(split * np.log(2 * _SLACK) - orders)[split >= 0].sum())


def _keys(rows: np.ndarray) -> np.ndarray:
    """One sortable value for each row."""
    if rows.dtype.kind == "f":
        # Zeros and NaNs each have several patterns of bits.
        rows = np.where(np.isnan(rows), np.nan, rows + 0)
    elif rows.dtype.kind in "OT":
        numbers: dict[object, int] = {}
        rows = np.array([numbers.setdefault(v if v == v else None, len(numbers)) for v in rows.flat]).reshape(
            rows.shape
        )
    flat = np.ascontiguousarray(rows.reshape(len(rows), -1))
    return flat.view(f"V{flat[0].nbytes}").ravel()


def _surprising(successes: int, failures: int, odds: float) -> bool:
    return bool(successes and scipy.special.bdtrc(successes - 1, successes + failures, odds / (1 + odds)) < _LEVEL)


def _too_often_shared(here: np.ndarray, there: np.ndarray) -> bool:
    """A random split leaves all c copies of a value on one side with a chance of q^c + (1 - q)^c."""
    copies = here + there
    q, repeated = here.sum() / copies.sum(), copies > 1
    apart = np.sum(q ** copies[repeated] + (1 - q) ** copies[repeated])
    shared, total = int(np.sum((here > 0) & (there > 0))), int(repeated.sum())
    # Unequal chances have thinner tails than the binomial with their mean (Hoeffding, 1956).
    return bool(apart > 1e-9) and _surprising(shared, total - shared, _SLACK * (total - apart) / apart)
