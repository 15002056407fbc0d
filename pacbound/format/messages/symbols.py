"""Symbols are range coded under an adaptive Krichevsky-Trofimov model, which needs no table of counts."""

import constriction
import numpy as np

from pacbound.format.messages import bits
from pacbound.format.messages.bits import MessageError

# Encoder and decoder must agree on `perfect` and on float64 probabilities, or garbage decodes in silence.
CATEGORICAL = constriction.stream.model.Categorical(perfect=False)


class Counts:
    """Counts that start at one half. With `mirrored`, symbols s and levels - 1 - s share a count."""

    def __init__(self, levels: int, mirrored: bool) -> None:
        symbols = np.arange(levels)
        group = np.minimum(symbols, symbols[::-1]) if mirrored else symbols
        same = group[:, None] == group
        self.increments = same / same.sum(axis=1)  # row s: what seeing s adds to each symbol's weight
        self.weights = np.diagonal(self.increments)[None] / 2


def decode_symbols(payload: str, count: int, levels: int, mirrored: bool) -> np.ndarray:
    symbols = np.zeros(count, np.int64)
    if levels > 1:
        decoder, model = range_decoder(payload), Counts(levels, mirrored)
        try:
            for i in range(count):
                symbols[i] = symbol = decoder.decode(CATEGORICAL, model.weights)[0]
                model.weights += model.increments[symbol]
        except AssertionError as error:
            raise MessageError("The message's symbols do not decode.") from error
    return symbols


def range_decoder(payload: str) -> constriction.stream.queue.RangeDecoder:
    # The decoder reads zeros once the words run out.
    words = np.frombuffer(bits.to_bytes(payload + "0" * 64, multiple=4), ">u4")
    return constriction.stream.queue.RangeDecoder(words.astype(np.uint32))
