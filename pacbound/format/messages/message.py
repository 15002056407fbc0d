"""The message: a header, a codebook and range-coded symbols. docs/report.md gives the layout.

The registries below are part of the format. Append to them; never reorder, remove or redefine an entry.
"""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

from pacbound.format.messages import bits, symbols
from pacbound.format.messages.bits import MessageError
from pacbound.settings import MAX_DIM, MAX_LEVELS

# Each name has a fixed list of options, which are whole numbers. A "declared" model comes from the prior.
MODELS: dict[str, tuple[str, ...]] = {
    "scattering": ("size", "mirror", "upright"),
    "linear": (),
    "declared": ("tune", "kept", "resolution"),
    "additive": (),
    "cnn": ("mirror", "upright"),
    "mlp": (),
    "lenet5": (),
    "resnet20": (),
    "rim": (),
    "transformer": (),
}
PROJECTORS: dict[str, tuple[str, ...]] = {
    "kron-product": (),
    "kron-sum": (),
    "dense": (),
    "conv-filters": ("k", "p"),
    "identity": (),
}
# A declared model's `tune` option, in order. With `kept`, tuning starts from the prior's own last layer.
TUNES = ("head", "all", "norm")
STEPS_PER_OCTAVE = 8
_DIM_ORDER = 7


@dataclass(frozen=True)
class Header:
    """The header. With dim = 0 it says only: the prior, unchanged."""

    model: str = "declared"
    projector: str = "kron-product"
    dim: int = 0
    seed: int = 0
    options: dict[str, int] = field(default_factory=dict)
    # Which of several priors was tried, counting from 0.
    prior_index: int = 0
    # Facts about the data that were read off the certified rows.
    facts: tuple[int, ...] = ()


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
        if not dim:
            return 2
        return math.ceil(counts @ np.log2(dim / counts)) + self.levels * (16 + (dim - 1).bit_length()) + 2


NOTHING = Quantized(Codebook(np.zeros(0, np.float16)), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Decoded:
    header: Header
    quantized: Quantized
    breakdown: dict[str, int]


def encode(header: Header, quantized: Quantized) -> str:
    if len(quantized.symbols) != header.dim:
        raise ValueError(f"The header promises {header.dim} symbols, not {len(quantized.symbols)}.")
    opening = bits.natural(header.prior_index) + "".join(bits.natural(fact, 1) for fact in header.facts)
    if header.dim == 0:
        return opening + "0"
    parts = [
        opening + "1",
        bits.natural(list(MODELS).index(header.model), 1),
        bits.natural(list(PROJECTORS).index(header.projector)),
        *(bits.natural(header.options[name]) for name in MODELS[header.model] + PROJECTORS[header.projector]),
        bits.natural(header.dim - 1, _DIM_ORDER),
        bits.natural(header.seed),
    ]
    payload = symbols.encode(quantized.symbols, quantized.levels, isinstance(quantized.codebook, Grid))
    return "".join(parts) + _encode_codebook(quantized.codebook) + payload


# One certificate's message is decoded by several checks, and a long one takes seconds.
@functools.lru_cache(maxsize=1)
def decode(message: str, charges: int = 0) -> Decoded:
    """`charges` is how many facts the kind of dataset pays for."""
    reader = bits.Reader(message)
    prior_index = reader.natural()
    facts = tuple(reader.natural(1) for _ in range(charges))
    if not reader.fixed(1):
        header = Header(prior_index=prior_index, facts=facts)
        return Decoded(header, NOTHING, {"header": len(message), "codebook": 0, "symbols": 0})

    model, projector = _entry(MODELS, reader.natural(1)), _entry(PROJECTORS, reader.natural())
    options = {name: reader.natural() for name in MODELS[model] + PROJECTORS[projector]}
    dim = _at_most(MAX_DIM, reader.natural(_DIM_ORDER) + 1, "dimension")
    header = Header(model, projector, dim, reader.natural(), options, prior_index, facts)
    end = reader.position
    codebook = _decode_codebook(reader)
    decoded = symbols.decode(reader.rest(), dim, len(codebook.values), isinstance(codebook, Grid))
    breakdown = {"header": end, "codebook": reader.position - end, "symbols": len(message) - reader.position}
    return Decoded(header, Quantized(codebook, decoded), breakdown)


def _encode_codebook(codebook: Codebook | Grid) -> str:
    if isinstance(codebook, Grid):
        return "1" + bits.natural(codebook.reach, 2) + bits.signed(codebook.exponent)
    return "0" + bits.natural(len(codebook.values) - 1, 2) + bits.from_bytes(codebook.values.astype(">f2").tobytes())


def _decode_codebook(reader: bits.Reader) -> Codebook | Grid:
    if reader.fixed(1):
        reach, exponent = _at_most(MAX_LEVELS // 2, reader.natural(2), "grid reach"), reader.signed()
        _at_most(64 * STEPS_PER_OCTAVE, abs(exponent), "grid exponent")
        return Grid(reach, exponent)
    levels = _at_most(MAX_LEVELS, reader.natural(2) + 1, "number of levels")
    return Codebook(np.array([reader.fixed(16) for _ in range(levels)], np.uint16).view(np.float16))


def _entry(registry: dict[str, tuple[str, ...]], index: int) -> str:
    if index >= len(registry):
        raise MessageError("The message names a model or projector that this release does not have.")
    return list(registry)[index]


def _at_most(limit: int, value: int, what: str) -> int:
    if value > limit:
        raise MessageError(f"The message's {what} is {value:,}, and the limit is {limit:,}.")
    return value
