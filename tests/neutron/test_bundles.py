"""The copies of a SPLIT travel as one until something tells them apart. C, which traces each copy, is the oracle."""

import os
from collections import Counter

import numpy as np
import pytest
from neutron import random_c
from neutron.translating import assert_as_c, loader

import outboard as ob
from outboard import neutron
from outboard.neutron import simulation
from outboard.neutron.engine import batches, stages, tracer
from outboard.neutron.host import scatter

SOURCE = "sx = rand01(), sy = randpm1(), sz = rand01(), p = 1 + sx;"
ALIKE = "NOTE(0, p); NOTE(1, 1); if (sy < -0.8) ABSORB; for (int k = 0; k < 9 * sz; k++) p *= 0.9;"
SAMPLE = """if (p < 0.1) ABSORB;
    if (sy > 0.8) { p = 0; RESTORE_NEUTRON(0, x, y, z, vx, vy, vz, t, sx, sy, sz, p); }
    else if (sx < level) do { NOTE(0, p); p *= rand01(); SCATTER; } while (rand01() < 0.3);
    else if (sz < 0.5) p *= p, t += 1;"""
DETECTOR = "NOTE(0, p); NOTE(1, p * p); NOTE(2, t); NOTE(3, sz); NOTE(4, rand01());"


@pytest.fixture
def load(tmp_path):
    return loader(tmp_path)


@pytest.fixture
def visits(monkeypatch):
    """The slots that the kernels of each instance took, by role."""
    seen, step = Counter(), tracer.Tracer._step

    def counted(self, position, load, role="whole", **more):
        seen[self._indices[position], role] += load.alive
        step(self, position, load, role, **more)

    monkeypatch.setattr(tracer.Tracer, "_step", counted)
    return seen


@pytest.mark.thorough("debug", "omp")
def test_nested_copies_pass_as_in_c(load, visits, device):
    head, marking = "USERVARS\n%{\nint hit;\n%}", "EXTEND\n%{\nhit = SCATTERED + 1;\n%}"
    parts = SOURCE, ALIKE, SAMPLE, DETECTOR + "NOTE(5, _particle->hit);"
    instrument = load(*parts, head=head, tails={2: ("WHEN (sz < 0.9)", marking)}, splits={1: 3, 2: 2}, device=device)
    stations = assert_as_c(instrument, rays=300).stations
    assert visits[1, "whole"] == 300
    assert visits[2, "probe"] == stations[2].arrived / 6
    assert 0.1 < visits[2, "acting"] / stations[2].arrived < 0.4


@pytest.mark.parametrize(("threads", "split", "rays"), [(1, 401, 20), (3, 401, 20), (5, 7, 900)])
def test_bundles_are_shared_among_threads_and_small_batches(load, monkeypatch, request, threads, split, rays):
    monkeypatch.setattr(simulation, "_RAYS_FOR_EACH_TEAM", 160)
    request.addfinalizer(lambda: ob.set_threads(None))
    ob.set_threads(threads)
    assert_as_c(load(SOURCE, ALIKE, SAMPLE, DETECTOR, splits={1: 3, 2: split}, device="cpu"), {"level": 0.5}, rays=rays)


def test_batches_leave_half_of_a_small_memory_free(load, monkeypatch):
    instrument = load(SOURCE, ALIKE, SAMPLE, DETECTOR, splits={1: 3, 2: 2}, device="cpu")
    made, new_batch = [], batches.new_batch
    monkeypatch.setattr(type(ob.device("cpu")), "free_memory", lambda self: 6_000_000)
    monkeypatch.setattr(batches, "new_batch", lambda *given: made.append(new_batch(*given)) or made[-1])
    instrument.run(rays=20_000, seed=1)
    held = sum(array.numpy().nbytes for each in made for array in (each.state, each.labels, each.found, each.dealt))
    assert 500_000 < held < 3_000_000


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("RANDOM_C", "0 1").split())))
def test_random_programs_after_a_split(load, seed):
    sections = {"share": random_c.SHARE, "declare": random_c.DECLARE, "initialize": random_c.INITIALIZE}
    sections["trace"] = random_c.trace(seed, is_passing=True)
    assert_as_c(load(SOURCE, sections, DETECTOR, splits={1: 3}, device="cpu"), rtol=1e-9)


def test_each_copy_prints(load, capsys):
    load(SOURCE, 'if (sx < level) printf("low\\n");', "if (sx < level) NOTE(0, 1);", splits={1: 3}).run(rays=9, seed=1)
    assert capsys.readouterr().out.count("low") in range(3, 27, 3)


def test_single_rays_are_gathered_only_while_few_hit(load, visits, monkeypatch):
    monkeypatch.setattr(stages, "_COSTLY", 0)
    instrument = load(SOURCE, SAMPLE, DETECTOR, device="cpu")
    assert_as_c(instrument, {"level": 0.2}, rays=5000)
    assert (visits[1, "probe"], visits[1, "whole"]) == (5000, 0)
    visits.clear()
    assert_as_c(instrument, {"level": 0.9}, rays=5000)
    assert 0 < visits[1, "probe"] == 5000 - visits[1, "whole"] < 2000


NATIVE = """DEFINE INSTRUMENT native()
USERVARS
%{
int hit;
%}
TRACE
COMPONENT source = Source_simple(xwidth=1e-6, yheight=1e-6, dist=1, focus_xw=0.04, focus_yh=0.01, lambda0=4, dlambda=1)
  AT (0, 0, 0) ABSOLUTE
COMPONENT front = PSD_monitor(xwidth=0.04, yheight=0.02, nx=4, ny=2, restore_neutron=1) AT (0, 0, 1) ABSOLUTE
SPLIT 5 COMPONENT sample = Incoherent(xwidth=0.02, yheight=0.02, zdepth=1e-6, target_z=1, focus_r=0.01)
  WHEN (vy > 0) AT (0, 0, 1) ABSOLUTE
EXTEND
%{
hit += 1 + (SCATTERED > 0);
%}
COMPONENT marks = Monitor_nD(xwidth=9, yheight=9, user1="hit", options="user1 bins=3 limits=[-0.5 2.5]")
  AT (0, 0, 1.1) ABSOLUTE
END
"""


def test_a_native_samples_extend_runs_once_for_each_copy_that_its_when_admits(tmp_path, visits):
    (path := tmp_path / "native.instr").write_text(NATIVE)
    monitors = neutron.run(path, rays=4000, seed=1, device="cpu").monitors
    below, above = monitors["front"].rays
    np.testing.assert_array_equal(monitors["marks"].rays, 5 * np.array([below.sum(), sum(above[::3]), sum(above[1:3])]))
    assert visits[2, "probe"] == 4000


@pytest.mark.parametrize(("bins", "counts"), [(10**4, range(48, 80)), (10**6, range(12, 40)), (10**8, [12])])
def test_huge_monitors_are_drafted_less_often(bins, counts):
    ends = list(scatter.batches(10**7, 1, bins))
    assert len(ends) in counts
    assert ends == sorted(set(ends))
    assert ends[-1] == 10**7
