"""Counter-based random numbers."""

import math

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob

# Random123's tests/kat_vectors for philox4x32 with 10 rounds: counter, key, result.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def test_philox_gives_the_published_answers(device):
    @ob.kernel
    def words(out, inputs):
        for i in ob.parallel(len(inputs)):
            for k, word in enumerate(ob.random.bits(inputs[i, 0], inputs[i, 1], inputs[i, 2])):
                out[i, k] = word

    inputs = [[k[0] | k[1] << 32, c[2] | c[3] << 32, c[0] | c[1] << 32] for c, k, _ in KNOWN_ANSWERS]
    answers = [answer for _, _, answer in KNOWN_ANSWERS]
    assert_identical(filled(device, words, (21, 4), np.uint32, np.array(inputs * 7, np.uint64)), answers * 7)
    assert [ob.random.bits(*row) for row in inputs] == answers


@ob.kernel
def draw(out, seed):
    for i in ob.parallel(out.shape[1]):
        out[0, i] = ob.random.uniform(seed, i)
        out[1, i] = ob.random.normal(seed, i, 1)


@pytest.mark.parametrize("seed", [0, 12345, -1])
def test_draws_have_the_same_bits_as_in_plain_python(device, seed):
    expected = [[ob.random.uniform(seed, i) for i in range(67)], [ob.random.normal(seed, i, 1) for i in range(67)]]
    assert_identical(filled(device, draw, (2, 67), float, seed), expected)


def test_draws_follow_their_distributions(device):
    n = 300 if device.interpreted else 200_000
    uniform, normal = filled(device, draw, (2, n), float, 7)
    assert 0 <= uniform.min() and uniform.max() < 1
    for quantiles in (uniform, [(1 + math.erf(z / math.sqrt(2))) / 2 for z in normal]):
        distance = np.abs(np.sort(quantiles) - (np.arange(n) + 0.5) / n).max()
        assert distance < 1.95 / math.sqrt(n)  # Kolmogorov and Smirnov's bound at the 0.1% level


@pytest.mark.parametrize("low, high", [(0, 6), (-5, -4), (-(2**63), 2**63 - 1), (7, 3 * 2**40)])
def test_an_integer_is_the_bits_as_a_fraction_of_the_range(device, low, high):
    @ob.kernel
    def integers(out, low, high):
        for i in ob.parallel(len(out)):
            out[i] = ob.random.integer(5, i, 2, low, high)

    fractions = [int.from_bytes(np.array(ob.random.bits(5, i, 2), ">u4").tobytes()) for i in range(37)]
    expected = [low + (fraction * (high - low) >> 128) for fraction in fractions]
    assert filled(device, integers, 37, np.int64, low, high).tolist() == expected
    assert [ob.random.integer(5, i, 2, low, high) for i in range(37)] == expected
