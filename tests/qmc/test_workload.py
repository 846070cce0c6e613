"""The workload's kernels, on every device, against NumPy."""

import dataclasses
import math

import numpy as np
import pytest

import outboard as ob
from outboard.qmc.bench import check, diffusion, timers
from outboard.qmc.bench.nio import Crystal
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import Workload

SMALL = check.reduced(BenchSettings(Crystal((1, 1, 1)), walkers=2, fine_timers=False))
# 60 electrons: 30 orbitals fill no whole number of vectors or panels, and the supercell differs from the table's cell.
AWKWARD = BenchSettings(
    Crystal((3, 1, 1), sites=2, electrons_per_ion=5), 3, mesh_factor=0.2, delay=7, fine_timers=False
)


def finished(settings, device):
    workload = Workload(settings, device)
    return workload, workload.run()


def failures(workload):
    comparisons = check.compare(workload)
    assert {"orbitals", "inverse", "gradients", "Laplacians", "move ratios"} <= {c.name for c in comparisons}
    return {c.name for c in comparisons if not c.passed}


@pytest.mark.thorough("omp", "cuda-emulator", "debug")  # which each run the command's --check
def test_check_passes_on_every_device(device):
    settings = dataclasses.replace(SMALL if device.interpreted else AWKWARD, three_body=True, mixed=True)
    assert not failures(finished(dataclasses.replace(settings, walkers=settings.walkers - 1), device)[0])


@pytest.mark.parametrize(
    "changes",
    [{}, {"delay": 1}, {"delay": 30, "acceptance": 1.0}, {"acceptance": 0.0}, {"substeps": 3}, {"radius": 0.0},
     {"radius": 3.1}, {"tile": 10}, {"tile": 6, "plain": True}],
    ids=str,
)  # fmt: skip
def test_check_passes_with_each_flag(changes):
    assert not failures(finished(dataclasses.replace(AWKWARD, **changes), ob.device("cpu"))[0])


@pytest.mark.parametrize(
    ("array", "index", "noticed"),
    [
        (lambda w: w.psi.determinants.inverse, (0, slice(30, None), 2), {"inverse", "gradients", "move ratios"}),
        (lambda w: w.psi.jastrows[1].sums, (2, 4), {"Jastrow sums"}),
        (lambda w: w.psi.jastrows[0].radial.cubics, ..., {"Jastrow sums", "quadrature ratios"}),
        (lambda w: w._logs, (slice(None), 0), {"log of the wave function"}),
        (lambda w: w.spheres.directions, 0, {"quadrature points"}),
        (lambda w: w.table, ..., {"orbitals"}),
    ],
)
def test_check_notices_an_error_of_one_percent(array, index, noticed):
    workload, _ = finished(AWKWARD, ob.device("cpu"))
    target = array(workload)
    target[index] = target.numpy()[index] * 1.01
    assert noticed <= failures(workload)


def test_counts_are_those_of_miniqmc_within_sampling_noise():
    settings = BenchSettings(Crystal((1, 1, 1)), walkers=8, mesh_factor=0.3, fine_timers=False)
    counts = timers.counts(finished(settings, ob.device("cpu"))[1])
    moves, inside = 8 * 5 * 384, 32 * 4 / 3 * math.pi * 1.7**3 / 1958.04
    assert counts["moves"] == moves
    assert abs(counts["accepted"] - moves / 2) < 4 * math.sqrt(moves / 4)
    # An electron may stay near its ion for all five steps, which at most multiplies the variance by five.
    assert abs(counts["quadrature_points"] / 12 - moves * inside) < 4 * math.sqrt(5 * moves * inside * (1 - inside))


def test_walkers_differ_and_depend_on_neither_threads_nor_their_number():
    def tallies(threads, walkers, first=0):
        ob.set_threads(threads)
        try:
            return Workload(dataclasses.replace(AWKWARD, walkers=walkers), ob.device("cpu"), first).run().tallies
        finally:
            ob.set_threads(None)

    together = tallies(1, 3)
    assert len(set(together[:, diffusion.LOG_PSI])) == 3
    np.testing.assert_array_equal(tallies(3, 3), together)
    np.testing.assert_array_equal(tallies(2, 2, first=1), together[1:])


def test_table_is_periodic_and_of_full_rank():
    table = finished(AWKWARD, ob.device("cpu"))[0].table.numpy()[0]
    for axis in range(3):
        np.testing.assert_array_equal(table.take(range(3), axis), table.take(range(-3, 0), axis))
    rows = table[:-3, :-3, :-3].reshape(-1, 30)
    assert abs(np.corrcoef(rows.T) - np.eye(30)).max() < 5 / math.sqrt(len(rows))  # five standard deviations


@pytest.mark.thorough  # debug checks every index too, on a smaller system
def test_no_index_is_out_of_bounds(monkeypatch):
    monkeypatch.setenv("OUTBOARD_CHECK", "1")
    assert not failures(finished(dataclasses.replace(AWKWARD, radius=2.2, tile=15), ob.device("cpu"))[0])


def test_memory_estimate_covers_what_is_allocated(monkeypatch):
    settings, device, sizes = BenchSettings(Crystal((2, 1, 1)), walkers=40, radius=2.0), ob.device("cpu"), []
    allocate = device.empty
    for name in ("empty", "zeros"):
        monkeypatch.setattr(device, name, lambda shape, dtype=float: sizes.append(allocate(shape, dtype)) or sizes[-1])
    Workload(settings, device)
    allocated = sum(array.size * array.dtype.itemsize for array in sizes)
    assert allocated <= settings.bytes_needed(teams=1) <= 1.05 * allocated
