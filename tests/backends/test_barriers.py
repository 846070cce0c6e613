"""The compiler places the barriers that are needed and no others, and cuda-emulator notices when one is missing."""

import re

import numpy as np
import pytest
from diagnostics.support import need

import outboard as ob
from outboard.backends.emulator.device import Emulator
from outboard.backends.gpu import plans
from outboard.backends.gpu.geometry import Geometry
from outboard.compiler.diagnostics import InternalError

unchecked = ob.kernel(checked=False)  # or a team would also vote on whether a check failed
BARRIER = "__syncthreads();"
N = 64


def read_after_write(out, x):
    for team in ob.teams(len(out)):
        for j in ob.lanes(N):
            x[team, j] = j
        for j in ob.lanes(N):
            out[team, j] = x[team, N - 1 - j]


def write_after_read(out, x):
    for team in ob.teams(len(out)):
        first = x[team, 0]
        for j in ob.lanes(N):
            x[team, j] = first + 1 + j


def around_a_loop(out, x):
    for team in ob.teams(len(out)):
        for step in range(len(x)):
            for j in ob.lanes(N):
                out[team, (j + 33 * step) % N] = 2 * out[team, (j + 33 * step) % N] + j


def reduction_in_a_loop(out, x):
    for team in ob.teams(len(out)):
        last = 0.0
        for step in range(len(x)):
            total = 0.0
            for j in ob.lanes(N):
                total += x[step, j] + last
            last = total % 17
        for j in ob.lanes(N):
            out[team, j] = last


def broadcast(out, x):
    for team in ob.teams(len(out)):
        x[team, 0] += 1
        ticket = ob.atomic_add(x, (team, 1), 1.0)
        for j in ob.lanes(N):
            out[team, j] = ticket


def outcome(device, kernel):
    out, x = device.zeros((6, N)), device.array(np.arange(6.0 * N).reshape(6, N) % 13 + 1)
    kernel(out, x)
    return out.numpy().tolist(), x.numpy().tolist()


def edit_text(monkeypatch, device, change):
    load = type(device)._load

    def edited(self, program):
        return load(self, program._replace(text=change(program.text)))

    monkeypatch.setattr(type(device), "_load", edited)
    monkeypatch.setenv("OUTBOARD_NVRTC_ARCHS", "")


def without_barrier(number):
    def change(text):
        parts = text.split(BARRIER)
        return BARRIER.join(parts[: number + 1]) + BARRIER.join(parts[number + 1 :])

    return change


@pytest.mark.parametrize(
    ("function", "needed"),
    [
        (read_after_write, [True]),
        (write_after_read, [True]),
        (around_a_loop, [True]),
        (reduction_in_a_loop, [True, True]),
        (broadcast, [False, True]),  # the first matters only when a block goes on to another team
    ],
)
def test_each_barrier_is_needed_and_the_emulator_catches_its_loss(emulator, monkeypatch, function, needed):
    expected = outcome(ob.device("debug"), unchecked(function))
    assert outcome(emulator, unchecked(function)) == expected
    source = unchecked(function).show(emulator.zeros((6, N)), emulator.zeros((6, N)))
    caught = []
    for number in range(source.count(BARRIER)):
        with monkeypatch.context() as patch:
            edit_text(patch, emulator, without_barrier(number))
            caught.append(outcome(emulator, unchecked(function)) != expected)
    assert caught == needed


@pytest.mark.parametrize(
    ("name", "value"), [("OUTBOARD_CXX", "clang++-19"), ("OUTBOARD_CXXFLAGS", "-DOB_PORTABLE_FIBERS")]
)
def test_the_emulator_with_clang_and_with_the_fibers_of_other_cpus(monkeypatch, name, value):
    need("clang++-19")
    monkeypatch.setenv(name, value)
    kernel = ob.kernel(reduction_in_a_loop)
    assert outcome(Emulator(), kernel) == outcome(ob.device("debug"), kernel)


def test_separate_scratch_arrays_need_no_barrier_between_them(emulator):
    @ob.kernel
    def fill_two(out):
        for team in ob.teams(len(out)):
            a, b = ob.scratch(N, np.float64), ob.scratch(N, np.float64)
            for j in ob.lanes(N):
                a[j] = j
            for j in ob.lanes(N):
                b[j] = 2 * j
            for j in ob.lanes(N):
                out[team, j] = a[N - 1 - j] + b[N - 1 - j]

    out = emulator.zeros((2, N))
    fill_two(out)
    assert (out.numpy() == 3 * np.arange(N)[::-1]).all()
    # One before the reads, and one before the next team of the same block writes again.
    assert fill_two.show(out).count(BARRIER) == 2


def test_a_serial_loop_of_writes_needs_no_barrier(emulator):
    @unchecked
    def running_sum(a):
        for team in ob.teams(len(a)):
            for j in ob.lanes(N):
                a[team, j] = 1
            for j in range(1, a.shape[1]):
                a[team, j] += a[team, j - 1]

    a = emulator.zeros((2, N))
    running_sum(a)
    assert (a.numpy() == np.arange(1, N + 1)).all()
    assert running_sum.show(a).count(BARRIER) == 1


def test_a_barrier_that_only_some_threads_reach_is_reported(emulator, monkeypatch):
    edit_text(monkeypatch, emulator, lambda text: text.replace(BARRIER, f"if (threadIdx.x != 5) {BARRIER}"))
    with pytest.raises(InternalError, match="barrier that others did not reach"):
        outcome(emulator, unchecked(read_after_write))


def test_a_shuffle_that_a_thread_misses_is_reported(emulator, monkeypatch):
    edit_text(monkeypatch, emulator, lambda text: re.sub("= ob::shuf", "= threadIdx.x == 5 ? 0 : ob::shuf", text))
    with pytest.raises(InternalError, match="missed a shuffle"):
        outcome(emulator, ob.kernel(reduction_in_a_loop))


@unchecked
def sum_of_scratch(out, size, written):
    for team in ob.teams(len(out)):
        values, total = ob.scratch(size, np.float64), 0.0
        for j in ob.lanes(written):
            values[j] = 1
        for j in ob.lanes(size):
            total += values[j]
        out[team] = total


@pytest.mark.parametrize("size", [100, 30_000], ids=["shared", "global"])
def test_a_read_of_unset_scratch_gives_nan(emulator, size):
    out = emulator.zeros(3)
    sum_of_scratch(out, size, size)
    assert out.numpy().tolist() == [size] * 3
    sum_of_scratch(out, size, size - 1)
    assert np.isnan(out.numpy()).all()


def test_a_write_past_the_scratch_is_reported(emulator):
    with pytest.raises(IndexError, match="past the end of its `ob.scratch`"):
        sum_of_scratch(emulator.zeros(3), 64, 65)


def test_an_empty_array_is_poisoned(emulator):
    assert np.isnan(emulator.empty(100).numpy()).all()


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [
        (Geometry(2**31, 32, 1024), "2147483648 blocks"),
        (Geometry(1, 288, 1024), "288 threads"),
        (Geometry(1, 32, 164 * 1024), "167936 bytes of shared memory"),
    ],
)
def test_the_emulator_holds_a_launch_to_cudas_limits(emulator, monkeypatch, shape, complaint):
    monkeypatch.setattr(plans, "geometry", lambda *args: shape)
    with pytest.raises(InternalError, match=complaint):
        ob.kernel(sum_of_scratch.__wrapped__)(emulator.zeros(3), 10, 10)


def test_large_shared_memory_needs_the_opt_in(emulator, monkeypatch):
    monkeypatch.setattr(type(emulator), "_allow_shared", lambda *args: None)
    with pytest.raises(InternalError, match="bytes of shared memory; it allows 0 to 49152"):
        ob.kernel(sum_of_scratch.__wrapped__)(emulator.zeros(3), 7000, 7000)
