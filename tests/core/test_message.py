import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammaln

from pacbound.format.messages import bits, symbols
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import (
    MODELS,
    NOTHING,
    PROJECTORS,
    Codebook,
    Grid,
    Header,
    Quantized,
    decode,
    encode,
)


@st.composite
def messages(draw):
    model, projector = draw(st.sampled_from(list(MODELS))), draw(st.sampled_from(list(PROJECTORS)))
    floats = st.lists(st.floats(width=16, allow_nan=False, allow_infinity=False), min_size=1, max_size=20)
    grids = st.builds(Grid, st.integers(0, 20), st.integers(-100, 100))
    codebook = draw(grids | floats.map(lambda values: Codebook(np.array(values, np.float16))))
    chosen = draw(st.lists(st.integers(0, len(codebook.values) - 1), min_size=1, max_size=200))
    options = {name: draw(st.integers(0, 500)) for name in MODELS[model] + PROJECTORS[projector]}
    charged = tuple(draw(st.lists(st.integers(0, 1000), max_size=2)))
    header = Header(
        model, projector, len(chosen), draw(st.integers(0, 2**32)), options, draw(st.integers(0, 9)), charged
    )
    return header, Quantized(codebook, np.array(chosen))


@settings(max_examples=300)
@given(messages())
def test_round_trip(message):
    header, quantized = message
    sent = encode(header, quantized)
    received = decode(bits.from_base64(bits.to_base64(sent), len(sent)), len(header.facts))
    assert received.header == header
    assert np.array_equal(received.quantized.symbols, quantized.symbols)
    assert np.array_equal(received.quantized.coordinates, quantized.coordinates)
    assert sum(received.breakdown.values()) == len(sent)


def test_pinned_bits():
    chosen = np.array([1, 1, 0, 2, 1, 1, 1, 0, 1, 2, 1, 1])
    table = Quantized(Codebook(np.array([-1, 0, 0.5], np.float16)), chosen)
    assert (
        encode(Header("lenet5", "kron-sum", 12, 3), table)
        == "11001000010100010110010001101011110000000000000000000000000000111000000000000110110101000011111"
    )
    grid = Header("scattering", "kron-product", 12, 0, {"size": 1, "mirror": 2, "upright": 0}, 1, (0, 10))
    assert encode(grid, Quantized(Grid(1, -3), chosen)) == "010100011001101010011110001011111010011101010111001001001"


def test_the_prior_unchanged_takes_two_bits():
    assert encode(Header(), NOTHING) == "10"
    assert decode("10").header.dim == 0
    assert len(encode(Header(prior_index=1), NOTHING)) == 4


@pytest.mark.parametrize("levels, chosen", [(1, [0]), (1, [0] * 50), (5, [3]), (7, [2] * 99), (4, [0, 3, 3, 0])])
def test_one_coordinate_one_level_and_unused_levels(levels, chosen):
    quantized = Quantized(Codebook(np.arange(levels, dtype=np.float16)), np.array(chosen))
    assert decode(encode(Header("linear", dim=len(chosen)), quantized)).quantized.symbols.tolist() == chosen


@pytest.mark.parametrize("count", [300, 40_000])
def test_the_length_is_within_two_bits_of_the_ideal(count):
    chosen = np.random.default_rng(count).choice(4, count, p=[0.1, 0.7, 0.15, 0.05])
    nats = gammaln(count + 2) - gammaln(2) - (gammaln(np.bincount(chosen) + 0.5) - gammaln(0.5)).sum()
    payload = symbols.encode(chosen, 4, mirrored=False)
    # The coder's probabilities have 24 bits, which costs a little for each symbol.
    assert len(payload) <= nats / math.log(2) + 2 + count / 5000
    assert np.array_equal(symbols.decode(payload, count, 4, mirrored=False), chosen)


def test_a_codebook_outside_float16_cannot_be_sent():
    for values in (np.array([1e6]), np.array([np.inf], np.float16), np.array([0.1], np.float32)):
        with pytest.raises(MessageError):
            Codebook(values)


@settings(max_examples=500)
@given(st.text("01", min_size=2, max_size=120), st.sampled_from(["", "11", "11111", "1111110000101" + "1"]))
def test_any_bits_decode_or_are_refused(garbage, opening):
    try:
        decoded = decode(opening + garbage)
    except MessageError:
        return
    assert len(decoded.quantized.coordinates) == decoded.header.dim


def test_absurd_sizes_are_refused_before_allocating():
    with pytest.raises(MessageError, match="dimension"):
        decode("11" + "11" + "1" + bits.natural(10**12, 7) + "1")


def test_bits_beyond_the_stated_length_are_refused():
    for length in (3, 12, 40):
        with pytest.raises(MessageError):
            bits.from_base64(bits.to_base64("1011011101111"), length)
