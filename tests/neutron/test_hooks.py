"""WHEN and EXTEND in a whole instrument, against McStas."""

import numpy as np

from outboard import neutron

HOOKS = """DEFINE INSTRUMENT hooks(int parts=3, cut=0.25)
DECLARE %{
  double efficiency; int two = 2;
%}
USERVARS %{
  int part;
  double speed;
%}
INITIALIZE %{
  efficiency = 2 * cut;
%}
TRACE
COMPONENT source = Arm() AT (0, 0, 0) ABSOLUTE
EXTEND %{
  x = 0.02 * randpm1(); y = 0.01 * randnorm(); p = 1e-5;
  vx = 5 * randtriangle(); vz = 200 + rand0max(100);
  speed = sqrt(SQR(vx) + vz * vz);
  part = rand01() * INSTRUMENT_GETPAR(parts);
%}
COMPONENT left = Slit(xmin=-0.03, xmax=-0.005, yheight=1) WHEN (part / two == 0) AT (0, 0, 1) ABSOLUTE GROUP slits
EXTEND %{
  if (SCATTERED) p *= 1 - exp(200 / speed * log(1 - efficiency));
%}
COMPONENT rest = Arm() AT (0, 0, 1) ABSOLUTE GROUP slits
EXTEND %{
  PROP_Z0;
  if (x > 0.015) ABSORB;
  if (rand01() > INSTRUMENT_GETPAR(cut)) { SCATTER; vy += 2 * part; }
%}
COMPONENT all = PSD_monitor(xwidth=0.1, yheight=0.1, nx=8, ny=8, restore_neutron=1) AT (0, 0, 2) ABSOLUTE
COMPONENT some = PSD_monitor(xwidth=0.1, yheight=0.1, nx=8, ny=8) WHEN part%2 && speed > 1000 * cut
  AT (0, 0, 2) ABSOLUTE
EXTEND %{
  p /= 2;
%}
COMPONENT again = COPY(some) AT (0, 0, 2) ABSOLUTE
COMPONENT last = COPY(all) AT (0, 0, 2) ABSOLUTE
END
"""


def test_translated_hooks_agree_with_mcstas_and_the_c_path(mcstas, tmp_path):
    (tmp_path / "hooks.instr").write_text(HOOKS)
    expected = mcstas.run(HOOKS, rays=2e5, gravity=True, optimise="-O0")
    for where in ({"strict_device": True}, {"host_only": True}):
        found = neutron.Instrument(tmp_path / "hooks.instr", device="cpu", **where).run(rays=2e5, seed=1, gravity=True)
        for name in ("all", "some", "again", "last"):
            ours, theirs = found.monitors[name], expected.monitors[name]
            filled = theirs.rays > 30
            sigmas = (ours.intensity - theirs.intensity)[filled] / np.hypot(ours.error, theirs.error)[filled]
            assert filled.sum() > 10 and np.abs(sigmas).max() < 4.5, (where, name)
            assert abs(ours.I - theirs.I) < 4 * np.hypot(ours.ERR, theirs.ERR), (where, name)
