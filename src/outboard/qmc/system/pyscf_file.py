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
from outboard.plumbing import hdf5
from outboard.qmc.system import basis
from outboard.qmc.system.model import HUGE, LOCAL, MAX_CHANNELS, Ion, Shell, Term, UnsupportedInput
from outboard.qmc.system.sources import MAX_CHARGE, MAX_POWER, Choice, CiVector, MeanField, occupied

_SCF = "mo_coeff", "mo_occ", "kpt", "kpts", "e_tot"
_CI_GROUPS = "ci", "mcscf"  # PyQMC's, which it too looks for first, and PySCF's
_CI = "mo_coeff", "ncore", "ncas", "nelecas", "ci", "e_tot", "_strs"
_BOHR = 0.52917721092  # in ångström, as PySCF has it
_GAUSSIAN_NUCLEUS = 2
_MAX_ACTIVE = 62  # a string of occupations is one integer
HOW = "Set `mf.chkfile = 'name.chk'` before `mf.run()` in PySCF, and pass that file."
_OR_SCF = "To use the SCF determinant instead, give --determinants scf."


def read(path: Path, choice: Choice) -> MeanField:
    names = [f"scf/{name}" for name in _SCF]
    names += [f"{group}/{name}" for group in _CI_GROUPS for name in _CI if choice.determinants != "scf"]
    file = hdf5.read(path, ["mol", *(name + end for name in names for end in ("", "__from_list__"))])
    results = [name for name in _CI_GROUPS if name in file]
    if results and "mol" not in file:
        copy = f"chkfile.dump(mf.chkfile, {results[0]!r}, chkfile.load({str(path)!r}, {results[0]!r}))"
        raise InputError(
            f"{path} holds a CI result without its molecule. Copy it into the SCF's checkpoint, and pass that file: "
            f"`from pyscf.lib import chkfile; {copy}`."
        )
    for name in ("mol",) if results else ("mol", "scf"):
        if name not in file:
            raise InputError(f"{path} is not a PySCF checkpoint of an SCF run: it has no `{name}`. {HOW}")
    mol, scf = json.loads(file["mol"][()]), file.get("scf")
    source = _bare(mol)
    if scf:
        source = _with_mean_field(source, mol, scf)
    elif source.lattice is not None:
        raise UnsupportedInput(
            "a cell's CI result without the SCF, which has its k-point", "Set `mc.chkfile = mf.chkfile`."
        )
    if not results:
        return source
    if not {"ci", "ci__from_list__"} & file[results[0]].keys():
        if scf and choice.determinants == 1:
            return replace(source, notes=("the CASSCF or CASCI result has no CI vector; this is the SCF determinant",))
        raise InputError(
            f"{path} holds a CASSCF or CASCI result without its CI vector. Set `mc.chk_ci = True` before `mc.run()`, "
            "or after it call `mcscf.chkfile.dump_mcscf(mc, mf.chkfile, ci_vector=mc.ci, mo_occ=mf.mo_occ)`."
            + f" {_OR_SCF}"
            * bool(scf)
        )
    if len(results) > 1:
        source = replace(source, notes=("the file has a CI result under both `ci` and `mcscf`, and `ci` is used",))
    return _with_active_space(source, file[results[0]], scf, mol.get("charge", 0))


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


def _bare(mol: dict[str, Any]) -> MeanField:
    """With no orbitals yet."""
    if mol.get("_pseudo"):
        raise UnsupportedInput("separable (GTH) pseudopotentials", "Use semi-local ones, as with `ecp='ccecp'`.")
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
    return MeanField(tuple(ions.values()), tuple(functions), lattice, np.zeros((1, 3)), [], None)


def _size(source: MeanField) -> int:
    return sum(shell.coefficients.shape[1] for shell in source.functions)


def _with_mean_field(source: MeanField, mol: dict[str, Any], scf: Any) -> MeanField:
    lattice, size = source.lattice, _size(source)
    orbitals, counts = _stored(scf, "mo_coeff"), _stored(scf, "mo_occ")
    if "kpts" not in scf:
        orbitals, counts = orbitals[..., None, :, :], counts[..., None, :]
    points = np.zeros((1, 3)) if lattice is None else np.reshape(scf.get("kpts", scf.get("kpt", np.zeros(3))), (-1, 3))
    if points.dtype.kind not in "fi" or not (abs(points) < HUGE).all() or orbitals.shape[-3] != len(points):
        raise ValueError("the k-points do not fit the orbitals")
    filled = [occupied(orbitals[..., k, :, :], counts[..., k, :], size) for k in range(len(points))]
    if "kpts" in scf:
        source = replace(source, symmetry="space group" if mol.get("space_group_symmetry") else "time reversal")
    return replace(source, points=points.astype(float), orbitals=filled, energy=_energy(scf))


def _ion(mol: dict[str, Any], env: np.ndarray, a: int, position: np.ndarray) -> Ion:
    if mol["_atm"][a][2] == _GAUSSIAN_NUCLEUS:
        raise UnsupportedInput("nuclei of finite size", "Leave `nucmod` unset.")
    terms = []
    for atom, channel, count, power, spin_orbit, first, first_strength, _ in mol.get("_ecpbas", []):
        strengths = env[first_strength : first_strength + count]
        if atom != a or not strengths.any():
            continue
        if spin_orbit:
            raise UnsupportedInput("spin-orbit terms in a pseudopotential", "Use a scalar one, such as ccECP.")
        if channel >= MAX_CHANNELS:
            raise UnsupportedInput("a pseudopotential with channels beyond h", "Use one such as ccECP.")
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
        raise UnsupportedInput(
            f"a cell that is periodic in {dimension} dimensions", "Use `dimension=3`, with a vacuum."
        )
    unit = mol.get("unit", "angstrom")
    per_bohr = (1 if unit.upper().startswith(("B", "AU")) else _BOHR) if isinstance(unit, str) else float(unit)
    numbers = re.split(r"[\s,;]+", vectors.strip(" \t\r\n,;")) if isinstance(vectors, str) else vectors
    lattice: np.ndarray = np.array(numbers, float).reshape(3, 3) / per_bohr
    return lattice


def _with_active_space(source: MeanField, result: Any, scf: Any, charge: int) -> MeanField:
    """The CI vector is [up string, down string], with each spin's strings in the order of their bit patterns."""
    if len(source.points) > 1 or source.points.any():
        raise UnsupportedInput("a CASSCF or CASCI result away from Gamma", _OR_SCF)
    has_own = {"mo_coeff", "mo_coeff__from_list__"} & result.keys()
    orbitals, active = _stored(result if has_own or not scf else scf, "mo_coeff"), int(result["ncas"])
    orbitals, notes = np.broadcast_to(orbitals, (2, *orbitals.shape[-2:])), list(source.notes)
    if scf:
        _require_current(orbitals, _stored(scf, "mo_coeff"))
    spins = [spin.shape[1] for spin in source.orbitals[0]] if scf else []
    cores, counts = _electrons(result, spins, sum(spins) if scf else sum(ion.charge for ion in source.ions) - charge)
    if orbitals.shape[1] != _size(source) or not (
        0 <= min(*counts, *cores) <= max(counts) <= active <= min(_MAX_ACTIVE, orbitals.shape[2] - max(cores))
    ):
        raise ValueError("the active space does not fit the orbitals")
    vector, states, counts = _first_state(result, active, counts)
    notes += [f"the CI result has {states} states, and the first is used"] * (states > 1)
    if spins and sorted(own := np.add(cores, counts).tolist()) != sorted(spins):
        notes.append(
            f"the CI result has {own[0]} up and {own[1]} down electrons, and the SCF has {spins[0]} and {spins[1]}. "
            "The CI result is used. If an earlier run left it in the file, run it again or give --determinants scf"
        )
    strings = []
    for core, count in zip(cores, counts, strict=True):
        chosen = sorted(itertools.combinations(range(core, core + active), count), key=lambda own: own[::-1])
        strings.append(np.array([(*range(core), *own) for own in chosen], int))
    terms = np.flatnonzero(vector)
    pairs = np.transpose(np.unravel_index(terms, [len(own) for own in strings]))
    return replace(
        source,
        orbitals=[(orbitals[0], orbitals[1])],
        determinants=CiVector(tuple(strings), pairs, vector[terms]),
        energy=_energy(result) if states == 1 else None,
        notes=tuple(notes),
    )


def _electrons(result: Any, spins: list[int], total: int) -> tuple[list[int], list[int]]:
    """Each spin's, in the core and in the active space. What the result lacks follows from the SCF's `spins`."""
    stated = np.ravel(result.get("nelecas", [])).tolist()
    has_core = {"ncore", "ncore__from_list__"} & result.keys()
    core = _stored(result, "ncore").ravel() if has_core or not stated else max(0, total - sum(stated)) // 2
    cores = np.broadcast_to(core, 2).tolist()
    if stated and (own := sum(cores) + sum(stated)) != total:
        raise UnsupportedInput(
            f"a CASSCF or CASCI result for {own} electrons beside a system of {total}",
            f"One is left from a calculation with another charge or pseudopotential: run it again. {_OR_SCF}",
        )
    return cores, stated if len(stated) == 2 else [count - core for count, core in zip(spins, cores, strict=True)]


def _first_state(result: Any, active: int, counts: list[int]) -> tuple[np.ndarray, int, list[int]]:
    """Its vector, the number of states, and its active electrons. In a mix of spins, its size tells which it has."""
    listed = result.get("ci__from_list__")
    vectors = [listed[key] for key in sorted(listed)] if listed else [result["ci"]]
    options, total = [counts], sum(counts)
    if len({vector.size for vector in vectors}) > 1:
        options += [[total - down, down] for down in range(total // 2 + 1)]
    for own in options if "_strs" not in result else ():
        shape = [math.comb(active, count) for count in own]
        size, found = math.prod(shape), vectors[0].shape
        if size and (list(found[-2:]) == shape or found[-1:] == (size,)) and (not listed or vectors[0].size == size):
            return vectors[0].ravel()[:size], len(vectors) * vectors[0].size // size, own
    advice = "Selected CI can come through a TREXIO file."
    raise UnsupportedInput("a CI vector that does not span its active space", f"{advice} {_OR_SCF}")


def _require_current(orbitals: np.ndarray, scf_orbitals: np.ndarray) -> None:
    """An SCF run leaves the `mcscf` of an earlier one in its file. Its own would be a rotation of its orbitals."""
    scf_orbitals = scf_orbitals.reshape(-1, *scf_orbitals.shape[-2:])[0]
    if orbitals.shape[1] == len(scf_orbitals):
        if not (np.abs(orbitals) < HUGE).all() or not (np.abs(scf_orbitals) < HUGE).all():
            raise ValueError("the orbitals are not finite")
        turn = np.linalg.lstsq(scf_orbitals, orbitals[0])[0]
        is_whole = scf_orbitals.shape[1] >= orbitals.shape[2]
        if not is_whole or abs(turn.conj().T @ turn - np.eye(turn.shape[1])).max() < 1e-5:
            return
    raise UnsupportedInput(
        "a CASSCF or CASCI result of another geometry or basis than its SCF", f"Run it again. {_OR_SCF}"
    )
