"""Coordinates as a message holds them: a symbol for each, and the values that the symbols stand for."""

import math
from dataclasses import dataclass

import numpy as np

from pacbound.format.limits import MAX_LEVELS
from pacbound.format.messages.bits import MessageError, Reader
from pacbound.format.messages.symbols import decode_symbols

STEPS_PER_OCTAVE = 8


@dataclass(frozen=True)
class Codebook:
    """A learned codebook of float16 values."""

    values: np.ndarray

    def __post_init__(self) -> None:
        if self.values.dtype != np.float16 or not np.isfinite(self.values).all():
            raise MessageError("A codebook holds finite float16 values.")


@dataclass(frozen=True)
class Grid:
    """The multiples -reach, ..., reach of the step 2^(exponent / 8)."""

    reach: int
    exponent: int = 0

    @property
    def values(self) -> np.ndarray:
        return np.arange(-self.reach, self.reach + 1) * 2.0 ** (self.exponent / STEPS_PER_OCTAVE)


@dataclass(frozen=True)
class Quantized:
    codebook: Codebook | Grid
    symbols: np.ndarray

    @property
    def levels(self) -> int:
        return len(self.codebook.values)

    @property
    def coordinates(self) -> np.ndarray:
        return self.codebook.values.astype(np.float32)[self.symbols]

    @property
    def estimated_bits(self) -> int:
        """The paper's estimate of the length. No bound uses it."""
        dim, counts = len(self.symbols), np.unique(self.symbols, return_counts=True)[1]
        return math.ceil(counts @ np.log2(dim / counts)) + self.levels * (16 + (dim - 1).bit_length()) + 2


def read_quantized(reader: Reader, dim: int) -> Quantized:
    codebook = _read_codebook(reader)
    return Quantized(codebook, decode_symbols(reader.rest(), dim, len(codebook.values), isinstance(codebook, Grid)))


def _read_codebook(reader: Reader) -> Codebook | Grid:
    if reader.fixed(1):
        reach = reader.natural(2, MAX_LEVELS // 2, "grid reach")
        zigzag = reader.natural(0, 128 * STEPS_PER_OCTAVE, "grid exponent")
        return Grid(reach, (zigzag + 1) // 2 if zigzag % 2 else -(zigzag // 2))
    levels = reader.natural(2, MAX_LEVELS - 1, "number of levels") + 1
    return Codebook(np.array([reader.fixed(16) for _ in range(levels)], np.uint16).view(np.float16))
