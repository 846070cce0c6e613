"""Components that draw random numbers, so that McStas's bins can be met only within statistics."""

import math

from neutron.benches.bench import Beam, Bench, Case

ORIGIN, TILT, NEAR = (0, 0, 0), (10, -20, 30), (0, 0, 0.03)
NARROW = Beam(0.008)
PENCIL = Beam(0.001, 0, 2, 2, 0)
COLD_PENCIL = Beam(0.001, 0, 6, 6, 0)
GRAPHITE = 3.355
BRAGG = Beam(0.02, 0.7, 3.95, 4.05, 0.7)
AT_BRAGG = (0, math.degrees(math.asin(4 / (2 * GRAPHITE))), 0)
ON_PEAK = Beam(0.001, 0, 4, 4, 0)
BAND = "lambda0=4, dlambda=2"
FOCUS = "dist=2, focus_xw=0.05, focus_yh=0.08"
CAN = "radius=0.01, yheight=0.02"
BOX = "xwidth=0.02, yheight=0.015, zdepth=0.01"
FILES = (
    ("flux.dat", "# wavelength flux\n1 2e3\n2 9e3\n2.5 7e3\n5 1e3\n7 1e2\n"),
    ("one.laz", "# Vc 50\n# column_j 1\n# column_d 2\n# column_F2 3\n8 2.5 0.02\n6 0.5 1\n"),
    ("bare.txt", "6 2.1 3 0.9 0.01\n12 3.3 2 0.7 0.03\n8 4.0 5 0.5 0\n"),
)

SOURCES = (
    Case("simple", f"Source_simple(radius=0.03, {FOCUS}, {BAND}, flux=3*skew)", at=ORIGIN),
    Case(
        "simple_box", "Source_simple(xwidth=0.03, yheight=0.05, E0=10, dE=1, gauss=1, target_index=AIM)", rotated=TILT
    ),
    Case("simple_near", "Source_simple(radius=0.03, dist=0.05, E0=20, dE=15, flux=0)", at=ORIGIN),
    Case("gen", f"Source_gen(radius=0.03, {FOCUS}, {BAND}, T1=50, I1=2e3*skew)", at=ORIGIN),
    Case(
        "gen_three",
        "Source_gen(xwidth=0.04, yheight=0.06, zdepth=0.05, dist=0.1, Emin=2, Emax=50, "
        "T1=300, I1=5, T2=40, I2=2, T3=15, I3=1)",
        at=ORIGIN,
        rotated=TILT,
    ),
    Case("gen_flat", "Source_gen(Lmin=1, Lmax=3, I1=7, target_index=AIM)", at=ORIGIN),
    Case("gen_angles", "Source_gen(E0=10, dE=5, I1=0, focus_aw=3, focus_ah=1)", at=ORIGIN, rotated=(0, 0, 30)),
    Case("gen_table", f'Source_gen(flux_file="flux.dat", {FOCUS})', at=ORIGIN),
    Case(
        "gen_log", f'Source_gen(flux_file="./flux.dat", flux_file_log=1, flux_file_perAA=1, Lmax=4, {FOCUS})', at=ORIGIN
    ),
    Case("maxwell", f"Source_Maxwell_3(size=0.05, Lmin=1, Lmax=7, {FOCUS}, T1=60, I1=4*skew)", at=ORIGIN),
    Case(
        "maxwell_three",
        f"Source_Maxwell_3(xwidth=0.03, yheight=0.06, Lmin=0, Lmax=0, {BAND}, dist=0, target_index=AIM, "
        "focus_xw=0.5, focus_yh=0.02, T1=200, I1=1, T2=30, I2=2, I3=3)",
        at=ORIGIN,
    ),
)
OPTICS = (
    Case("flat", f"Monochromator_flat(DM={GRAPHITE}, r0=0.7*skew)", ON_PEAK, NEAR, AT_BRAGG),
    Case("flat_mosaic", "Monochromator_flat(zwidth=0.05, yheight=0.03, mosaich=90, mosaicv=20)", BRAGG, NEAR, AT_BRAGG),
    Case("flat_orders", "Monochromator_flat(mosaich=300, mosaicv=400, Q=1.5, r0=1)", Beam(), (0, 0, 0.06), (5, -50, 0)),
    Case("curved", f"Monochromator_curved(DM={GRAPHITE}, r0=0.6*skew, t0=0.5)", ON_PEAK, NEAR, AT_BRAGG),
    Case(
        "curved_focus",
        "Monochromator_curved(width=0.05, height=0.035, NH=3, NV=4, gap=0.003, RH=2, RV=-0.3, "
        't0=0.8, transmit="HOPG.trm", mosaich=60, mosaicv=25)',
        BRAGG,
        NEAR,
        AT_BRAGG,
    ),
    Case(
        "curved_tables",
        'Monochromator_curved(reflect="HOPG.rfl", transmit="HOPG.trm", mosaic=300, r0=1, order=2, RV=0.5)',
        Beam(),
        (0, 0, 0.06),
        (0, -50, 0),
    ),
    Case("curved_thick", "Monochromator_curved(t0=0, NH=1, NV=3, gap=0, RV=1)", BRAGG, NEAR, AT_BRAGG),
    Case("rippled", "Guide_gravity(w1=0.03, h1=0.03, l=4, m=3, wavy=0.2*skew*skew*skew)", Beam(0.01, 0.5, 4, 4, 0.5)),
    Case("wavy_walls", "Guide_gravity(w1=0.03, h1=0.03, l=4, m=3, wavy_lr=20, wavy_tb=5, G=-9.81)"),
    Case("swinging", "Collimator_radial(nchan=4, xwidth=0.2, nslit=9, radius=0.5, roc=20)", Beam(0.004, 179), ORIGIN),
)
SAMPLES = (
    Case("vanadium", "V_sample(xwidth=0.01, yheight=0.01, zdepth=0.004, sigma_abs=0, pack=skew)", PENCIL, NEAR),
    Case(
        "vanadium_can", f"V_sample({CAN}, thickness=0.003, focus_xw=0.5, focus_yh=0.2, target_index=AIM)", NARROW, NEAR
    ),
    Case(
        "vanadium_wide",
        f"V_sample({CAN}, frac=0.6, f_QE=0.5, gamma=2, multiples=0, focus_r=1, target_z=1)",
        NARROW,
        NEAR,
    ),
    Case("vanadium_angles", f"V_sample({BOX}, focus_aw=100, focus_ah=20, target_x=1)", NARROW, NEAR, TILT),
    Case("incoherent", f"Incoherent({BOX}, sigma_abs=0, pack=skew, target_z=1)", PENCIL, NEAR),
    Case("incoherent_nature", "Incoherent(radius=0.012, p_interact=0, sigma_inc=20, target_z=1)", NARROW, NEAR),
    Case("incoherent_once", f"Incoherent({CAN}, order=1, focus_aw=100, focus_ah=20, target_index=AIM)", NARROW, NEAR),
    Case(
        "incoherent_can", f"Incoherent({CAN}, thickness=0.003, p_interact=0.7, f_QE=0.4, gamma=1)", NARROW, NEAR, TILT
    ),
    Case("incoherent_near", f"Incoherent({CAN}, thickness=0.002, concentric=1, p_interact=0.5, order=1)", NARROW, NEAR),
    Case("incoherent_within", f"Incoherent({BOX}, thickness=0.002, Etrans=2, deltaE=1.5, Vc=9)", NARROW, ORIGIN),
    Case("incoherent_aimed", f"Incoherent({BOX}, focus_xw=0.3, focus_yh=1, target_x=1, target_z=1)", NARROW, NEAR),
    Case("spheres", f"Sans_spheres({BOX}, R=20, Phi=1e-3*skew, sigma_abs=0, focus_r=0.3)", COLD_PENCIL, NEAR),
    Case("spheres_can", f"Sans_spheres({CAN}, R=30, Phi=0.05, Delta_rho=3, focus_xw=0.5, focus_yh=0.3)", NARROW, NEAR),
    Case(
        "spheres_ball",
        "Sans_spheres(radius=0.009, R=4, Phi=0.1, Delta_rho=4, sigma_abs=20, "
        "focus_aw=30, focus_ah=10, target_index=AIM)",
        Beam(0.008, 1, 0.5, 40),
        NEAR,
    ),
    Case("powder", f'PowderN(reflections="one.laz", {BOX}, pack=skew)', PENCIL, NEAR),
    Case("powder_lazy", f'PowderN(reflections="Na2Ca3Al2F14.laz", {CAN}, d_phi=20)', NARROW, NEAR),
    Case("powder_laue", 'PowderN(reflections="Al.lau", radius=0.01, barns=0, p_inc=0, p_transmit=0.3)', NARROW, NEAR),
    Case(
        "powder_can",
        f'PowderN(reflections="Cu.laz", {CAN}, thickness=0.003, tth_sign=-1, d_phi=40)',
        NARROW,
        NEAR,
        TILT,
    ),
    Case("powder_near", f'PowderN(reflections="Ni.laz", {CAN}, thickness=-0.002, concentric=1, order=0)', NARROW, NEAR),
    Case(
        "powder_within",
        f'PowderN(reflections="Fe.laz", {BOX}, thickness=0.002, delta_d_d=0.05, DW=0.5)',
        NARROW,
        ORIGIN,
    ),
    Case(
        "powder_aimed",
        f'PowderN(reflections="V.laz", {CAN}, d_phi=30, d_omega=60, focus_flip=1, target_index=AIM, Strain=5e4)',
        NARROW,
        NEAR,
    ),
    Case(
        "powder_bare",
        f'PowderN(reflections="bare.txt", format={{1, 0, 3, 4, 5, 0, 2, 0, 0}}, {CAN}, density=3, weight=30, '
        "nb_atoms=4, sigma_abs=1, sigma_inc=2)",
        NARROW,
        NEAR,
    ),
    Case("powder_lineless", f"PowderN({CAN}, Vc=20, sigma_inc=5, p_inc=0.5)", NARROW, NEAR),
)
SCATTERERS = Bench("scatterers", SOURCES + OPTICS + SAMPLES, 16000, FILES, is_exact=False)
