"""Range coding of symbols under an adaptive Krichevsky-Trofimov model, which needs no table of counts."""

import bisect

import constriction
import numpy as np

from pacbound.format.messages import bits
from pacbound.format.messages.bits import MessageError

# Encoder and decoder must agree on `perfect` and on float64 probabilities, or garbage decodes in silence.
_CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
_CHUNK = 1 << 14


class _Model:
    """Counts that start at one half. With `mirrored`, symbols s and levels - 1 - s share a count."""

    def __init__(self, levels: int, mirrored: bool) -> None:
        symbols = np.arange(levels)
        self._group = np.minimum(symbols, symbols[::-1]) if mirrored else symbols
        same = self._group[:, None] == self._group
        self._increments = same / same.sum(axis=1)  # row s: what seeing s adds to each symbol's weight
        self.weights = np.diagonal(self._increments)[None] / 2

    def see(self, symbol: int) -> None:
        self.weights += self._increments[symbol]

    def see_all(self, symbols: np.ndarray) -> np.ndarray:
        """The weights before each symbol. They are multiples of 1/4, so the sums are exact."""
        increments = self._increments[symbols]
        after = self.weights + increments.cumsum(axis=0)
        self.weights = after[-1:].copy()
        return after - increments


def encode(symbols: np.ndarray, levels: int, mirrored: bool) -> str:
    """A short bit string that decodes to the symbols once zeros are appended."""
    if levels == 1:
        return ""
    chunks = np.split(symbols.astype(np.int32), range(_CHUNK, len(symbols), _CHUNK))
    encoder, model = constriction.stream.queue.RangeEncoder(), _Model(levels, mirrored)
    for chunk in chunks:
        encoder.encode(chunk, _CATEGORICAL, model.see_all(chunk))
    words = bits.from_bytes(encoder.get_compressed().astype(">u4").tobytes())

    def decodes(candidate: str) -> bool:
        decoder, model = _decoder(candidate), _Model(levels, mirrored)
        try:
            return all(np.array_equal(decoder.decode(_CATEGORICAL, model.see_all(c)), c) for c in chunks)
        except AssertionError:
            return False

    def shortened(length: int) -> str | None:
        # The coder writes whole words, but any point of its final interval will do: round down, or up.
        value = int("0" + words[:length], 2)
        candidates = (bits.fixed(v, length) for v in (value, value + 1) if v < 1 << length)
        return next(filter(decodes, candidates), None)

    lengths = range(max(0, len(words) - 64), len(words))
    first = bisect.bisect_left(lengths, True, key=lambda length: shortened(length) is not None)
    return (shortened(lengths.start + first) or "").rstrip("0")


def decode(payload: str, count: int, levels: int, mirrored: bool) -> np.ndarray:
    symbols = np.zeros(count, np.int64)
    if levels > 1:
        decoder, model = _decoder(payload), _Model(levels, mirrored)
        try:
            for i in range(count):
                symbols[i] = symbol = decoder.decode(_CATEGORICAL, model.weights)[0]
                model.see(symbol)
        except AssertionError as error:
            raise MessageError("The message's symbols do not decode.") from error
    return symbols


def _decoder(payload: str) -> constriction.stream.queue.RangeDecoder:
    # The decoder reads zeros once the words run out.
    words = np.frombuffer(bits.to_bytes(payload + "0" * 64, multiple=4), ">u4")
    return constriction.stream.queue.RangeDecoder(words.astype(np.uint32))
