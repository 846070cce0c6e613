"""How a kernel is cut into launches, and that the serial code between them keeps its meaning."""

import math

import numpy as np
import pytest
from backends.support import counting

import outboard as ob
from outboard.backends.gpu import plans


def agrees_with_debug(device, kernel, *args):
    """The arguments hold small whole numbers, so every order of a sum gives the same bits."""
    outcomes = []
    for where in (device, ob.device("debug")):
        placed = [where.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        result = kernel(*placed)
        outcomes.append((result, [arg.numpy().tolist() for arg in placed if isinstance(arg, ob.Array)]))
    assert outcomes[0] == outcomes[1]


@ob.kernel
def smooth(a, margin, scale):
    if margin < 0:
        return
    first = 2 * margin if scale > 1 else margin
    factor = math.exp(scale - scale) * (scale + 1)
    for row in ob.teams(a.shape[0] - first):
        copy = ob.scratch(a.shape[1] + margin, np.float64)
        for j in ob.lanes(a.shape[1]):
            copy[j] = a[row + first, j]
        for j in ob.lanes(a.shape[1] - 1):
            a[row + first, j] = factor * (copy[j] + copy[j + 1])


def test_a_loop_sized_by_the_arguments_is_one_launch_and_no_copy(gpu, monkeypatch):
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    host = np.arange(700.0).reshape(7, 100)
    agrees_with_debug(gpu, smooth, host, 1, 2.0)
    a = gpu.array(host)
    with counting(gpu) as made:
        smooth(a, 1, 2.0)
        smooth(a, -1, 2.0)
        smooth(a, 7, 2.0)
    assert made == {"launch": 1}


@ob.kernel
def normalise(x, norm):
    total = 0.0
    for i in ob.parallel(len(x)):
        total += x[i]
    norm[0] = total
    for i in ob.parallel(len(x)):
        x[i] /= total


def test_a_reductions_result_stays_on_the_device(gpu, monkeypatch):
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    x, norm = gpu.array(np.ones(4096)), gpu.zeros(1)
    normalise.compile(x, norm)
    with counting(gpu) as made:
        normalise(x, norm)
    assert made == {"launch": 3}
    assert norm[0] == 4096 and (x.numpy() == 2.0**-12).all()


def test_a_reduction_gives_the_same_bits_every_time(gpu):
    host, norm, seen = np.random.default_rng(1).normal(size=200_001), gpu.zeros(1), set()
    for _ in range(4):
        normalise(gpu.array(host), norm)
        seen.add(float(norm[0]))
    assert len(seen) == 1
    assert abs(seen.pop() - math.fsum(host)) < 1e-10  # about sqrt(n) roundings of partial sums below 1000


@ob.kernel
def halve_until_small(x, limit):
    rounds = 0
    while True:
        largest = 0
        for i in ob.parallel(len(x)):
            largest = max(largest, x[i])
        if largest <= limit:
            break
        rounds += 1
        if rounds % 2:
            continue
        for i in ob.parallel(len(x)):
            x[i] //= 2
    return rounds, largest


@ob.kernel
def sized_by_memory(x, sizes):
    weights = ob.local(4, np.int64)
    for k in range(len(sizes)):
        if sizes[k] < 0:
            return -k
        weights[k % 4] += sizes[k]
    total = 0
    for step in range(1, len(sizes)):
        first, width = x[step], sizes[0] + 5
        for _ in ob.teams(sizes[step]):
            row = ob.scratch(width, np.int64)
            for j in ob.lanes(5):
                row[j] = first + weights[j % 4]
            total += row[step % 5]
        x[step + 1] = total % 11
    return total


@ob.kernel
def ping_pong(a, b, steps):
    source, target = a, b
    for step in range(steps):
        for i in ob.parallel(len(a)):
            target[i] = source[(i + 1) % len(a)] + step
        if target[0] % 2:
            source, target = target, source
    return source[0], np.float32(steps) / 4, steps > 2


@pytest.mark.parametrize(
    "case",
    [
        (halve_until_small, np.arange(300), 20),
        (sized_by_memory, np.arange(9), np.array([3, 0, 70, 2, 5])),
        (sized_by_memory, np.arange(9), np.array([3, 1, -1, 2])),
        (ping_pong, np.arange(70), np.zeros(70, np.int64), 6),
    ],
    ids=lambda case: case[0].__name__,
)
def test_serial_code_steers_the_loops(gpu, case):
    agrees_with_debug(gpu, *case)


@ob.kernel
def tickets(counter, out):
    for team in ob.teams(len(out)):
        mine = ob.local(40, np.int64)
        ticket = ob.atomic_add(counter, team, 5)
        seen = 0
        for k in range(3):
            counter[team] += k
            seen += counter[team]
        row = out[team] if seen % 2 else out[team, ::-1]
        counter[team] += 1
        for j in ob.lanes(40):
            mine[j] += ticket + j
        while mine[0] < 30:
            first = mine[0]
            for j in ob.lanes(39):
                mine[j + 1] += first
            mine[0] += 7
        for j in ob.lanes(40):
            row[j] = mine[39 - j] + seen


@pytest.mark.parametrize("team_size", ["1", "3", "37", "256"])
def test_one_thread_writes_for_the_team_whatever_its_size(gpu, monkeypatch, team_size):
    monkeypatch.setenv("OUTBOARD_TEAM_SIZE", team_size)
    agrees_with_debug(gpu, tickets, np.arange(11), np.zeros((11, 40), np.int64))


@ob.kernel
def reverse_and_sum(a):
    total = 0.0
    for team in ob.teams(a.shape[0]):
        copy = ob.scratch(a.shape[1], np.float64)
        for j in ob.lanes(a.shape[1]):
            copy[j] = a[team, j]
        for j in ob.lanes(a.shape[1]):
            a[team, j] = copy[a.shape[1] - 1 - j]
            total += j * copy[j]
    return total


@pytest.mark.parametrize("shape", [(3000, 12), (9, 7000), (9, 150_000)], ids=["many teams", "56 kB", "over 1 MB"])
def test_scratch_of_any_size(gpu, shape):
    host = np.random.default_rng(0).integers(0, 9, shape).astype(float)
    a = gpu.array(host)
    assert reverse_and_sum(a) == (host * np.arange(shape[1])).sum()
    assert (a.numpy() == host[:, ::-1]).all()


def test_small_scratch_arrays_stay_in_shared_memory_beside_a_large_one(emulator, monkeypatch):
    @ob.kernel(checked=False)
    def three_arrays(out, small, large):
        for team in ob.teams(len(out)):
            a, b, c = ob.scratch(small, np.int64), ob.scratch(large, np.int64), ob.scratch(small, np.int64)
            for j in ob.lanes(large):
                b[j] = j + team
            for j in ob.lanes(small):
                a[j], c[j] = b[large - 1 - j], b[j]
            out[team] = a[0] + a[small - 1] + c[small - 1] + b[0]

    shapes, geometry = [], plans.geometry
    monkeypatch.setattr(plans, "geometry", lambda *args: shapes.append(geometry(*args)) or shapes[-1])
    for large in (10_000, 100_000):
        agrees_with_debug(emulator, three_arrays, np.zeros(2, np.int64), 80, large)
    assert {(shape.shared_bytes, shape.global_bytes) for shape in shapes} == {(81_280, 0), (1280, 800_000)}


@ob.kernel
def add_all(out, numbers):
    for i in ob.parallel(len(out)):
        for group in numbers:
            for number in group:
                out[i] += number * (i + 1)


def test_more_arguments_than_a_launch_can_carry(gpu):
    out = gpu.zeros(3, np.int64)
    add_all(out, tuple(tuple(range(30 * k, 30 * k + 30)) for k in range(18)))
    assert out.numpy().tolist() == [sum(range(540)) * k for k in (1, 2, 3)]


@ob.kernel
def gather_rows(out, x, index):
    for team in ob.teams(len(out)):
        total = 0.0
        for j in ob.lanes(index.shape[1]):
            total += x[index[team, j]]
        out[team] = total
    for i in ob.parallel(len(x)):
        x[i] = 0


def test_one_lanes_failure_ends_the_kernel_and_spares_the_next_call(gpu):
    out, x, index = gpu.zeros(5), gpu.array(np.ones(9)), gpu.zeros((5, 100), np.int64)
    index[3, 77] = 9
    gather_rows(out, x, index)
    with pytest.raises(IndexError, match="index 9 is out of bounds .* size 9"):
        gpu.synchronize()
    assert out[3] == 0 and x.numpy().all()
    index[3, 77] = 8
    gather_rows(out, x, index)
    assert out.numpy().tolist() == [100] * 5


def test_a_bad_team_size_is_named(emulator, monkeypatch):
    monkeypatch.setenv("OUTBOARD_TEAM_SIZE", "1000")
    with pytest.raises(ValueError, match="OUTBOARD_TEAM_SIZE='1000' is not a number from 1 to 256"):
        smooth(emulator.zeros((7, 100)), 1, 2.0)
