"""A user's own quantizer. Like training, it may look at anything: what it chooses is paid for in the message."""

import math
import uuid
from functools import partial
from typing import Any

import numpy as np

from pacbound.format.data.arrays import as_array
from pacbound.format.limits import MAX_LEVELS
from pacbound.format.messages.codebooks import STEPS_PER_OCTAVE, Codebook, Grid, Quantized
from pacbound.format.names import display_name
from pacbound.format.priors.user import resolve
from pacbound.format.support.errors import InputError, users_code
from pacbound.training.quantizers.base import Quantizer


def own_quantizer(given: Any) -> type[Quantizer]:
    name = display_name(given)
    with users_code(f"Loading {name}"):
        function = resolve(given)

    class Own(Quantizer):
        def quantize(self) -> Quantized:
            message, z = partial(_as_message, self.problem.dim), self.trained.z.numpy().copy()
            with users_code(f"Running {name}"):
                return message(*function(z, self.options.levels, lambda *choice: self.problem.score(message(*choice))))

    # The code may have been edited, so checkpoints are keyed by a name that no other run has.
    Own.__qualname__ = uuid.uuid4().hex
    Own.__module__, _, Own.__name__ = name.rpartition(":")
    return Own


def _as_message(dim: int, codebook: Any, symbols: Any) -> Quantized:
    values, symbols = as_array(codebook, "The codebook").astype(np.float64), as_array(symbols, "The symbols")
    if values.ndim != 1 or not 1 <= len(values) <= MAX_LEVELS or not (abs(values) <= np.finfo(np.float16).max).all():
        raise InputError(f"A quantizer's codebook must be 1 to {MAX_LEVELS} finite values in the range of float16.")
    if symbols.shape != (dim,) or not np.isin(symbols, range(len(values))).all():
        raise InputError(f"A quantizer must give {dim:,} symbols, each an index into its codebook of {len(values)}.")
    symbols, reach = symbols.astype(np.int64), len(values) // 2
    if len(values) % 2 and reach and values[reach + 1] > 2.0**-64:
        # A grid costs a few bits, and a listed value costs 16.
        grid = Grid(reach, round(STEPS_PER_OCTAVE * math.log2(values[reach + 1])))
        if np.allclose(grid.values, values, rtol=1e-4, atol=0):
            return Quantized(grid, symbols)
    return Quantized(Codebook(values.astype(np.float16)), symbols)
