"""Monitors. Their data sets must be McStas's, to the bin and to the letter."""

from neutron.benches.bench import Beam, Bench, Case

WIDE = Beam(0.02, 179, half_rise=60)
ORIGIN, TILT = (0, 0, 0), (20, -30, 10)
WINDOW = "xwidth=0.03, yheight=0.025"
SQW = 'vix="ux", viy="uy", viz="uz", nq=12, nE=12, Emin=-15, Emax=30'


def general(name, options, rest=WINDOW, *placement):
    return Case(name, f'Monitor_nD(options="{options}", {rest})', *placement)


CASES = (
    Case("psd", 'PSD_monitor(nx=7, ny=5, xwidth=0.03*skew, yheight=0.02, filename="a.psd")'),
    Case(
        "psd_restoring", "PSD_monitor(nx=6, ny=9, xmin=0, ymax=0.01, restore_neutron=1)", at=(0, 0, 0.003), rotated=TILT
    ),
    Case("psd_row", "PSD_monitor(nx=1, ny=9)"),
    Case("psd_silent", "PSD_monitor(nowritefile=1)"),
    Case("colour", f"L_monitor(nL=13, Lmin=2, Lmax=5*skew, {WINDOW})"),
    Case("colour_one", 'L_monitor(nL=1, Lmin=0, Lmax=3, xmin=0.01, restore_neutron=1, filename="one")', rotated=TILT),
    Case("energy", f"E_monitor(nE=11, Emin=3, Emax=40*skew, {WINDOW})"),
    Case("energy_restoring", "E_monitor(Emin=0, Emax=100, ymin=0, restore_neutron=1)"),
    Case("flight", f"TOF_monitor(nt=17, tmin=500, tmax=4000*skew, {WINDOW})"),
    Case("flight_steps", "TOF_monitor(dt=200, tmin=300, restore_neutron=1)"),
    Case("counter", "Monitor(xwidth=0.02*skew, yheight=0.01)"),
    Case("counter_restoring", "Monitor(xmin=0, restore_neutron=1)", rotated=TILT),
    Case("rings", "PSD_monitor_rad(nr=12, rmax=0.02*skew)"),
    Case("rings_named", 'PSD_monitor_rad(filename="sum.txt", filename_av="mean")', rotated=TILT),
    Case("transfer", f"Sqw_monitor({SQW}, qmin=0.5, qmax=4*skew)"),
    Case("transfer_can", f"Sqw_monitor({SQW}, qmax=8, radius=0.5, yheight=0.6)", WIDE, ORIGIN),
    Case("plain", "Monitor_nD(xwidth=0.03*skew, yheight=0.02)"),
    general("xy", "x y, per cm2, slit"),
    general("divergences", "dx limits=[-0.5 0.8], dy bins=7, slit", f"{WINDOW}, restore_neutron=1"),
    general("capture", "x, y, per cm2, capture, slit", f"{WINDOW}, bins=12"),
    general("wavelengths", "lambda, limits=[2 5] bins=9, parallel", WINDOW, Beam(), (0, 0, 0.003), TILT),
    general("several", "t limits=[0 .004], Energy max=30, k, v bins=5, unheard of", f'{WINDOW}, filename="s.txt"'),
    general("multiple", "multiple vx limits=[-20 20] vy, all bins=6, file=Named"),
    general("components", "kx ky kz vz sx sy sz kyz borders", WINDOW, Beam(), (0, 0, 0.1), TILT),
    general("planes", "borders vxy vyz vxz xy yz xz kxy", "xmin=-0.01, xmax=0.03, yheight=0.1", WIDE),
    general("shared_limits", "x y", f"{WINDOW}, min=-0.0051234567, max=0.01"),
    general("lower_limit", "abs x min=0.002 max=0.01 log e limits=[0 2]"),
    general("one_bin", "x bins=1 limits=[0 0.001], y bins=5"),
    general("weights", "p limits=[0 3] capture kxz"),
    general(
        "users", "user1 limits=[-500 900] u3 limits=[-100 50]", f'{WINDOW}, user1="ux", user3="uy", username1="Aside"'
    ),
    general("flat_angles", "borders theta angle limits=[-2 2] phi radius max=0.02"),
    general("disk", "disk x y per cm2", "xwidth=0.03, yheight=0.01"),
    general("in_place", "previous z limits=[-0.2 0] cm2", "restore_neutron=0", Beam(), (0, 0, 0.1), TILT),
    general(
        "box", "x limits=[-0.02 0.021] z limits=[-0.021 0.03]", f"{WINDOW}, zdepth=0.05", Beam(), (0, 0, 0.1), TILT
    ),
    general(
        "box_in", "box incoming, y z all limits=[-0.02 0.0311]", f"{WINDOW}, zdepth=0.05", Beam(), (0, 0, 0.1), TILT
    ),
    general("sphere", "theta phi per cm2", "radius=0.3", WIDE, ORIGIN),
    general("sphere_belt", "sphere, theta y", "radius=0.05, yheight=0.03", WIDE, (0, 0, 0.04)),
    general(
        "cylinder", "cylinder, theta y bins=7 limits=[-0.04 0.02]", "radius=0.05, yheight=0.06", WIDE, (0, 0, 0.04)
    ),
    general("cylinder_in", "cylinder incoming theta", "xwidth=0.08", WIDE, (0, 0, 0.04)),
    general(
        "banana", "banana, theta limits=[-10 160], bins=34", "radius=1, yheight=0.6, restore_neutron=1", WIDE, ORIGIN
    ),
    general("banana_near", "theta y slit", "radius=0.05, yheight=0.04", WIDE, (0, 0, 0.05)),
    general("banana_in", "banana incoming theta", "radius=0.05, yheight=0.04", WIDE, (0, 0, 0.05)),
    general("silent", "x y", f"{WINDOW}, nowritefile=1"),
    general("own_numbers", "u1 limits=[-20 20] user2 premonitor", f'{WINDOW}, user1="vx", username1="Across"'),
    general("switched_off", "inactivate disk x"),
    general("no_file", "no file y"),
    general("mean_energy", "x y signal=energy per cm2"),
    general("mean_height", "signal abs y, lambda limits=[0 5]"),
    general("mean_time", "signal=t"),
    general("numbered", "n bins=7"),
    general("auto_plane", "dx dy, all auto, per cm2, slit"),
    general("auto_line", "slit disk, auto wavelength"),
    general("auto_mixed", "auto time, abs angle limits=[0.3 1], parallel"),
    general("auto_lines", "multiple, x limits=[0 1], auto p, log e bins=9, auto vx bins=7"),
    general("auto_last", "previous, x bins=6, vz, t auto"),
    general("auto_listed", "list all auto x y lambda"),
    general("listed", "list, x limits=[0 1] y lambda capture per cm2 slit"),
    general("listed_few", "x y list=70", f'{WINDOW}, filename="few.txt"'),
    general("listed_lines", "list all multiple x neutron lambda limits=[2 4]", f"{WINDOW}, bins=4"),
    general("listed_none", "list all x limits=[1 2]"),
    general("states", "source"),
    general("pixels", "mantid square x bins=5 y limits=[-0.01 0.02] bins=3, neutron pixel min=30 t, list all neutrons"),
    general("pixel_plane", "theta bins=9 y bins=1 pixel, borders", "radius=0.05, yheight=0.04", WIDE, (0, 0, 0.05)),
)
MONITORS = Bench("monitors", CASES, 3000, head="\nINITIALIZE %{\n MONND_BUFSIZ = 5000;\n%}")
