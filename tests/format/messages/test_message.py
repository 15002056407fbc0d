import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammaln

from pacbound.format.messages import Opening, bits, decode
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.codebooks import Codebook, Grid, Quantized
from pacbound.format.messages.in_subspace import Header
from pacbound.format.messages.symbols import decode_symbols
from pacbound.format.messages.unchanged import Unchanged
from pacbound.format.models import MODELS
from pacbound.format.projectors import PROJECTORS
from pacbound.format.support.errors import InputError
from pacbound.training.encoding import encode, encode_symbols, encode_unchanged, natural, to_base64


@st.composite
def messages(draw):
    model, projector = draw(st.sampled_from(list(MODELS.kinds))), draw(st.sampled_from(list(PROJECTORS.kinds)))
    floats = st.lists(st.floats(width=16, allow_nan=False, allow_infinity=False), min_size=1, max_size=20)
    grids = st.builds(Grid, st.integers(0, 20), st.integers(-100, 100))
    codebook = draw(grids | floats.map(lambda values: Codebook(np.array(values, np.float16))))
    chosen = draw(st.lists(st.integers(0, len(codebook.values) - 1), min_size=1, max_size=200))
    options = {
        name: draw(st.integers(0, 500)) for name in MODELS.kinds[model].options + PROJECTORS.kinds[projector].options
    }
    opening = Opening(draw(st.integers(0, 9)), tuple(draw(st.lists(st.integers(0, 1000), max_size=2))))
    header = Header(model, projector, len(chosen), draw(st.integers(0, 2**32)), options)
    return opening, header, Quantized(codebook, np.array(chosen))


@settings(max_examples=300)
@given(messages())
def test_round_trip(message):
    opening, header, quantized = message
    sent = encode(opening, header, quantized)
    received = decode(bits.from_base64(to_base64(sent), len(sent)), len(opening.facts))
    assert (received.opening, received.header) == (opening, header)
    assert np.array_equal(received.quantized.symbols, quantized.symbols)
    assert np.array_equal(received.quantized.coordinates, quantized.coordinates)
    assert sum(received.breakdown.values()) == len(sent)


def test_pinned_bits():
    chosen = np.array([1, 1, 0, 2, 1, 1, 1, 0, 1, 2, 1, 1])
    table = Quantized(Codebook(np.array([-1, 0, 0.5], np.float16)), chosen)
    assert (
        encode(Opening(), Header("lenet5", "kron-sum", 12, 3), table)
        == "11001000010100010110010001101011110000000000000000000000000000111000000000000110110101000011111"
    )
    grid = Header("scattering", "kron-product", 12, 0, {"size": 1, "mirror": 2, "upright": 0})
    assert (
        encode(Opening(1, (0, 10)), grid, Quantized(Grid(1, -3), chosen))
        == "010100011001101010011110001011111010011101010111001001001"
    )


def test_the_prior_unchanged_takes_two_bits():
    assert encode_unchanged(Opening()) == "10"
    assert isinstance(decode("10"), Unchanged)
    assert len(encode_unchanged(Opening(prior_index=1))) == 4


@pytest.mark.parametrize(
    "sent", ["10" + natural(40), "11" + natural(100, 1), "1110" + natural(6)], ids=["message", "model", "projector"]
)
def test_a_kind_of_a_later_release_is_refused(sent):
    with pytest.raises(InputError, match="of a later release"):
        decode(sent)


@pytest.mark.parametrize("levels, chosen", [(1, [0]), (1, [0] * 50), (5, [3]), (7, [2] * 99), (4, [0, 3, 3, 0])])
def test_one_coordinate_one_level_and_unused_levels(levels, chosen):
    quantized = Quantized(Codebook(np.arange(levels, dtype=np.float16)), np.array(chosen))
    assert decode(encode(Opening(), Header("linear", dim=len(chosen)), quantized)).quantized.symbols.tolist() == chosen


@pytest.mark.parametrize("count", [300, 40_000])
def test_the_length_is_within_two_bits_of_the_ideal(count):
    chosen = np.random.default_rng(count).choice(4, count, p=[0.1, 0.7, 0.15, 0.05])
    nats = gammaln(count + 2) - gammaln(2) - (gammaln(np.bincount(chosen) + 0.5) - gammaln(0.5)).sum()
    payload = encode_symbols(chosen, 4, mirrored=False)
    # The coder's probabilities have 24 bits, which costs a little for each symbol.
    assert len(payload) <= nats / math.log(2) + 2 + count / 5000
    assert np.array_equal(decode_symbols(payload, count, 4, mirrored=False), chosen)


def test_a_codebook_outside_float16_cannot_be_sent():
    for values in (np.array([1e6]), np.array([np.inf], np.float16), np.array([0.1], np.float32)):
        with pytest.raises(MessageError):
            Codebook(values)


@settings(max_examples=500)
@given(st.text("01", min_size=2, max_size=120), st.sampled_from(["", "11", "11111", "1111110000101" + "1"]))
def test_any_bits_decode_or_are_refused(garbage, opening):
    try:
        decoded = decode(opening + garbage)
    except InputError:
        return
    assert sum(decoded.lengths()["breakdown"].values()) == len(opening + garbage)


def test_absurd_sizes_are_refused_before_allocating():
    with pytest.raises(MessageError, match="dimension"):
        decode("11" + "11" + "1" + natural(10**12, 7) + "1")


def test_bits_beyond_the_stated_length_are_refused():
    for length in (3, 12, 40):
        with pytest.raises(MessageError):
            bits.from_base64(to_base64("1011011101111"), length)
