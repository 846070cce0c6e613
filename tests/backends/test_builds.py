"""A stage is built for the facts of its launch, and gives the same answer whichever of them hold."""

import numpy as np
import pytest
from backends.support import translated

import outboard as ob
from outboard.backends.gpu.geometry import Variant
from outboard.backends.gpu.plans import CallFacts, plan
from outboard.compiler.diagnostics import InternalError
from outboard.compiler.gpu_pipeline import generate
from outboard.compiler.ir.gpu_program import Build


@pytest.fixture
def builds(emulator, monkeypatch):
    """The facts of each build from now on."""
    made, build = [], type(emulator)._build

    def noting(self, program, wanted):
        made.extend(set(each.facts) - {"few_items", "one_round"} for each in wanted.values())
        return build(self, program, wanted)

    monkeypatch.setattr(type(emulator), "_build", noting)
    return made


def swap_pairs(out, x):
    for i in ob.parallel(len(out) // 4):
        a, b, c, d = x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = b, a, d, c


unchecked = ob.kernel(checked=False, wraparound=False)
swapping = unchecked(swap_pairs)


@pytest.mark.parametrize(("dtype", "start"), [(np.int16, 0), (np.float32, 0), (np.float32, 1), (np.float64, 1)])
def test_wide_accesses_at_any_alignment(gpu, dtype, start):
    x, out = gpu.array(np.arange(401), dtype)[start : start + 400], gpu.zeros(400, dtype)
    swapping(out, x)
    assert out.numpy().tolist() == [start + (k ^ 1) for k in range(400)]


def test_an_array_is_read_only_and_aligned_only_when_it_is(emulator, builds):
    kernel, x, y = unchecked(swap_pairs), emulator.zeros(41), emulator.zeros(41)
    for out, given in ((y[:40], x[:40]), (y[:8], x[:8]), (y[:40], x[1:]), (x[:40], x[:40])):
        kernel(out, given)
    assert builds == [
        {"aligned_0", "aligned_3", "read_only_3"},
        {"aligned_0", "read_only_3"},
        {"aligned_0", "aligned_3"},
    ]


def test_indices_are_divided_in_32_bits_only_while_they_fit(emulator):
    @ob.kernel
    def fill(a):
        for i, j in ob.parallel(*a.shape):
            a[i, j] = 1

    (stage,) = generate(translated(fill, np.zeros((2, 2))), "cuda")[0].stages
    plans = (plan(stage, items, (), frozenset(), emulator._limits, Variant()) for items in (2**31 - 1, 2**32))
    assert ["few_items" in each.build.facts for each in plans] == [True, False]


def test_the_emulator_refuses_a_wide_access_that_is_not_aligned(emulator, monkeypatch):
    monkeypatch.setattr(CallFacts, "facts", lambda self, stage: frozenset(stage.facts))
    with pytest.raises(InternalError, match="a wide access was not aligned"):
        unchecked(swap_pairs)(emulator.zeros(8), emulator.zeros(9)[1:])


def test_arrays_that_a_loop_swaps_are_never_read_only(emulator, builds):
    @ob.kernel
    def doubling(a, b, steps):
        old, new = a, b
        for _ in range(steps):
            for i in ob.parallel(len(a)):
                new[i] = old[i] + a[i] * 0 + 1
            old, new = new, old

    a, b = emulator.zeros(5), emulator.zeros(5)
    doubling(a, b, 4)
    assert a.numpy().tolist() == [4] * 5 and builds == [set()]


def test_compiling_builds_for_the_place_that_scratch_will_have(emulator, builds):
    @ob.kernel
    def last_of(out, n):
        for team in ob.teams(len(out)):
            few, many = ob.scratch(8, np.int64), ob.scratch(n, np.int64)
            for j in ob.lanes(n):
                many[j] = few[j % 8] = j
            out[team] = many[n - 1]

    last_of.compile(out := emulator.zeros(1, np.int64), 30_000)
    assert [facts & {"on_chip_0", "on_chip_1"} for facts in builds] == [{"on_chip_0"}]
    last_of(out, 30_000)
    assert out[0] == 29_999 and len(builds) == 1


def test_a_stage_with_no_facts_gives_the_same_answer(emulator, monkeypatch):
    @ob.kernel
    def numbering(a):
        for i, j, k in ob.parallel(a.shape[0], a.shape[1], a.shape[2]):
            a[i, j, k] = 100 * i + 10 * j + k

    build = type(emulator)._build
    monkeypatch.setattr(type(emulator), "_build", lambda self, program, _: build(self, program, {0: Build()}))
    numbering(a := emulator.zeros((3, 5, 7)))
    assert (a.numpy() == np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k, a.shape)).all()


def test_the_host_program_wraps_and_nests_as_the_language_does(gpu):
    @ob.kernel
    def steering(counts, n, big):
        k = big * 4 + n
        while True:
            for step in range(0, n, 2):
                if step == 4:
                    continue
                if k < 0 or step > 6:
                    break
                for i in ob.parallel(len(counts)):
                    counts[i] += k // -3 + step
            k -= 5
            if k < -7:
                break

    def expected(k):
        return sum(value // -3 + step for value in range(k, -1, -5) for step in (0, 2, 6))

    steering(counts := gpu.zeros(3, np.int64), np.int8(11), 2**62)
    assert counts.numpy().tolist() == [expected(11)] * 3
