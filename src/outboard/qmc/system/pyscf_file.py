"""Reads a PySCF checkpoint, with h5py alone.

The molecule is stored as JSON. Some of its values are Python expressions, which PySCF's own reader evaluates. This one
ignores them, and uses the numeric tables `_atm`, `_bas`, `_ecpbas` and `_env`, from which PySCF's integrals are made.
"""

import itertools
import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.qmc.system import basis, hdf5
from outboard.qmc.system.model import HUGE, LOCAL, MAX_CHANNELS, Ion, Shell, Term, Unsupported
from outboard.qmc.system.sources import MAX_CHARGE, MAX_POWER, Choice, Determinants, Source, occupied

_RESULTS = {"scf": ("mo_coeff", "mo_occ", "kpt", "kpts", "e_tot"), "mcscf": ("e_tot",)}
_MCSCF = "mo_coeff", "ncore", "ncas", "nelecas", "ci"
_BOHR = 0.52917721092  # in ångström, as PySCF has it
_GAUSSIAN_NUCLEUS = 2
_MAX_ACTIVE = 62  # a string of occupations is one integer
HOW = "Set `mf.chkfile = 'name.chk'` before `mf.run()` in PySCF, and pass that file."
_OR_SCF = "To use the SCF determinant instead, give --determinants scf."


def read(path: Path, choice: Choice) -> Source:
    names = [f"{group}/{name}" for group, own in _RESULTS.items() for name in own]
    names += [f"mcscf/{name}" for name in _MCSCF if choice.determinants != "scf"]
    file = hdf5.read(path, ["mol", *(name + end for name in names for end in ("", "__from_list__"))])
    for name in ("mol", "scf"):
        if name not in file:
            raise InputError(f"{path} is not a PySCF checkpoint of an SCF run: it has no `{name}`. {HOW}")
    source = _mean_field(json.loads(file["mol"][()]), file["scf"])
    if "mcscf" not in file or choice.determinants == "scf":
        return source
    if not {"ci", "ci__from_list__"} & file["mcscf"].keys():
        if choice.determinants == 1:
            return replace(source, notes=("the CASSCF or CASCI result has no CI vector; this is the SCF determinant",))
        raise InputError(
            f"{path} holds a CASSCF or CASCI result without its CI vector. Set `mc.chk_ci = True` before `mc.run()`, "
            "or after it call `mcscf.chkfile.dump_mcscf(mc, mf.chkfile, ci_vector=mc.ci, mo_occ=mf.mo_occ)`. " + _OR_SCF
        )
    return _with_active_space(source, file["mcscf"], _stored(file["scf"], "mo_coeff"))


def _stored(group: Any, name: str) -> np.ndarray:
    """PySCF stores a list as a group. Orbitals of unequal number are filled up with zeros."""
    if name + "__from_list__" not in group:
        return np.asarray(group[name])
    items = group[name + "__from_list__"]
    parts = [np.atleast_1d(_stored(items, key.removesuffix("__from_list__"))) for key in sorted(items)]
    most = max(part.shape[-1] for part in parts)
    return np.array([np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, most - part.shape[-1])]) for part in parts])


def _energy(group: Any) -> float | None:
    energy = float(group["e_tot"][()].real) if np.ndim(group.get("e_tot", [])) == 0 else np.nan
    return energy if np.isfinite(energy) else None


def _mean_field(mol: dict[str, Any], scf: Any) -> Source:
    if mol.get("_pseudo"):
        raise Unsupported("separable (GTH) pseudopotentials", "Use semi-local ones, as with `ecp='ccecp'`.")
    env, lattice = np.array(mol["_env"], float), _lattice(mol)
    if not (np.abs(env) < HUGE).all():
        raise ValueError("the basis or the geometry holds NaN, infinity or a huge number")
    if not all(type(row[0]) is int and row[0] <= MAX_CHARGE for row in mol["_atm"]):
        raise ValueError(f"a nuclear charge is not a whole number up to {MAX_CHARGE}")
    centres = [env[row[1] : row[1] + 3].reshape(3) for row in mol["_atm"]]
    ions = {a: _ion(mol, env, a, centres[a]) for a, row in enumerate(mol["_atm"]) if row[0] > 0}
    basis.require_degree(max(row[1] for row in mol["_bas"]))
    functions = []
    for atom, degree, primitives, count, _, first, first_weight, _ in mol["_bas"]:
        exponents, ion = env[first : first + primitives], list(ions).index(atom) if atom in ions else None
        if exponents.min() <= 0:
            raise ValueError("a Gaussian's exponent is not positive")
        transform = basis.to_monomials(degree, bool(mol.get("cart")))
        for weights in env[first_weight : first_weight + primitives * count].reshape(count, primitives):
            used = weights != 0
            functions.append(Shell(ion, centres[atom], degree, exponents[used], weights[used], transform))
    size = sum(shell.coefficients.shape[1] for shell in functions)
    orbitals, counts = _stored(scf, "mo_coeff"), _stored(scf, "mo_occ")
    if "kpts" not in scf:
        orbitals, counts = orbitals[..., None, :, :], counts[..., None, :]
    points = np.zeros((1, 3)) if lattice is None else np.reshape(scf.get("kpts", scf.get("kpt", np.zeros(3))), (-1, 3))
    if points.dtype.kind not in "fi" or not (abs(points) < HUGE).all() or orbitals.shape[-3] != len(points):
        raise ValueError("the k-points do not fit the orbitals")
    filled = [occupied(orbitals[..., k, :, :], counts[..., k, :], size) for k in range(len(points))]
    return Source(tuple(ions.values()), tuple(functions), lattice, points.astype(float), filled, _energy(scf))


def _ion(mol: dict[str, Any], env: np.ndarray, a: int, position: np.ndarray) -> Ion:
    if mol["_atm"][a][2] == _GAUSSIAN_NUCLEUS:
        raise Unsupported("nuclei of finite size", "Leave `nucmod` unset.")
    terms = []
    for atom, channel, count, power, spin_orbit, first, first_strength, _ in mol.get("_ecpbas", []):
        strengths = env[first_strength : first_strength + count]
        if atom != a or not strengths.any():
            continue
        if spin_orbit:
            raise Unsupported("spin-orbit terms in a pseudopotential", "Use a scalar one, such as ccECP.")
        if channel >= MAX_CHANNELS:
            raise Unsupported("a pseudopotential with channels beyond h", "Use one such as ccECP.")
        exponents = env[first : first + count]
        if channel < LOCAL or not 0 <= power <= MAX_POWER or exponents.min() <= 0:
            raise ValueError("a term of a pseudopotential is out of range")
        terms += [Term(channel, power, *map(float, pair)) for pair in zip(exponents, strengths, strict=True)]
    element = re.sub("[^A-Za-z]", "", mol["_atom"][a][0]).capitalize()
    return Ion(element, position, int(mol["_atm"][a][0]), tuple(terms))


def _lattice(mol: dict[str, Any]) -> np.ndarray | None:
    if (vectors := mol.get("a")) is None:
        return None
    if (dimension := mol.get("dimension", 3)) != 3:
        raise Unsupported(f"a cell that is periodic in {dimension} dimensions", "Use `dimension=3`, with a vacuum.")
    unit = mol.get("unit", "angstrom")
    per_bohr = (1 if unit.upper().startswith(("B", "AU")) else _BOHR) if isinstance(unit, str) else float(unit)
    numbers = re.split(r"[\s,;]+", vectors.strip(" \t\r\n,;")) if isinstance(vectors, str) else vectors
    lattice: np.ndarray = np.array(numbers, float).reshape(3, 3) / per_bohr
    return lattice


def _with_active_space(source: Source, mcscf: Any, scf_orbitals: np.ndarray) -> Source:
    """The CI vector is [up string, down string], with each spin's strings in the order of their bit patterns."""
    if len(source.points) > 1 or source.points.any():
        raise Unsupported("a CASSCF or CASCI result away from Gamma", _OR_SCF)
    orbitals, cores = _stored(mcscf, "mo_coeff"), np.broadcast_to(_stored(mcscf, "ncore").ravel(), 2).tolist()
    orbitals, active = np.broadcast_to(orbitals, (2, *orbitals.shape[-2:])), int(mcscf["ncas"])
    _require_current(orbitals, scf_orbitals.reshape(-1, *scf_orbitals.shape[-2:])[0])
    counts = [spin.shape[1] - core for spin, core in zip(source.orbitals[0], cores, strict=True)]
    counts = np.ravel(mcscf["nelecas"]).tolist() if np.size(mcscf.get("nelecas")) == 2 else counts
    if not 0 <= min(*counts, *cores) <= max(counts) <= active <= min(_MAX_ACTIVE, orbitals.shape[2] - max(cores)):
        raise ValueError("the active space does not fit the orbitals")
    vectors, shape = _stored(mcscf, "ci"), [math.comb(active, count) for count in counts]
    if list(vectors.shape[-2:]) != shape and vectors.shape[-1:] != (math.prod(shape),):
        advice = "Selected CI can come through a TREXIO file."
        raise Unsupported("a CI vector that does not span its active space", f"{advice} {_OR_SCF}")
    vectors, strings = vectors.reshape(-1, math.prod(shape)), []
    for core, count in zip(cores, counts, strict=True):
        chosen = sorted(itertools.combinations(range(core, core + active), count), key=lambda own: own[::-1])
        strings.append(np.array([(*range(core), *own) for own in chosen], int))
    terms = np.flatnonzero(vectors[0])
    expansion = Determinants(tuple(strings), np.transpose(np.unravel_index(terms, shape)), vectors[0, terms])
    found = replace(source, orbitals=[(orbitals[0], orbitals[1])], determinants=expansion, energy=_energy(mcscf))
    if len(vectors) > 1:
        return replace(found, energy=None, notes=(f"the CI result has {len(vectors)} states, and the first is used",))
    return found


def _require_current(orbitals: np.ndarray, scf_orbitals: np.ndarray) -> None:
    """An SCF run leaves the `mcscf` of an earlier one in its file. Its own would be a rotation of its orbitals."""
    if orbitals.shape[1] == len(scf_orbitals):
        if not (np.abs(orbitals) < HUGE).all() or not (np.abs(scf_orbitals) < HUGE).all():
            raise ValueError("the orbitals are not finite")
        turn = np.linalg.lstsq(scf_orbitals, orbitals[0])[0]
        is_whole = scf_orbitals.shape[1] >= orbitals.shape[2]
        if not is_whole or abs(turn.conj().T @ turn - np.eye(turn.shape[1])).max() < 1e-5:
            return
    raise Unsupported("a CASSCF or CASCI result of another geometry or basis than its SCF", f"Run it again. {_OR_SCF}")
