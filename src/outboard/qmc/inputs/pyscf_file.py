"""Reads a PySCF checkpoint, with h5py alone.

The molecule is stored as JSON. Some of its values are Python expressions, which PySCF's own reader evaluates. This one
ignores them, and uses the numeric tables `_atm`, `_bas`, `_ecpbas` and `_env`, from which PySCF's integrals are made.
"""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.qmc.inputs import basis, hdf5
from outboard.qmc.inputs.system import LOCAL, MAX_CHANNELS, Ion, Shell, System, Term

MAX_ELECTRONS = 4096
_RESULTS = "mo_coeff", "mo_occ", "kpt", "kpts", "e_tot"
_MAX_POWER, _MAX_CHARGE = 16, 120
_HUGE = 1e30  # beyond any real number in a checkpoint; the products that we form of such are still finite
_BOHR = 0.52917721092  # in ångström, as PySCF has it
_GAUSSIAN_NUCLEUS = 2
_HOW = "Set `mf.chkfile = 'name.chk'` before `mf.run()` in PySCF, and pass that file."


class _Unsupported(Exception):
    """What the checkpoint has, and what to do instead."""


def read_checkpoint(path: Path) -> System:
    if not path.is_file():
        raise InputError(f"{path}: no such file. {_HOW}")
    try:
        results = (f"scf/{name}{end}" for name in _RESULTS for end in ("", "__from_list__"))
        file = hdf5.read(path, ["mol", "mcscf/e_tot", *results])
        for name in ("mol", "scf"):
            if name not in file:
                raise InputError(f"{path} is not a PySCF checkpoint of an SCF run: it has no `{name}`. {_HOW}")
        return replace(_system(json.loads(file["mol"][()]), file["scf"]), has_mcscf="mcscf" in file)
    except hdf5.Unreadable as error:
        raise InputError(f"{path} cannot be read as a PySCF checkpoint: {error}. {_HOW}") from None
    except _Unsupported as error:
        raise InputError(f"{path} has {error.args[0]}, which outboard does not support. {error.args[1]}") from None
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as a PySCF checkpoint ({type(error).__name__}: {error})") from None


def _stored(group: Any, name: str) -> np.ndarray:
    """PySCF stores a list as a group. Orbitals of unequal number are filled up with zeros."""
    if name + "__from_list__" not in group:
        return np.asarray(group[name])
    items = group[name + "__from_list__"]
    parts = [np.atleast_1d(_stored(items, key.removesuffix("__from_list__"))) for key in sorted(items)]
    most = max(part.shape[-1] for part in parts)
    return np.array([np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, most - part.shape[-1])]) for part in parts])


def _system(mol: dict[str, Any], scf: Any) -> System:
    if mol.get("_pseudo"):
        raise _Unsupported("separable (GTH) pseudopotentials", "Use semi-local ones, as with `ecp='ccecp'`.")
    env, lattice = np.array(mol["_env"], float), _lattice(mol, scf)
    if not (np.abs(env) < _HUGE).all():
        raise ValueError("the basis or the geometry holds NaN, infinity or a huge number")
    if not all(type(row[0]) is int and row[0] <= _MAX_CHARGE for row in mol["_atm"]):
        raise ValueError(f"a nuclear charge is not a whole number up to {_MAX_CHARGE}")
    centres = [env[row[1] : row[1] + 3].reshape(3) for row in mol["_atm"]]
    ions = {a: _ion(mol, env, a, centres[a]) for a, row in enumerate(mol["_atm"]) if row[0] > 0}
    degree = max(row[1] for row in mol["_bas"])
    if degree > basis.MAX_DEGREE:
        raise _Unsupported(f"basis functions beyond g (angular momentum {degree})", "Use a basis that stops at g.")
    transforms = [basis.to_monomials(row[1], bool(mol.get("cart"))) for row in mol["_bas"]]
    size = sum(transform.shape[1] * row[3] for transform, row in zip(transforms, mol["_bas"], strict=True))
    up, down = _occupied(scf, size)
    first_down = 0 if np.array_equal(up[:, : down.shape[1]], down) else up.shape[1]
    rows, shells = iter(np.hstack([up, down]) if first_down else up if up.size else down), []
    for (atom, degree, primitives, count, _, first, first_weight, _), transform in zip(
        mol["_bas"], transforms, strict=True
    ):
        exponents, ion = env[first : first + primitives], list(ions).index(atom) if atom in ions else None
        if exponents.min() <= 0:
            raise ValueError("a Gaussian's exponent is not positive")
        for weights in env[first_weight : first_weight + primitives * count].reshape(count, primitives):
            coefficients = transform @ np.array(list(itertools.islice(rows, transform.shape[1])))
            if weights.any():
                used = weights != 0
                shells.append(Shell(ion, centres[atom], degree, exponents[used], weights[used], coefficients))
    if not ions:
        raise _Unsupported("no nucleus", "Ghost atoms alone bind no electron.")
    energy = float(scf["e_tot"][()].real) if "e_tot" in scf else np.nan
    known = energy if np.isfinite(energy) else None
    return System(tuple(ions.values()), tuple(shells), up.shape[1], down.shape[1], first_down, lattice, known)


def _ion(mol: dict[str, Any], env: np.ndarray, a: int, position: np.ndarray) -> Ion:
    if mol["_atm"][a][2] == _GAUSSIAN_NUCLEUS:
        raise _Unsupported("nuclei of finite size", "Leave `nucmod` unset.")
    terms = []
    for atom, channel, count, power, spin_orbit, first, first_strength, _ in mol.get("_ecpbas", []):
        strengths = env[first_strength : first_strength + count]
        if atom != a or not strengths.any():
            continue
        if spin_orbit:
            raise _Unsupported("spin-orbit terms in a pseudopotential", "Use a scalar one, such as ccECP.")
        if channel >= MAX_CHANNELS:
            raise _Unsupported("a pseudopotential with channels beyond h", "Use one such as ccECP.")
        exponents = env[first : first + count]
        if channel < LOCAL or not 0 <= power <= _MAX_POWER or exponents.min() <= 0:
            raise ValueError("a term of a pseudopotential is out of range")
        terms += [Term(channel, power, *map(float, pair)) for pair in zip(exponents, strengths, strict=True)]
    element = re.sub("[^A-Za-z]", "", mol["_atom"][a][0]).capitalize()
    return Ion(element, position, int(mol["_atm"][a][0]), tuple(terms))


def _occupied(scf: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """[function, orbital] for each spin."""
    orbitals, occupations = _stored(scf, "mo_coeff"), _stored(scf, "mo_occ")
    if "kpts" in scf:  # the one k-point has an axis
        orbitals, occupations = orbitals[..., 0, :, :], occupations[..., 0, :]
    if orbitals.shape[-2] == 2 * size:
        raise _Unsupported("two-component (GHF or spin-orbit) orbitals", "Use RHF, ROHF or UHF, or a Kohn-Sham form.")
    if orbitals.shape != (*occupations.shape[:-1], size, occupations.shape[-1]) or orbitals.shape[:-2] not in (
        (),
        (2,),
    ):
        raise ValueError(f"orbitals of shape {orbitals.shape} do not fit {size} basis functions")
    counts = np.rint(occupations)
    if not (np.abs(occupations - counts) < 1e-6).all() or not np.isin(counts, range(4 - counts.ndim)).all():
        raise _Unsupported("fractional occupations", "Run the SCF without smearing or `frac_occ`.")
    if counts.ndim == 1:  # with the pairs first, the down orbitals are the first of the up ones
        up, down = orbitals[:, np.argsort(-counts, stable=True)[: (counts > 0).sum()]], orbitals[:, counts == 2]
    else:
        up, down = orbitals[0][:, counts[0] == 1], orbitals[1][:, counts[1] == 1]
    if not 1 <= (electrons := up.shape[1] + down.shape[1]) <= MAX_ELECTRONS:
        raise _Unsupported(f"{electrons} electrons", f"There must be from 1 to {MAX_ELECTRONS}.")
    for spin in (up, down):
        if np.abs(spin.imag).max(initial=0) > 1e-9:
            raise _Unsupported("complex orbitals", "Use real ones: for a cell, run `pbc.scf.RHF` or `UHF` at Gamma.")
        if not (np.abs(spin) < _HUGE).all() or (spin.size and np.linalg.matrix_rank(spin.real) < spin.shape[1]):
            raise ValueError("the occupied orbitals are not finite and independent")
    return up.real.astype(float), down.real.astype(float)


def _lattice(mol: dict[str, Any], scf: Any) -> np.ndarray | None:
    if (vectors := mol.get("a")) is None:
        return None
    if (dimension := mol.get("dimension", 3)) != 3:
        raise _Unsupported(f"a cell that is periodic in {dimension} dimensions", "Use `dimension=3`, with a vacuum.")
    points = [np.asarray(scf[name]) for name in ("kpt", "kpts") if name in scf]
    if any(k.size != 3 or k.dtype.kind != "f" or np.abs(k).max() > 1e-9 for k in points):
        raise _Unsupported("k-points other than Gamma, and so complex orbitals", "Use a supercell at Gamma.")
    unit = mol.get("unit", "angstrom")
    per_bohr = (1 if unit.upper().startswith(("B", "AU")) else _BOHR) if isinstance(unit, str) else float(unit)
    numbers = re.split(r"[\s,;]+", vectors.strip(" \t\r\n,;")) if isinstance(vectors, str) else vectors
    lattice = np.array(numbers, float).reshape(3, 3) / per_bohr
    if not (np.abs(lattice) < _HUGE).all() or abs(np.linalg.det(lattice)) < 1e-3:
        raise ValueError("the cell has no volume")
    return _reduced(lattice)


def _reduced(lattice: np.ndarray) -> np.ndarray:
    """Short vectors for the same lattice. They make the cell as round as it can be."""
    for i, j in itertools.permutations(range(3), 2):
        overlap = lattice[i] @ lattice[j] / (lattice[j] @ lattice[j])
        if abs(overlap) > 0.5 + 1e-6:
            lattice[i] -= round(overlap) * lattice[j]
            return _reduced(lattice)
    return lattice
