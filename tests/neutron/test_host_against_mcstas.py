"""The C runtime against McStas's, on one instrument that draws no random numbers except where it says so."""

import numpy as np
import pytest

from outboard.neutron import host
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.parse import read_component, read_instrument
from outboard.neutron.parse.installation import Installation

RAYS = 4000

# Each monitor of `Probe` holds one row of results for each of 400 cases. Inputs on a grid meet the edge cases.
PROBE = r"""
DEFINE COMPONENT Probe
SETTING PARAMETERS (vector given={1, 2, 3})
SHARE
%{
  double pick(unsigned *state, int coarse) {
    *state = *state * 1664525u + 1013904223u;
    return coarse ? (int)((*state >> 16) % 5) - 2 : (*state >> 8) / 4194304.0 - 2;
  }
%}
SAVE
%{
  static double out[43][400], drawn[5][7], ones[43 * 400], none[43 * 400];
  unsigned state = 1;
  for (int k = 0; k < 400; k++) {
    double a[12], u = 9, v = 9, w = 9;
    int row = 0;
    for (int j = 0; j < 12; j++) a[j] = pick(&state, k % 2);
#define PUT(call) u = v = w = 9; out[row++][k] = call; out[row++][k] = u; out[row++][k] = v;
#define PUT3(statement) statement; out[row++][k] = u; out[row++][k] = v; out[row++][k] = w;
    PUT(box_intersect(&u, &v, a[0], a[1], a[2], a[3], a[4], a[5], 2, 4, 3))
    PUT(cylinder_intersect(&u, &v, a[0], a[1], a[2], a[3], a[4], a[5], 1.5, 2.7))
    PUT(sphere_intersect(&u, &v, a[0], a[1], a[2], a[3], a[4], a[5] + 0.1, 2))
    PUT(plane_intersect(&u, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]))
    PUT(solve_2nd_order(&u, &v, a[0], a[1], a[2]))
    PUT(solve_2nd_order_old(&u, &v, a[0], a[1], a[2]))
    PUT3(normal_vec(&u, &v, &w, a[0], a[1], a[2]))
    PUT3(rotate(u, v, w, a[0], a[1], a[2], a[3], a[4], a[5], a[6]))
    PUT3(vec_prod(u, v, w, a[0], a[1], a[2], a[3], a[4], a[5]); NORM(u, v, w))
    Rotation turn;
    rot_set_rotation(turn, a[0], a[1], a[2]);
    PUT3(coords_get(rot_apply(turn, coords_set(given[0], given[1], given[2])), &u, &v, &w))
    PUT3(coords_get(coords_mirror(coords_set(a[0], a[1], a[2]), coords_set(a[3], a[4], 0.5)), &u, &v, &w))
    out[row++][k] = sizeof(given) / sizeof(given[0]);
    out[row++][k] = any_set(2, a[0] > 0 ? UNSET : NAN, UNSET) + 2 * all_set(2, a[1] > 0 ? UNSET : 1.0, 2.0);
  }
  for (int k = 0; k < 43 * 400; k++) ones[k] = 1;
  DETECTOR_OUT_2D("exact", "call", "case", 0, 1, 0, 1, 43, 400, ones, out[0], none, "exact");
  for (int k = 0; k < 100000; k++)
    for (int way = 0; way < 5; way++) {
      double u, v, w, angle = 1;
      if (way == 0) randvec_target_circle(&u, &v, &w, &angle, 1, 0.5, 0.3, 0.8);
      if (way == 1) randvec_target_circle(&u, &v, &w, &angle, 1, 0.5, 0.3, 0);
      if (way == 2) randvec_target_rect_angular(&u, &v, &w, &angle, 1, 0.5, 0.3, 2, 0.5, ROT_A_CURRENT_COMP);
      if (way == 3) randvec_target_rect_real(&u, &v, &w, &angle, 1, 0.5, 0.3, 2, 0.5, ROT_A_CURRENT_COMP, 0.2, 0, 0, 2);
      if (way == 4) u = randnorm(), v = randtriangle(), w = rand0max(1);
      double moments[] = {u, v, w, u * u, v * v, u * w, angle};
      for (int j = 0; j < 7; j++) drawn[way][j] += moments[j] / 100000;
    }
  DETECTOR_OUT_2D("drawn", "way", "moment", 0, 1, 0, 1, 5, 7, ones, drawn[0], none, "drawn");
%}
END
"""

MAZE = """
DEFINE INSTRUMENT maze(int laps=1, int count=1)
DECLARE
%{
  double shared;
%}
USERVARS
%{
  double mark;
%}
TRACE
COMPONENT lamp = Arm() AT (0, 0, 0) ABSOLUTE
EXTEND
%{
  double k = mcget_run_num();
  x = 0.1 * sin(k), y = 0.1 * sin(1.7 * k), vx = 3 * sin(2.3 * k), vy = 3 * sin(3.1 * k), vz = 100, sy = 1;
  shared = sin(5.3 * k);
  if (shared > 0.8) SCATTER;
%}
COMPONENT idle = Arm() AT (0, 0, 0.1) ABSOLUTE ROTATED (1, 2, 30) ABSOLUTE
COMPONENT left = Slit(xmin=-1, xmax=-0.04, ymin=-1, ymax=1) WHEN (shared < 0.5) AT (0, 0, 1) RELATIVE idle GROUP g
EXTEND
%{
  mark = 1;
%}
COMPONENT between = PSD_monitor(nx=3, ny=2, xwidth=1, yheight=1, restore_neutron=1) AT (0, 0, 0.5) ABSOLUTE
EXTEND
%{
  SCATTERED = 0;
%}
COMPONENT right = Slit(xmin=0.02, xmax=1, ymin=-1, ymax=1) AT (0, 0, 1.1) ABSOLUTE ROTATED (0, 5, 0) RELATIVE idle
  GROUP g
COMPONENT top = Slit(xmin=-1, xmax=1, ymin=0, ymax=1) AT (0, 0, 1.2) ABSOLUTE GROUP g
COMPONENT entry = Arm() AT (0, 0, 1.5) ABSOLUTE
COMPONENT lap = PSD_monitor(nx=4, ny=3, xwidth=0.5, yheight=0.5) AT (0, 0, 0.2) RELATIVE entry
COMPONENT turn = Arm() AT (0.01, 0, 0.2) RELATIVE entry JUMP entry ITERATE laps
COMPONENT fork = Arm() AT (0, 0, 0) RELATIVE turn JUMP landing WHEN (mark == 1)
COMPONENT skipped = Slit(radius=0.15) AT (0, 0, 0.3) RELATIVE turn
SPLIT count COMPONENT copies = Arm() AT (0, 0, 0.4) RELATIVE turn
COMPONENT landing = Arm() AT (0.02, 0, 0.5) RELATIVE turn
EXTEND
%{
  if (shared < -0.9) { PROP_DT(-1e-4); p = 0; }
  if (shared > 0.9) { ALLOW_BACKPROP; PROP_DT(-1e-3); }
  p *= 2 + sx + shared;
%}
COMPONENT last = PSD_monitor(nx=5, ny=7, xwidth=0.6, yheight=0.6) AT (0, 0, 3) ABSOLUTE ROTATED (10, 0, 0) ABSOLUTE
COMPONENT probe = Probe() AT (0, 0, 3) ABSOLUTE ROTATED (20, 30, 40) ABSOLUTE
END
"""


@pytest.fixture(scope="module")
def both(mcstas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("maze")
    (folder / "Probe.comp").write_text(PROBE)
    (path := folder / "maze.instr").write_text(MAZE)
    instrument, installation = read_instrument(path), Installation(path)
    names = {instance.type for instance in instrument.instances}
    types = {name: read_component(installation.component_path(name), installation) for name in sorted(names)}
    everything = range(len(instrument.instances))
    program = host.Program(instrument, installation, types, [everything], [])

    def run(gravity):
        # Not both at once: McStas divides the weight by a SPLIT's count on each lap of a JUMP above it.
        values = {"laps": 1, "count": 3} if gravity else {"laps": 3, "count": 1}
        with program.start(Settings(values, RAYS, 1, gravity)) as ours:
            ours.initialise()
            assert list(ours.trace(everything, range(RAYS))) == []
            found = ours.finish(RAYS)
        theirs = mcstas.run(path, values, rays=RAYS, gravity=gravity, optimise="-O0").data
        return {a.filename: (a, b) for a, b in zip(found, theirs, strict=True)}

    return {gravity: run(gravity) for gravity in (False, True)}


@pytest.mark.parametrize("gravity", [False, True])
@pytest.mark.parametrize("name", ["between", "lap", "last"])
def test_every_ray_takes_the_same_way(both, name, gravity):
    ours, theirs = both[gravity][f"{name}.dat"]
    assert theirs.N > RAYS / 4
    np.testing.assert_array_equal(ours.rays, theirs.rays)
    np.testing.assert_allclose(ours.intensity, theirs.intensity, rtol=1e-9)  # McStas writes ten digits


def test_geometry_is_the_same_in_edge_cases_too(both):
    ours, theirs = both[False]["exact.dat"]
    np.testing.assert_allclose(ours.intensity, theirs.intensity, rtol=1e-9, atol=1e-12)


def test_random_directions_have_the_same_moments(both):
    ours, theirs = both[False]["drawn.dat"]
    # The widest of these, the square of a normal number, has an error of 0.0063 in a difference of two means.
    np.testing.assert_allclose(ours.intensity, theirs.intensity, atol=0.025)
