"""Coordinates as a path through a fixed tree of Gaussian values. Each bit of the message is a turn."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from pacbound.format.messages.bits import MessageError, Reader
from pacbound.format.messages.in_subspace import InSubspace

TABLE_BITS, MOST_RATE = 12, 6
TABLE = np.float32([NormalDist().inv_cdf((place + 0.5) / (1 << TABLE_BITS)) for place in range(1 << TABLE_BITS)])


def widths(dim: int, bits: int) -> list[int]:
    """How many bits each coordinate gets. The first ones get half as many again as the last."""
    return np.diff([bits * at * (6 * dim - at) // (5 * dim * dim) for at in range(dim + 1)]).tolist()


def branch(state: Any, turn: Any, width: int) -> tuple[Any, Any]:
    """A place in the table, and the next state. The turn picks a part of the table, and the state a place in it."""
    rest = TABLE_BITS - width
    place = (turn << rest) + ((state >> 8) & ((1 << rest) - 1))
    return place, ((state ^ (state >> 15)) * 1664525 + turn * 40503 + 1013904223) & 0xFFFFFFFF


@dataclass(frozen=True)
class Path:
    dim: int
    bits: str
    levels = len(TABLE)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The path starts at the last coordinate."""
        reader, state, places = Reader(self.bits), 1, []
        for width in reversed(widths(self.dim, len(self.bits))):
            place, state = branch(state, reader.fixed(width), width)
            places.append(place)
        return TABLE[places[::-1]]

    @property
    def estimated_bits(self) -> int:
        return len(self.bits)


class InTree(InSubspace):
    def _read(self, reader: Reader) -> Path:
        if len(reader.rest()) > MOST_RATE * self.header.dim:
            raise MessageError("The message has too many bits for its coordinates.")
        return Path(self.header.dim, reader.rest())
