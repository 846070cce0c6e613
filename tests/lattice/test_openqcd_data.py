"""Against results of openQCD 2.4.2 itself, and public ILDG files. These are too large for the repository."""

import json

import numpy as np
import pytest
from lattice.oracle import distance
from lattice.support import assert_flows_as_ms3

from outboard import lattice


@pytest.mark.parametrize("name", ["periodic", "open", "sf", "open-sf"])
def test_openqcds_results_are_reproduced(shared, name, tmp_path):
    data = shared / "data"
    case, source = json.loads((data / f"{name}.json").read_text()), np.load(data / "source.npy")
    gauge = lattice.read_gauge(
        data / f"{name}.cnfg", boundary=name, phi_prime=case.get("phi_prime", (0, 0)), device="cpu"
    )
    assert gauge.plaquette() == pytest.approx(case["plaquette"], abs=1e-14)
    assert_flows_as_ms3(gauge)
    lattice.write_gauge(tmp_path / "copy", gauge)
    assert (tmp_path / "copy").read_bytes()[24:] == (data / f"{name}.cnfg").read_bytes()[24:]
    common = {"kappa": case["kappa"], "csw": case["csw"], "cf": case.get("cF", 1), "cf_prime": case.get("cF_prime")}
    for variant in case["variants"].values():
        dirac = lattice.Dirac(gauge, **common, **{key: variant[key] for key in ("mu", "eoflg", "theta", "clover")})
        found = {"Dw": dirac.apply(source), "Dwhat": dirac.apply_even_odd(source)}
        found["solution"] = dirac.solve(source, tolerance=1e-14).psi
        for kind, file in variant["files"].items():
            assert distance(found[kind], np.load(data / file)) < 1e-12, file
        correlator = lattice.pion(dirac, case["pion"]["source_txyz"], tolerance=1e-14).correlator
        assert correlator == pytest.approx(variant["pion_C"], rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("name", "size", "plaquette", "digits"),
    [
        ("weak_field.lime", None, 0.9948041322667, 13),
        ("lat.sample.l4444.ildg", None, 0.59485016, 8),
        ("conf_00000100.ildg", (4, 4, 4, 4), 0.5658002268, 10),
    ],
)
def test_public_ildg_files_give_their_plaquettes(shared, name, size, plaquette, digits):
    assert round(lattice.read_gauge(shared / "ildg" / name, size=size, device="cpu").plaquette(), digits) == plaquette
