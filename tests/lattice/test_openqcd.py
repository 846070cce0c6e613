"""Against results of openQCD 2.4.2 itself, on a field with open boundaries that is kept in `stored`."""

import json
from pathlib import Path

import numpy as np
import pytest
from lattice.support import assert_flows_as_ms3

from outboard import lattice
from outboard.errors import InputError

STORED = Path(__file__).with_name("stored") / "openqcd"


@pytest.fixture(scope="module")
def gauge():
    return lattice.read_gauge(STORED / "open.cnfg", device="cpu")


def test_its_plaquette_and_pion_correlators_are_reproduced(gauge):
    case = json.loads((STORED / "open.json").read_text())
    assert gauge.plaquette() == pytest.approx(case["plaquette"], abs=1e-14)
    for variant in case["variants"].values():
        couplings = {key: variant[key] for key in ("mu", "eoflg", "theta", "clover")}
        dirac = lattice.Dirac(gauge, kappa=case["kappa"], csw=case["csw"], cf=case["cF"], **couplings)
        correlator = lattice.pion(dirac, case["pion"]["source_txyz"], tolerance=1e-14).correlator
        assert correlator == pytest.approx(variant["pion_C"], rel=1e-12, abs=0)


def test_a_propagator_of_ms4_is_read_solved_for_and_written_alike(gauge, tmp_path):
    """ms4 had these couplings, a Gaussian source on the slice 3, and the tolerance 1e-13."""
    dirac = lattice.Dirac(gauge, kappa=0.12, mu=0.05, csw=1.5, cf=1.1, theta=(0.3, -0.5, 0.8), clover="exponential")
    psi, theirs = lattice.read_spinor(STORED / "open.s0", gauge), (STORED / "open.s0").read_bytes()
    eta = dirac.apply(psi)
    assert abs(np.delete(eta, 3, axis=0)).max() < 1e-11 < 0.5 < eta[3].std()
    assert abs(dirac.solve(eta, tolerance=1e-13).psi - psi).max() < 1e-11
    lattice.write_spinor(copy := tmp_path / "run.s7", gauge, psi)
    assert (ours := copy.read_bytes())[:20] + ours[28:] == theirs[:20] + theirs[28:]
    assert np.frombuffer(ours[20:28]) == pytest.approx(np.frombuffer(theirs[20:28]), rel=1e-14)
    for damaged, cause in ((theirs[:-1], "whole spinor field"), (theirs[:-30_000] + bytes(30_000), "squared norm")):
        copy.write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            lattice.read_spinor(copy, gauge)


def test_the_flow_is_that_of_ms3(gauge):
    assert_flows_as_ms3(gauge)
