"""The density, g(r), S(k) and the dipole, against PySCF's."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from pyscf.gto.ft_ao import ft_aopair
from pyscf.tools.cubegen import Cube
from qmc.support import checkpoint, solved, system_of

from outboard import qmc
from outboard.qmc.observables import output
from outboard.qmc.observables.estimators import Estimators, Observable, StructureFactor
from outboard.qmc.observables.series import GroupedSums

pytestmark = pytest.mark.filterwarnings("ignore:the run is short")
SEEDED = {"seed": 1, "device": "cpu"}


def assert_covered(found, wanted, error):
    """The errors must be neither too small nor too large."""
    scores = (found - wanted) / error
    assert abs(scores).max() < 6 and 0.5 < np.sqrt(np.mean(scores**2)) < 1.6


def box_means(mf, points):
    """The density over the box of each point of a grid, by Gauss's rule with 27 points."""
    steps = np.array([points[tuple(unit)] - points[0, 0, 0] for unit in np.eye(3, dtype=int)])
    (x, shares), matrix = np.polynomial.legendre.leggauss(3), np.reshape(mf.make_rdm1(), (-1, mf.mol.nao, mf.mol.nao))
    evaluate, total = mf.mol.pbc_eval_gto if hasattr(mf.mol, "a") else mf.mol.eval_gto, 0
    for k in map(list, np.ndindex(3, 3, 3)):
        f = evaluate("GTOval", points.reshape(-1, 3) + x[k] / 2 @ steps)
        total += shares[k].prod() / 8 * ((f @ matrix.sum(0)) * f).sum(1)
    return total.reshape(points.shape[:3])


def test_a_molecules_observables_are_those_of_its_determinant(tmp_path):
    mf, options = solved("h2o-ccecp"), {"jastrow": "none", "walkers": 128, "blocks": 128, "grid_spacing": 0.6} | SEEDED
    result = qmc.vmc(checkpoint("h2o-ccecp"), observables="all", output=tmp_path / "w", **options)
    density, pairs, waves, dipole = result.observables.values()
    wanted = box_means(mf, density.points)
    assert_covered(density.value[wanted > 0.005], wanted[wanted > 0.005], density.error[wanted > 0.005])
    assert (abs(dipole.value - mf.dip_moment(unit="AU", verbose=0)) < 4 * dipole.error).all()
    assert 4 * dipole.error.max() < abs(dipole.value[2]) / 10
    filled = mf.mo_coeff[:, :4]
    exchange = (abs(filled.T @ ft_aopair(mf.mol, waves.points) @ filled) ** 2).sum((1, 2))
    assert_covered(waves.value, 1 - exchange / 4, waves.error)
    shells = 4 * np.pi * 0.1 * (pairs.points**2 + 0.1**2 / 12)
    assert pairs.value @ shells == pytest.approx([28, 12, 16], abs=1e-3)
    assert pairs.value[0] @ (shells / pairs.points) == pytest.approx(result.parts["electron_electron"], rel=3e-3)
    cube = Cube(mf.mol)
    assert cube.read(result.files["density"]) == pytest.approx(density.value, rel=1e-5)
    assert cube.boxorig == pytest.approx(density.points[0, 0, 0], abs=1e-6)
    assert [cube.mol.atom_pure_symbol(a) for a in range(3)] == ["O", "H", "H"]
    stored = json.loads((tmp_path / "w.s000.observables.json").read_text())
    assert stored["dipole"] == result.figures()["observables"]["dipole"] and stored["version"] == 1
    assert (tmp_path / "w.s000.observables.png").read_bytes().startswith(b"\x89PNG")


def test_a_cells_density_and_pairs():
    options = {"jastrow": "none", "walkers": 128, "blocks": 64, "grid_spacing": 0.7} | SEEDED
    with pytest.warns(UserWarning, match="there is no finite-size term"):
        found = qmc.vmc(checkpoint("h-cell"), observables="all", **options).observables
    assert list(found) == ["density", "gr", "sk"]
    assert_covered(found["density"].value, box_means(solved("h-cell"), found["density"].points), found["density"].error)
    assert found["gr"].value[1, 0] < 0.1 and found["gr"].value[2, -1] == pytest.approx(1, abs=0.2)
    assert found["sk"].value[-50:].mean() == pytest.approx(1, abs=0.02)


def test_dmc_extrapolates_and_a_restart_keeps_the_sums(tmp_path):
    """The determinant leaves out the hole between opposite spins, which the exact wave function has."""
    options = {"jastrow": "none", "walkers": 256, "time_step": 0.05, "observables": "gr,dipole"} | SEEDED
    qmc.dmc(checkpoint("h2"), blocks=256, output=tmp_path / "h", **options)
    resumed = qmc.dmc(checkpoint("h2"), restart=tmp_path / "h.s000.h5", blocks=300, device="cpu")
    pairs = qmc.dmc(checkpoint("h2"), blocks=300, **options).observables["gr"]
    assert resumed.observables["gr"].value == pytest.approx(pairs.value, rel=1e-9, abs=1e-12)
    weights = 4 * np.pi * 0.1 * pairs.points
    mixed, pure = pairs.mixed[0] @ weights, pairs.value[0] @ weights
    assert pure == pytest.approx(0.5874, abs=0.012) and pure + 0.02 < mixed  # ⟨1/r₁₂⟩ of Kołos and Wolniewicz


def test_the_correction_of_a_plasmon_is_a_quarter_of_its_frequency():
    system = system_of("diamond-gamma")
    factor, frequency = StructureFactor(system, False), np.sqrt(4 * np.pi * system.electrons / system.volume)
    s = -np.expm1(-(factor.points**2).sum(1) / (2 * frequency))
    assert len(s) == 4
    assert factor.correction(np.array([0 * s, 0 * s, system.electrons * s]))[0] == pytest.approx(frequency / 4)


def test_a_small_cells_correction_has_a_wide_error_or_is_left_out():
    system = system_of("diamond-gamma")

    def at(s):
        sums = np.r_[1, np.zeros(8), np.full(4, system.electrons * s)]
        return Estimators(system).correction(GroupedSums(2, [sums, sums]))

    assert [at(s)[1] / at(s)[0] for s in (0.02, 0.5)] == pytest.approx([0.01, 1 - 0.5 / np.log(2)], rel=0.01)
    assert at(0.95) == (None, None)


def test_the_picture_of_a_density_names_its_plane(recwarn):
    for name, words in {"h2": ("z (bohr)", "x = 0.1"), "diamond-gamma": ("r · (", "r · (")}.items():
        grid, axes = Estimators(system_of(name), ["density"]).each["density"], Figure().subplots()
        values = np.exp(-(((grid.points - [0.1, 0.1, 0.7]) / [0.3, 1, 1]) ** 2).sum(-1))
        output._draw_density(axes, Observable(grid.points, values, values), grid.steps)
        assert words[0] in axes.get_ylabel() and words[1] in axes.get_title()
        assert name != "h2" or axes.get_ylim() == pytest.approx((-4, 5.4))
    assert not [caught for caught in recwarn if "pcolormesh" in str(caught.message)]


def test_a_series_keeps_few_groups_and_honest_errors():
    series, values = GroupedSums(), np.random.default_rng(0).normal(size=(1000, 400))
    for row in values:
        series.add(np.r_[1, row])
    mean, error = series.estimate(lambda means: means)
    assert len(series.groups) == 32 and mean == pytest.approx(values.mean(0))
    assert error.mean() == pytest.approx(1000**-0.5, rel=0.04)


def test_a_series_groups_its_blocks_by_weight():
    series, weights = GroupedSums(), np.r_[np.ones(2000), np.full(40, 500)]
    for weight, row in zip(weights, np.random.default_rng(0).normal(size=(len(weights), 400)), strict=True):
        series.add(np.r_[weight, weight**0.5 * row])
    error = series.estimate(lambda means: means)[1]
    assert error.mean() == pytest.approx(weights.sum() ** -0.5, rel=0.04) and error.std() < 0.16 * error.mean()
