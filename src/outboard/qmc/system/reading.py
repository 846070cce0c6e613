"""From a PySCF checkpoint or a TREXIO file to a `System`."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import hdf5
from outboard.qmc.system import basis, pyscf_file, supercells, trexio_file
from outboard.qmc.system.model import HUGE, MAX_ELECTRONS, Expansion, System, UnsupportedInput, digest, reduced
from outboard.qmc.system.sources import Choice, CiVector, MeanField, Spins

_NEGLIGIBLE = 1e-6  # a CI coefficient; a million of them weigh a microhartree
MOST_DETERMINANTS = 100_000  # unless --determinants asks for more
_EVERYTHING = Choice()


def read_system(path: Path, choice: Choice = _EVERYTHING) -> System:
    kind = "a PySCF checkpoint"
    try:
        if trexio_file.holds(path):
            kind = "a TREXIO file"
            return _system(trexio_file.read(path, choice), choice)
        if not path.is_file():
            raise InputError(f"{path}: no such file. {pyscf_file.HOW}")
        return _system(pyscf_file.read(path, choice), choice)
    except hdf5.Unreadable as error:
        raise InputError(f"{path} cannot be read as {kind}: {error}. {pyscf_file.HOW}") from None
    except UnsupportedInput as error:
        raise InputError(f"{path} has {error.args[0]}, which outboard does not support. {error.args[1]}") from None
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as {kind} ({type(error).__name__}: {error})") from None


def _system(source: MeanField, choice: Choice) -> System:
    if not source.ions:
        raise UnsupportedInput("no nucleus", "Ghost atoms alone bind no electron.")
    if source.lattice is None and (choice.supercell or choice.twist):
        raise InputError("--supercell and --twist are for a cell, and this is a molecule. Leave them out.")
    if source.lattice is not None and not (
        (abs(source.lattice) < HUGE).all() and abs(np.linalg.det(source.lattice)) > 1e-3
    ):
        raise ValueError("the cell has no volume")
    expansion = None
    if source.determinants:
        spins, expansion, is_whole = _cut(source.orbitals[0], source.determinants, choice)
        source = replace(source, orbitals=[spins], energy=source.energy if is_whole else None)
    for spin in (spin for spins in source.orbitals for spin in spins):
        if not (np.abs(spin) < HUGE).all() or (spin.size and np.linalg.matrix_rank(spin) < spin.shape[1]):
            raise ValueError("the occupied orbitals are not finite and independent")
    is_real = all(abs(spin.imag).max(initial=0) <= 1e-9 for spins in source.orbitals for spin in spins)
    if source.determinants and not is_real:
        raise UnsupportedInput("several determinants of complex orbitals", "Use real ones, or give --determinants scf.")
    folding = None if source.lattice is None else supercells.fold(source, choice)
    if folding and not (is_real and len(source.points) == 1 and abs(source.points).max() <= 1e-9):
        system = supercells.unfolded(source, folding)
    else:
        system = _plain(source, expansion, is_real)
    if system.bands or system.is_complex or expansion:
        system = replace(system, origin=_origin(source, folding, expansion))
    if not 1 <= system.electrons <= MAX_ELECTRONS:
        raise UnsupportedInput(f"{system.electrons} electrons", f"There must be from 1 to {MAX_ELECTRONS}.")
    return system


def _origin(source: MeanField, folding: supercells.Folding | None, expansion: Expansion | None) -> str:
    """From numbers that no BLAS has touched."""
    members = folding.members if folding else np.zeros(1, int)
    parts: list[object] = [source.lattice, folding.copies, source.points[members]] if folding else []
    for ion in source.ions:
        parts += [ion.position, ion.charge, *((t.channel, t.power, t.exponent, t.strength) for t in ion.terms)]
    parts += [part for s in source.functions for part in (s.centre, s.exponents, s.weights, s.coefficients)]
    parts += [part for k in members for spin in source.orbitals[k] for part in (spin.shape, spin.real, spin.imag)]
    return digest(parts + ([*expansion.strings, expansion.pairs, expansion.coefficients] if expansion else []))


def _plain(source: MeanField, expansion: Expansion | None, is_real: bool) -> System:
    """A molecule, or a cell at Gamma."""
    up, down = (spin.real.astype(float) if is_real else spin.astype(complex) for spin in source.orbitals[0])
    first_down = 0 if np.array_equal(up[:, : down.shape[1]], down) else up.shape[1]
    shells = basis.contracted(source.functions, np.hstack([up, down]) if first_down else up if up.size else down)
    counts = [strings.shape[1] for strings in (expansion.strings if expansion else (up, down))]
    lattice = None if source.lattice is None else reduced(source.lattice)
    return System(
        source.ions, shells, counts[0], counts[1], first_down, lattice, source.energy, expansion, notes=source.notes
    )


def _cut(orbitals: Spins, terms: CiVector, choice: Choice) -> tuple[Spins, Expansion | None, bool]:
    """The largest terms, with only their orbitals; and whether they are all that count."""
    if (
        np.iscomplexobj(terms.coefficients)
        or not (abs(terms.coefficients) < HUGE).all()
        or not terms.coefficients.any()
    ):
        raise ValueError("the CI coefficients are not real and finite, or are all zero")
    order = np.argsort(-abs(terms.coefficients), stable=True)
    coefficients = terms.coefficients[order] / math.sqrt(math.fsum(terms.coefficients**2))  # on any machine
    weights, count = np.cumsum(coefficients**2), (everything := int((abs(coefficients) >= _NEGLIGIBLE).sum()))
    if isinstance(choice.determinants, int | np.integer):
        count = min(count, int(choice.determinants))
    if choice.determinant_weight:
        count = min(count, int(np.searchsorted(weights, choice.determinant_weight)) + 1)
    if count > MOST_DETERMINANTS and choice.determinants is None:
        raise InputError(
            f"the CI result has {count:,} determinants to keep, and over {MOST_DETERMINANTS:,} are slow to sample. "
            f"Give --determinants 10000 for the largest, which have {weights[:10000][-1]:.3%} of the weight; "
            "or another number; or --determinants all."
        )
    columns, strings, pairs = [], [], []
    for spin, all_strings in enumerate(terms.strings):
        used, numbers = np.unique(terms.pairs[order[:count], spin], return_inverse=True)
        leading = all_strings[used[numbers[0]]]
        kept = np.concatenate([leading, np.setdiff1d(all_strings[used], leading)])
        places = np.zeros(orbitals[spin].shape[1], int)
        places[kept] = np.arange(len(kept))
        columns.append(orbitals[spin][:, kept])
        strings.append(places[all_strings[used]])
        pairs.append(numbers)
    widths = tuple(spin.shape[1] for spin in columns)
    expansion = Expansion(tuple(strings), np.transpose(pairs), coefficients[:count], widths, float(weights[count - 1]))
    return (columns[0], columns[1]), expansion if count > 1 else None, count == everything
