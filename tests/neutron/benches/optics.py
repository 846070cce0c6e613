"""Components that draw no random numbers, so that McStas's bins must be met exactly."""

from neutron.benches.bench import Beam, Bench, Case

TILT = (0.2, -0.3, 20)
COLD = Beam(shortest=3, longest=20)
WIDE = Beam(0.004, 179, half_rise=8)
STRAIGHT = Beam(half_angle=0, half_rise=0, shortest=4, longest=4)
MIRROR = "# q R\n0 1.02\n0.02 0.99\n0.025 0.9\n0.04 0.8\n0.041 0.3\n0.06 0\n"
OPENING = "w1=0.03, h1=0.035"

CASES = (
    Case("arm", "Arm()", rotated=(10, 20, 30)),
    Case("shape", "Shape(radius=0.01, yheight=0.1)"),
    Case("bar", "Progress_bar(percent=50, minutes=60)"),  # McStas scatters a ray each time that it reports
    Case("slit_box", "Slit(xwidth=0.02*skew, yheight=0.01)", STRAIGHT),
    Case("slit_limits", "Slit(xmin=-0.01, xmax=0.002, ymin=0, ymax=0.3)", rotated=(20, 30, 40)),
    Case("slit_round", "Slit(radius=0.015)", at=(0.005, 0, 0.001), rotated=(0, 10, 0)),
    Case("stop_round", "Beamstop(radius=0.01*skew)", STRAIGHT),
    Case("stop_box", "Beamstop(xwidth=0.02, yheight=0.03)", at=(0, 0, 0.001), rotated=(0, 20, 10)),
    Case("stop_limits", "Beamstop(xmin=0, ymax=0.01)"),
    Case("soller", "Collimator_linear(xwidth=1, yheight=1, divergence=30*skew, transmission=0.8)", Beam(half_rise=0)),
    Case("soller_both", "Collimator_linear(xwidth=0.03, length=0.5, divergenceV=50, transmission=0.9)", rotated=TILT),
    Case("soller_open", "Collimator_linear(xmin=-0.01, ymax=0.01, divergence=0, transmission=0.5)"),
    Case("radial", "Collimator_radial(divergence=90*skew, radius=0.5, transmission=0.9)", WIDE, (0, 0, 0)),
    Case("radial_slits", "Collimator_radial(nslit=100, theta_min=-60, theta_max=40, yheight=0.4)", WIDE, (0, 0, 0)),
    Case("radial_banks", "Collimator_radial(nchan=20, xwidth=0.05, nslit=6, radius=0.5)", WIDE, (0, 0, 0), TILT),
    Case("radial_wide", "Collimator_radial(xwidth=0.4, divergence=40, yheight_inner=0.2)", WIDE, (0, 0, 0)),
    Case("radial_triangle", "Collimator_radial(divergence=20, approx=1, radius=0.4)", WIDE, (0, 0, 0)),
    Case(
        "radial_inward",
        "Collimator_radial(divergence=200, focusing=1, radius=0.3, theta_min=87, theta_max=92)",
        at=(0, 0, 1),
        rotated=(0, 90, 0),
    ),
    Case("window", "Al_window(thickness=0.02*skew)", STRAIGHT),
    Case("window_aslant", "Al_window()", COLD, rotated=(30, 40, 0)),
    Case("guide", f"Guide({OPENING}, l=5, m=2*skew)"),
    Case("guide_ideal", "Guide(w1=0.05, h1=0.05, l=6, R0=0.9, m=50, alpha=0)", Beam(half_rise=0)),
    Case("guide_taper", f"Guide({OPENING}, w2=0.01, h2=0.06, l=2, m=3, W=0.001, alpha=3)", COLD, rotated=TILT),
    Case("guide_fitted", f"Guide({OPENING}, l=3, m=2.5, W=0, alpha=0)"),
    Case("guide_weak", f"Guide({OPENING}, l=3, m=0.65, Qc=0.03)"),
    Case("guide_black", f"Guide({OPENING}, l=1, m=0)"),
    Case("guide_table", f'Guide({OPENING}, l=3, reflect="mirror.rfl")'),
    Case("channels", f"Guide_channeled({OPENING}, l=1, nslit=4, d=0.002*skew, mx=3, my=2, alphay=2)", rotated=TILT),
    Case("channels_taper", f"Guide_channeled({OPENING}, w2=0.02, h2=0.05, l=2, m=2, Qc=0.03, alpha=5)"),
    Case("channels_black", f"Guide_channeled({OPENING}, l=0.4, nslit=3, mx=0, Qcy=0.05)"),
    Case("heavy", f"Guide_gravity({OPENING}, l=8, m=2*skew)", COLD),
    Case("heavy_alone", f"Guide_gravity({OPENING}, l=20, G=-9.81, m=3)", Beam(0.02, 0.1, 5, 40, 0.1), rotated=TILT),
    Case("heavy_walls", f"Guide_gravity({OPENING}, l=3, mleft=0, mright=3, mtop=2, aright=1, abottom=9, mbottom=4)"),
    Case(
        "heavy_fan", f"Guide_gravity({OPENING}, w2=0.02, h2=0.05, l=1, nslit=3, nhslit=2, d=0.001, m=3)", rotated=TILT
    ),
    Case("heavy_chamfers", f"Guide_gravity({OPENING}, l=3, m=3, chamfers=0.003, nelements=30, w2=0.04)"),
    Case("heavy_edges", f"Guide_gravity({OPENING}, l=2, m=3, chamfers_lr=0.002, chamfers_tb=0.005, nslit=2)"),
    Case("heavy_table", f'Guide_gravity({OPENING}, l=3, reflect="mirror.rfl", mtop=0)'),
    Case("heavy_behind", f"Guide_gravity({OPENING}, l=2, m=3)", at=(0, 0, -0.5)),
    Case("heavy_fall", "Guide_gravity(w1=1, h1=1, l=10, G=-9.81)", Beam(0.02, 0, 40, 40, 0)),
    Case("heavy_off", f"Guide_gravity({OPENING}, l=0)"),
)
OPTICS = Bench("optics", CASES, 4000, (("mirror.rfl", MIRROR),))
