"""Writing a message. Only the decoder is frozen: any bits that decode will do."""

import base64
import bisect

import constriction
import numpy as np

from pacbound.format.messages import MESSAGES, Opening
from pacbound.format.messages.bits import from_bytes, to_bytes
from pacbound.format.messages.codebooks import Codebook, Grid, Quantized
from pacbound.format.messages.in_subspace import DIM_ORDER, Header
from pacbound.format.messages.symbols import CATEGORICAL, Counts, range_decoder
from pacbound.format.messages.threshold import THRESHOLD_BITS
from pacbound.format.messages.tree import Path
from pacbound.format.models import MODELS
from pacbound.format.projectors import PROJECTORS

_CHUNK = 1 << 14


def encode(opening: Opening, header: Header, quantized: Quantized | Path) -> str:
    if (count := len(quantized.coordinates)) != header.dim:
        raise ValueError(f"The header promises {header.dim} symbols, not {count}.")
    if isinstance(quantized, Path):
        return _opening(opening) + _kind("tree") + _header(header) + quantized.bits
    symbols = encode_symbols(quantized.symbols, quantized.levels, isinstance(quantized.codebook, Grid))
    return (
        _opening(opening)
        + (_kind("shaped") if header.shaped else "1")
        + _header(header)
        + _codebook(quantized.codebook)
        + symbols
    )


def _header(header: Header) -> str:
    names = MODELS.kinds[header.model].options + PROJECTORS.kinds[header.projector].options
    parts = [
        natural(list(MODELS.kinds).index(header.model), 1),
        natural(list(PROJECTORS.kinds).index(header.projector)),
        *(natural(header.options[name]) for name in names),
        natural(header.dim - 1, DIM_ORDER),
        natural(header.seed),
    ]
    return "".join(parts)


def encode_unchanged(opening: Opening) -> str:
    return _opening(opening) + "0"


def _opening(opening: Opening) -> str:
    return natural(opening.prior_index) + "".join(natural(fact, 1) for fact in opening.facts)


def _codebook(codebook: Codebook | Grid) -> str:
    if isinstance(codebook, Grid):
        return "1" + natural(codebook.reach, 2) + signed(codebook.exponent)
    return "0" + natural(len(codebook.values) - 1, 2) + from_bytes(codebook.values.astype(">f2").tobytes())


def fixed(value: int, width: int) -> str:
    return format(value, f"0{width}b") if width else ""


def natural(value: int, order: int = 0) -> str:
    """The exponential-Golomb code of a number from 0 up. Order 0 is Elias gamma of value + 1."""
    if value < 0:
        raise ValueError(f"{value} is negative.")
    digits = format(value + (1 << order), "b")
    return "0" * (len(digits) - 1 - order) + digits


def signed(value: int, order: int = 0) -> str:
    return natural(2 * value - 1 if value > 0 else -2 * value, order)


def encode_symbols(symbols: np.ndarray, levels: int, mirrored: bool) -> str:
    """A short bit string that decodes to the symbols once zeros are appended."""
    if levels == 1:
        return ""
    chunks = np.split(symbols.astype(np.int32), range(_CHUNK, len(symbols), _CHUNK))
    encoder, model = constriction.stream.queue.RangeEncoder(), Counts(levels, mirrored)
    for chunk in chunks:
        encoder.encode(chunk, CATEGORICAL, _weights_before(model, chunk))
    words = from_bytes(encoder.get_compressed().astype(">u4").tobytes())

    def decodes(candidate: str) -> bool:
        decoder, model = range_decoder(candidate), Counts(levels, mirrored)
        try:
            return all(np.array_equal(decoder.decode(CATEGORICAL, _weights_before(model, c)), c) for c in chunks)
        except AssertionError:
            return False

    def shortened(length: int) -> str | None:
        # The coder writes whole words, but any point of its final interval will do: round down, or up.
        value = int("0" + words[:length], 2)
        candidates = (fixed(v, length) for v in (value, value + 1) if v < 1 << length)
        return next(filter(decodes, candidates), None)

    lengths = range(max(0, len(words) - 64), len(words))
    first = bisect.bisect_left(lengths, True, key=lambda length: shortened(length) is not None)
    return (shortened(lengths.start + first) or "").rstrip("0")


def _weights_before(model: Counts, symbols: np.ndarray) -> np.ndarray:
    """The model's weights before each symbol, which it then has seen. They are multiples of 1/4, so sums are exact."""
    increments = model.increments[symbols]
    after = model.weights + increments.cumsum(axis=0)
    model.weights = after[-1:].copy()
    return after - increments


def encode_threshold(opening: Opening, positive: int, threshold: int) -> str:
    """`threshold` is a place in the format's list of them."""
    return _opening(opening) + _kind("threshold") + natural(positive) + fixed(threshold, THRESHOLD_BITS)


def encode_constant(opening: Opening, answer: int) -> str:
    return _opening(opening) + _kind("constant") + natural(answer)


def _kind(name: str) -> str:
    """For all but the first two kinds."""
    return "0" + natural(list(MESSAGES.kinds).index(name) - 2)


def to_base64(bits: str) -> str:
    return base64.b64encode(to_bytes(bits)).decode()
