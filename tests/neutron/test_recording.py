"""Event lists and `auto` limits, against NumPy on a list of every event, however the rays are shared out."""

import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from launching import mpirun

import outboard as ob
from outboard import neutron
from outboard.neutron import simulation
from outboard.neutron.beam import events
from outboard.neutron.beam.exchange import Settings

WATCHERS = {
    "every": "list all neutrons, n x y lambda",
    "first": "list 700 n x y lambda",
    "plane": "x bins=5 y bins=4, all auto",
    "lines": "multiple auto lambda bins=7, x limits=[0 0.01] bins=3, auto y",
}
GENERAL = 'COMPONENT {0} = Monitor_nD(xwidth=1, yheight=1, options="{1}", filename="{0}") AT (0, 0, 2.5) ABSOLUTE\n'
# Rays that the crystal reflects wait in a queue, while the rest overtake them in bundles.
TEXT = f"""DEFINE INSTRUMENT kept(int copies=3, int held=1000)
INITIALIZE %{{
  MONND_BUFSIZ = held;
%}}
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=2, focus_xw=0.02, focus_yh=0.02, lambda0=0.5, dlambda=0.1)
  AT (0, 0, 0) ABSOLUTE
SPLIT copies COMPONENT crystal = Monochromator_flat(zwidth=0.2, yheight=0.1, DM=3.355, mosaich=40, mosaicv=20)
  AT (0, 0, 2) ABSOLUTE ROTATED (0, 4.3, 0) ABSOLUTE
{"".join(GENERAL.format(*watcher) for watcher in WATCHERS.items())}END
"""
RAYS = 3000


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    (path := tmp_path_factory.mktemp("kept") / "kept.instr").write_text(TEXT)
    return neutron.Instrument(path, device="cpu", strict_device=True)


def assert_same(first, second):
    for one, other in zip(first.data, second.data, strict=True):
        np.testing.assert_array_equal(one.rays, other.rays)
        for part in ("intensity", "error", "ERR", *["events"] * bool(one.columns)):
            np.testing.assert_allclose(getattr(one, part), getattr(other, part), rtol=1e-9, atol=1e-15 * one.I)
        ends = ([(axis.low, axis.high) for axis in each.axes] for each in (one, other))
        np.testing.assert_allclose(*ends, rtol=1e-9)


@pytest.mark.parametrize("held", [1000, 10**7])
def test_limits_are_those_of_the_first_events_and_lose_none_of_them(kept, held):
    every, first, plane, colour, across, upward = kept.run({"held": held}, rays=RAYS, seed=1).data
    p, number, x, y, wavelength = every.events.T
    assert (np.diff(number) >= 0).all() and np.bincount(number.astype(int)).tolist() == [3] * RAYS
    assert 0.02 < (abs(x) > 0.04).mean() < 0.5  # reflected
    np.testing.assert_array_equal(first.events, every.events[:700])
    for monitor, columns in (plane, (x, y)), (colour, (wavelength,)), (upward, (y,)), (across, (x,)):
        ends = [(0, 0.01)] if monitor is across else [(each[:held].min(), each[:held].max()) for each in columns]
        assert [(axis.low, axis.high) for axis in monitor.axes] == ends
        bins = [axis.bins for axis in monitor.axes]
        np.testing.assert_array_equal(monitor.rays.T, np.histogramdd(columns, bins, ends)[0])
        np.testing.assert_allclose(monitor.intensity.T, np.histogramdd(columns, bins, ends, weights=p)[0])
    by_ray = np.bincount(number.astype(int), p)
    assert every.ERR == pytest.approx(by_ray.std(ddof=1) * RAYS**0.5, rel=1e-5)


def test_neither_threads_nor_batches_nor_the_disk_matter(kept, monkeypatch):
    usual = kept.run(rays=RAYS, seed=1)
    monkeypatch.setattr(events, "_MOST_HELD", 2000)
    monkeypatch.setattr(events, "_PIECE", 900)
    for threads, batch in (3, 4096), (1, 64):
        monkeypatch.setattr(simulation, "_RAYS_FOR_EACH_TEAM", batch)
        ob.set_threads(threads)
        other = kept.run(rays=RAYS, seed=1)
        ob.set_threads(None)
        assert not other.data[0].events.flags.writeable
        assert_same(usual, other)


@pytest.mark.thorough("debug", "omp")
def test_every_device_keeps_the_same_events(kept, device):
    there = neutron.Instrument(kept.path, device=device, strict_device=True)
    assert_same(*(each.run({"held": 50}, rays=80, seed=1) for each in (kept, there)))


def test_a_snapshot_has_limits_of_its_own_and_changes_nothing(kept):
    taken, wanted, settings = [], threading.Event(), Settings({"held": 5000}, RAYS, 1)
    wanted.set()
    final = kept._simulation.run(settings, watcher=simulation.Watcher(wants_snapshot=wanted, snapshot=taken.append))
    assert_same(final, kept._simulation.run(settings))
    wanted.set()
    assert_same(taken[0], kept._simulation.run(settings, stop=wanted))
    assert taken[0].data[2].axes != final.data[2].axes
    assert [each.I for each in taken[0].data[:3]] == pytest.approx([final.data[0].I] * 3, rel=0.01)


def on_ranks(count, program, *arguments):
    subprocess.run([*mpirun(count), sys.executable, "-c", program, *map(str, arguments)], check=True, timeout=600)


def test_ranks_give_what_one_does(kept, tmp_path):
    """The first events are part of rank 0's; reach into rank 1's; and are all that there are."""
    program = f"""import pickle, sys, outboard
from outboard import neutron
kept = neutron.Instrument(sys.argv[1], device="cpu")
runs = [kept.run({{"held": held}}, rays={RAYS}, seed=1) for held in (1000, 6000, 10000)]
with open(sys.argv[2] + str(outboard.ranks().rank), "wb") as file:
    pickle.dump(runs, file)
"""
    alone = [kept.run({"held": held}, rays=RAYS, seed=1) for held in (1000, 6000, 10000)]
    on_ranks(2, program, kept.path, tmp_path / "rank")
    first, second = (pickle.loads((tmp_path / f"rank{rank}").read_bytes()) for rank in range(2))
    for one, root, other in zip(alone, first, second, strict=True):
        assert_same(one, root)
        assert_same(*(replace(each, data=each.data[2:]) for each in (one, other)))
        assert (other.data[0].I, other.data[0].ERR) == (root.data[0].I, root.data[0].ERR)
