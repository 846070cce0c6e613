"""Multigrid, the choice of a method, and what follows a stall."""

import numpy as np
import pytest
from lattice.oracle import Field, noise, random_angles, random_links, residual
from lattice.support import galerkin_error

from outboard import lattice
from outboard.lattice.dirac.reference import wilson_clover
from outboard.lattice.fields.scalars import Scalars
from outboard.lattice.measure.sources import point_sources
from outboard.lattice.solvers import krylov, progress
from outboard.lattice.solvers.multigrid import deflation, subspace
from outboard.lattice.solvers.multigrid.coarse_operator import CoarseSolver

LIGHT = {"kappa": 0.135, "csw": 1.769, "compression": 18}
CASES = {
    "open, uneven aggregates": ((10, 4, 4, 6), {"boundary": "open"}, {"cf": 0.9}, {"aggregate": (2, 4, 2, 3)}),
    "sf, exponential": ((4, 4, 4, 4), {"boundary": "sf", "phi_prime": (0.9, 0.1)}, {"clover": "exponential"}, {}),
    "twisted": ((4, 4, 4, 4), {"boundary": "open-sf"}, {"mu": 0.1, "theta": (1, 2, 3)}, {"domain": (4, 2, 4, 4)}),
    "C* and U(1)": ((4, 4, 4, 4), {"cstar": 3}, {"charge": 2, "u1csw": 1.0, "mu": 0.05, "eoflg": True}, {}),
    "more vectors than fit": ((4, 4, 4, 4), {"boundary": "open"}, {}, {"vectors": 52}),
}  # fmt: skip


@pytest.fixture(scope="module")
def thermal():
    return lattice.generate((16, 8, 8, 8), 6.0, sweeps=20, overrelaxations=1, seed=2, device="cpu").gauge


def anew(gauge):
    """The same links, without a subspace."""
    return lattice.Gauge(gauge.links, device="cpu")


@pytest.mark.parametrize("name", CASES)
def test_multigrid_serves_every_operator(name):
    size, boundaries, couplings, options = CASES[name]
    given = random_links(size, boundaries.get("boundary")), random_angles(size) if "charge" in couplings else None
    field, quark = Field(*given, **boundaries), {"kappa": 0.125, "csw": 1.3} | couplings
    dirac = lattice.Dirac(lattice.Gauge(*given, **boundaries, device="cpu"), **quark)
    eta = field.living(noise(3, *field.size, 4, 3))
    solution = dirac.solve(np.stack([eta, 0 * eta]), method="multigrid", **{"vectors": 8} | options)
    assert solution.method == "multigrid" and solution.iterations < 20 and not solution.psi[1].any()
    assert residual(field.matrix(**quark), solution.psi[0], eta) <= 1e-10
    assert "fit" in name or galerkin_error(dirac) < 1e-4  # dependent vectors leave X to its ridge


def test_multigrid_preconditions_another_precision(system):
    solution = lattice.Dirac(system.gauge, **system.quark, precision="double").solve(system.eta, method="multigrid")
    assert (solution.method, solution.precision) == ("multigrid", "double")
    assert residual(system.matrix, solution.psi, system.eta) <= 1e-10


@pytest.mark.unchecked
def test_light_quarks_take_multigrid_whose_subspace_serves_other_masses(thermal, monkeypatch):
    gauge, made = anew(thermal), []
    monkeypatch.setattr(subspace, "Subspace", lambda *args, make=subspace.Subspace: made.append(1) or make(*args))
    eta, light = point_sources(gauge, (0, 0, 0, 0), [0])[0], lattice.Dirac(gauge, **LIGHT)
    heavy = light.changed(kappa=0.125).solve(eta, to_follow=11)
    assert (heavy.method, heavy.precision, heavy.setup_seconds, made) == ("bicgstab", "single", 0, [])
    assert light.solve(eta).method == "bicgstab"  # one source does not repay a set-up
    first, second = (light.solve(eta, to_follow=47) for _ in range(2))
    assert first.method == second.method == "multigrid" and first.setup_seconds > second.setup_seconds == 0
    assert np.linalg.norm(wilson_clover(gauge.links, second.psi, 0.135, 1.769) - eta) <= 1e-10
    assert second.iterations < 2.5 * light.changed(kappa=0.132).solve(eta, method="multigrid").iterations < 50
    assert made == [1]


@pytest.mark.unchecked
def test_a_heavy_quarks_subspace_is_refined_for_a_light_one(thermal):
    eta, light = point_sources(thermal, (0, 0, 0, 0), [0])[0], lattice.Dirac(anew(thermal), **LIGHT)
    light.changed(kappa=0.1335).solve(eta, method="multigrid")
    fresh = lattice.Dirac(anew(thermal), **LIGHT).solve(eta, method="multigrid")
    assert light.solve(eta, method="multigrid").iterations <= fresh.iterations + 1


@pytest.mark.unchecked
def test_a_quick_solve_has_short_cycles_and_no_more_iterations(thermal, monkeypatch):
    dirac, eta, sizes = lattice.Dirac(thermal, **LIGHT), point_sources(thermal, (0, 0, 0, 0), [0])[0], []

    def finish(cycle, x, finish=krylov.Gcr.finish):
        sizes.extend([cycle.size] * (cycle.restart == 40))
        finish(cycle, x)

    monkeypatch.setattr(krylov.Gcr, "finish", finish)
    short = dirac.solve(eta, method="multigrid", restart=40).iterations
    assert sum(sizes) == short and max(sizes) < 8
    monkeypatch.setattr(krylov, "_FALL_IN_A_CYCLE", 1e-5)
    assert short <= 1.1 * dirac.solve(eta, method="multigrid", restart=40).iterations


@pytest.mark.unchecked
def test_deflation_shortens_a_coarse_solve_that_still_gains_its_digit(thermal, monkeypatch):
    dirac, steps, project = lattice.Dirac(thermal, **LIGHT), [], deflation.Deflation.project
    coarse = dirac._strategy._coarsened(lattice.Solver(), 1)
    source, x, b, r = (coarse.transfer.field(1) for _ in range(4))
    coarse.transfer.restrict(source, coarse.fine.field(1).randomise())
    coarse.divide(b, source)
    monkeypatch.setattr(deflation.Deflation, "project", lambda *args: steps.append(1) or project(*args))
    counts = []
    for _ in range(2):
        x[...], steps[:] = source, []
        CoarseSolver(coarse, 1).solve(x)
        for parity in range(2):
            coarse.hop(r.parity(parity), parity, 1.0, x.parity(parity), 1.0, x.parity(1 - parity))
        r -= b
        assert (r.norm2() / b.norm2()).numpy().real[0] < 0.1**2
        counts.append(len(steps))
        coarse.deflation.duals[...] = 0  # which deflates nothing
    assert 2 * counts[0] < counts[1]


@pytest.mark.unchecked
def test_sources_that_come_one_by_one_bring_multigrid_in(thermal):
    dirac, eta = lattice.Dirac(anew(thermal), **LIGHT), point_sources(thermal, (0, 0, 0, 0), [0])[0]
    methods = [dirac.solve(eta).method for _ in range(9)]
    assert methods[-1] == "multigrid" and methods == sorted(methods) and methods[0] == "bicgstab"


@pytest.mark.filterwarnings("ignore:.*stalled")
@pytest.mark.unchecked
def test_low_precision_converges_past_the_critical_kappa(thermal):
    """Single and half once failed at 4,000 iterations, where double took 914."""
    eta, options = point_sources(thermal, (0, 0, 0, 0), [0])[0], LIGHT | {"kappa": 0.1355}
    for precision in ("single", "half"):
        assert lattice.Dirac(thermal, **options, precision=precision).solve(eta, method="bicgstab").iterations < 914


def test_a_stall_is_noticed_early_and_cg_takes_over(system):
    """Far past the critical kappa the spectrum surrounds 0, where BiCGStab cannot converge."""
    quark = {"kappa": 0.3, "csw": 0.0}
    with pytest.warns(UserWarning, match=r"bicgstab in single precision stalled: .* in \d\d iterations.* cg in single"):
        solution = lattice.Dirac(system.gauge, **quark).solve(system.eta, tolerance=1e-8)
    assert solution.method == "cg" and residual(Field(system.links).matrix(**quark), solution.psi, system.eta) <= 1e-8


def test_a_crawling_multigrid_gives_way_to_cg_within_its_own_limit(system):
    quark, options = {"kappa": 0.155, "csw": 1.4}, {"vectors": 8, "tolerance": 1e-8, "cycles": 5, "steps": 4}
    with pytest.warns(UserWarning, match=r"multigrid .* stalled: .* tenfold in \d\d iterations.* cg in single"):
        solution = lattice.Dirac(system.gauge, **quark).solve(
            system.eta, method="multigrid", max_iterations=45, **options
        )
    assert solution.method == "cg" and solution.iterations > 45
    assert residual(Field(system.links).matrix(**quark), solution.psi, system.eta) <= 1e-8


@pytest.mark.parametrize("method", ["bicgstab", "cg"])
@pytest.mark.unchecked
def test_the_host_waits_only_every_several_iterations(thermal, method, monkeypatch):
    dirac, eta = lattice.Dirac(thermal, **LIGHT | {"kappa": 0.132}), point_sources(thermal, (0, 0, 0, 0), [0])[0]
    waits = []
    for owner, name in ((Scalars, "numpy"), (progress.Progress, "look")):
        method_of_class = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda self, wait=method_of_class: waits.append(1) or wait(self))
    assert dirac.solve(eta, method=method).iterations > 3 * len(waits) > 0


def test_a_batch_is_sized_by_the_free_memory(system, monkeypatch):
    dirac, sizes = lattice.Dirac(system.gauge, **system.quark), []
    for free in (10**12, 2 * 10**6, 1):
        monkeypatch.setattr(system.gauge.device, "free_memory", lambda free=free: free)
        sizes.append(len(dirac.batches(12, lattice.Solver())[0]))
    assert sizes[0] == 12 > sizes[1] > sizes[2] == 1
