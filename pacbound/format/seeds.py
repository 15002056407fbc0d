"""Random numbers that are the same on every machine and in every version.

Torch's generators differ by device and release, and NumPy's `Generator` promises nothing. PCG64's raw
stream is guaranteed, so whatever a verifier must reproduce is derived from it, in float64.
"""

import hashlib
import math

import numpy as np
import scipy

# Splits and subsets use this seed whatever --seed is, so that there is no choice of split to pay for.
SPLIT_SEED = 0


class Stream:
    """Draws for one purpose. Streams with different purposes are independent."""

    def __init__(self, seed: int, purpose: str) -> None:
        digest = hashlib.sha256(f"{seed}/{purpose}".encode()).digest()
        self._source = np.random.PCG64(int.from_bytes(digest[:16], "big"))

    def uniform(self, *shape: int) -> np.ndarray:
        """Values strictly between 0 and 1."""
        raw = self._source.random_raw(math.prod(shape))
        # In place: 52 random bits under the exponent of 1.0 make a float between 1 and 2.
        raw >>= np.uint64(12)
        raw |= np.float64(1).view(np.uint64)
        values = raw.view(np.float64)
        values -= 1 - 2.0**-53
        return values.reshape(shape)

    def normal(self, *shape: int) -> np.ndarray:
        values = self.uniform(*shape)
        return scipy.special.ndtri(values, out=values)

    def permutation(self, size: int) -> np.ndarray:
        # Each key carries its index in its low bits: there are no ties, so every sort agrees, and it runs in place.
        index_mask = np.uint64((1 << size.bit_length()) - 1)
        keys = self._source.random_raw(size)
        keys &= ~index_mask
        keys |= np.arange(size, dtype=np.min_scalar_type(size))
        keys.sort()
        keys &= index_mask
        return keys.view(np.int64)

    def sample(self, count: int, size: int) -> np.ndarray:
        """At most `size` different numbers below `count`, in order."""
        return np.sort(self.permutation(count)[:size])

    def orthonormal(self, rows: int, columns: int) -> np.ndarray:
        """Uniformly random orthonormal columns. The first k do not depend on how many are asked for."""
        q, r = np.linalg.qr(self.normal(columns, rows).T)
        return q * np.sign(np.diagonal(r))
