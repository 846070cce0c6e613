"""Integers at and past 64 bits, and hashes as people write them, against plain Python."""

import math

import numpy as np
import pytest
from conformance.support import assert_as_python

import outboard as ob

MASK = 2**64 - 1


def test_integer_constants_are_exact(device):
    @ob.kernel
    def constants(out, m, s):
        out[0], out[1], out[2] = m * 6 * 10**23, s / 2**64, math.sqrt(0 - -(10**30))
        out[3], out[4] = s * 10**20, (2**64 - 1) % 1000 + (1 << 70 >> 68) + (-(2**63) < s)
        return 10**23 // 10**20

    assert_as_python(device, constants, np.zeros(5), 2.0, 12345)


def test_a_constant_past_64_bits_is_no_integer():
    @ob.kernel
    def remainder(s):
        return s % 2**64

    @ob.kernel
    def stored(out):
        out[0] = 10**23

    for kernel, argument in ((remainder, 5), (stored, np.zeros(1, int))):
        with pytest.raises(ob.CompileError, match="needs (65|77) bits"):
            kernel(argument)


def test_masked_hashes_and_large_seeds(device):
    @ob.kernel
    def generators(uniform, digits, seed):
        for i in ob.parallel(len(uniform)):
            s = (seed + i) & MASK
            for _ in range(3):
                s = (s * 6364136223846793005 + 1442695040888963407) & 0xFFFFFFFFFFFFFFFF
            z = ((s ^ (s >> 30)) * 0xBF58476D1CE4E5B9) & ((1 << 64) - 1)
            uniform[i], digits[i] = (z >> 11) / 2**53, z % 1000
        return seed % 10, seed // 7, seed >> 3

    for seed in (5, 2**63 + 5):
        assert_as_python(device, generators, np.zeros(17), np.zeros(17, int), seed)


def test_a_literal_on_another_path_leaves_a_uint32_wrapping(device):
    @ob.kernel
    def xorshift(states):
        for i in ob.parallel(len(states)):
            c = states[i]
            if c == 0:
                c = 1
            c ^= c << 13
            c ^= c >> 17
            states[i] = c ^ c << 5

    assert_as_python(device, xorshift, np.random.default_rng(0).integers(1, 2**32, 21, np.uint32))
