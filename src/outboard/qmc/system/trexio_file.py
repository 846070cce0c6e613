"""Reads a TREXIO file through its own library, in either back end: HDF5, or a folder of text."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import hdf5
from outboard.qmc.system import basis
from outboard.qmc.system.model import ELEMENTS, HUGE, LOCAL, MAX_CHANNELS, Ion, Shell, Term, UnsupportedInput
from outboard.qmc.system.sources import MAX_CHARGE, MAX_POWER, Choice, CiVector, MeanField, Spins, occupied

Field = Callable[..., Any]  # gives one by its name, or a default if there is one


def holds(path: Path) -> bool:
    """It also reads the nuclei's labels, on which TREXIO's library would hang if their heap is damaged."""
    if path.is_dir():
        return (path / "metadata.txt").is_file()
    return path.is_file() and "metadata" in hdf5.read(path, ["metadata", "nucleus"])


def read(path: Path, choice: Choice) -> MeanField:
    try:
        import trexio
    except ImportError:
        raise InputError(f'{path} is a TREXIO file. To read it, run: pip install "outboard[trexio]"') from None

    def field(name: str, *default: Any) -> Any:
        if not getattr(trexio, f"has_{name}")(file):
            if default:
                return default[0]
            raise InputError(f"{path} has no `{name.replace('_', '.', 1)}`. Write it with its basis and its orbitals.")
        value = np.asarray(getattr(trexio, f"read_{name}")(file))
        if value.dtype.kind == "f" and not (abs(value) < HUGE).all():
            raise ValueError(f"`{name}` holds NaN, infinity or a huge number")
        return value

    try:
        with trexio.File(str(path), "r", trexio.TREXIO_TEXT if path.is_dir() else trexio.TREXIO_HDF5) as file:
            if choice.determinants == "scf" or not trexio.has_determinant_list(file):
                if choice.determinants != "scf" and trexio.has_csf_coefficient(file):
                    raise UnsupportedInput(
                        "CSFs without their determinants", "Write those too, or give --determinants scf."
                    )
                return _source(field, None)
            count = int(field("determinant_num"))
            bits = np.asarray(trexio.read_determinant_list(file, 0, count)[0], "<i8").reshape(count, 2, -1)
            return _source(field, (bits, np.asarray(trexio.read_determinant_coefficient(file, 0, count)[0])))
    except trexio.Error as error:
        raise ValueError(str(error)) from None


def _source(field: Field, terms: tuple[np.ndarray, np.ndarray] | None) -> MeanField:
    lattice = np.array([field(f"cell_{axis}") for axis in "abc"]) if field("pbc_periodic", 0) else None
    if lattice is not None and np.any(field("pbc_k_point", 0)):
        raise UnsupportedInput("k-points other than Gamma", "Use a supercell at Gamma, or a PySCF checkpoint.")
    centres, ions = field("nucleus_coord"), _ions(field)
    functions, order = _functions(field, centres, list(ions))
    orbitals = (field("mo_coefficient") + 1j * field("mo_coefficient_im", 0)).T * field("ao_normalization", np.ones(1))[
        :, None
    ]
    orbitals, counts = orbitals[order], [int(field(f"electron_{spin}_num")) for spin in ("up", "dn")]
    determinants = terms and _determinants(*terms, counts)
    spins = _numbered(field, orbitals, determinants) if determinants else _filled(field, orbitals, counts)
    return MeanField(tuple(ions.values()), functions, lattice, np.zeros((1, 3)), [spins], None, determinants)


def _ions(field: Field) -> dict[int, Ion]:
    """A charge is that of the ion, but some programs write the bare nucleus's beside a pseudopotential."""
    charges, ions = field("nucleus_charge"), {}
    if abs(charges - np.rint(charges)).max() > 1e-9 or not 0 <= charges.min() <= charges.max() <= MAX_CHARGE:
        raise ValueError(f"a nuclear charge is not a whole number up to {MAX_CHARGE}")
    cores = field("ecp_z_core", np.zeros(len(charges), int))
    terms: list[list[Term]] = [[] for _ in charges]
    if field("ecp_num", 0) or cores.any():
        local = field("ecp_max_ang_mom_plus_1")
        columns = [field(f"ecp_{n}").tolist() for n in ("nucleus_index", "ang_mom", "power", "exponent", "coefficient")]
        for a, degree, power, exponent, strength in zip(*columns, strict=True):
            if not strength:
                continue
            if not 0 <= degree <= local[a] or not 0 <= power + 2 <= MAX_POWER or exponent <= 0:
                raise ValueError("a term of a pseudopotential is out of range")
            if MAX_CHANNELS <= degree < local[a]:
                raise UnsupportedInput("a pseudopotential with channels beyond h", "Use one such as ccECP.")
            terms[a].append(Term(LOCAL if degree == local[a] else degree, power + 2, exponent, strength))
    labels = field("nucleus_label", [""] * len(charges))
    for a, (charge, core, label) in enumerate(zip(np.rint(charges).astype(int), cores, labels, strict=True)):
        if charge:
            element = re.sub("[^A-Za-z]", "", label).capitalize()
            element = element if element in ELEMENTS else ELEMENTS[charge + core - 1]
            charge -= core * (ELEMENTS.index(element) + 1 == charge)
            ions[a] = Ion(element, field("nucleus_coord")[a], int(charge), tuple(terms[a]))
    return ions


def _functions(field: Field, centres: np.ndarray, ions: list[int]) -> tuple[tuple[Shell, ...], np.ndarray]:
    """The shells, and the file's functions in their order. Solid harmonics go 0, +1, −1, ..., with Racah's norm."""
    kind = str(field("basis_type"))
    if kind.lower() != "gaussian" or any(
        np.any(field(f"basis_{n}", 0)) for n in ("r_power", "oscillation_arg", "exponent_im", "coefficient_im")
    ):
        raise UnsupportedInput(f"a basis other than plain Gaussians (of type {kind})", "Use a Gaussian basis.")
    degrees, owners, exponents = field("basis_shell_ang_mom"), field("basis_shell_index"), field("basis_exponent")
    basis.require_degree(degrees.max())
    if exponents.min() <= 0 or degrees.min() < 0:
        raise ValueError("a Gaussian's exponent is not positive, or its angular momentum is negative")
    weights = (
        field("basis_coefficient")
        * field("basis_prim_factor")
        * field("basis_shell_factor", np.ones(len(degrees)))[owners]
    )
    shells, is_cartesian = [], field("ao_cartesian")
    for s, (a, degree) in enumerate(zip(field("basis_nucleus_index").tolist(), degrees.tolist(), strict=True)):
        transform, used = np.eye(len(basis.powers(degree))), (owners == s) & (weights != 0)
        if not is_cartesian:
            orders = sorted(range(degree, -degree - 1, -1), key=abs)
            transform = np.column_stack([basis.solid_harmonic(degree, m) for m in orders])
            transform *= math.sqrt(4 * math.pi / (2 * degree + 1))
        shells.append(
            Shell(ions.index(a) if a in ions else None, centres[a], degree, exponents[used], weights[used], transform)
        )
    if np.bincount(field("ao_shell")).tolist() != [shell.coefficients.shape[1] for shell in shells]:
        raise ValueError("`ao.shell` does not fit the shells' angular momenta")
    return tuple(shells), np.argsort(field("ao_shell"), stable=True)


def _filled(field: Field, orbitals: np.ndarray, counts: list[int]) -> Spins:
    """By the occupations, or else the first orbitals of each spin."""
    spins, occupations = field("mo_spin", np.zeros(orbitals.shape[1], int)), field("mo_occupation", None)
    if occupations is not None and abs(occupations - np.rint(occupations)).max() > 1e-6:
        raise UnsupportedInput(
            "fractional occupations, as of natural orbitals, in place of determinants",
            "Write the `determinant` group, of which --determinants 1 keeps the largest; or leave `mo.occupation` out, "
            "to fill the first orbitals.",
        )
    if occupations is None:
        up, down = (orbitals[:, spins == spin * spins.max()][:, :count] for spin, count in enumerate(counts))
    elif spins.any():
        apart = np.array([occupations * (spins == spin) for spin in range(2)])
        up, down = occupied(np.array([orbitals] * 2), apart, len(orbitals))
    else:
        up, down = occupied(orbitals, occupations, len(orbitals))[:: 1 if counts[0] >= counts[1] else -1]
    if [up.shape[1], down.shape[1]] != counts:
        raise ValueError("the occupied orbitals do not fit the numbers of electrons")
    return up, down


def _numbered(field: Field, orbitals: np.ndarray, determinants: CiVector) -> Spins:
    """Those that each spin's bits number. Of unrestricted orbitals that may be all, or only the spin's own."""
    spins, strings = field("mo_spin", np.zeros(1, int)), determinants.strings
    if not spins.any() or all((spins[strings[spin]] == spin).all() for spin in range(2)):
        return orbitals, orbitals
    if any(strings[spin].max(initial=-1) >= (spins == spin).sum() for spin in range(2)):
        raise ValueError("a determinant puts an electron in an orbital of the other `mo.spin`")
    return orbitals[:, spins == 0], orbitals[:, spins == 1]


def _determinants(bits: np.ndarray, coefficients: np.ndarray, counts: list[int]) -> CiVector:
    """From bit fields [term, spin, word]."""
    strings, pairs = [], []
    for spin, count in enumerate(counts):
        distinct, numbers = np.unique(bits[:, spin], axis=0, return_inverse=True)
        flags = np.unpackbits(np.ascontiguousarray(distinct).view(np.uint8), axis=1, bitorder="little")
        if (flags.sum(1) != count).any():
            raise ValueError("a determinant does not fit the numbers of electrons")
        strings.append(np.nonzero(flags)[1].reshape(len(flags), count))
        pairs.append(numbers.ravel())
    return CiVector(tuple(strings), np.transpose(pairs), coefficients)
