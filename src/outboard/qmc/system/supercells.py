"""A mesh of k-points as a supercell with a twist.

An n₁ × n₂ × n₃ mesh is one twist of the supercell of as many primitive cells. A smaller supercell divides it into
several twists, each with the k-points that differ by that supercell's reciprocal vectors.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from outboard.errors import InputError
from outboard.qmc.system import basis
from outboard.qmc.system.model import MAX_ELECTRONS, Bands, System, UnsupportedInput, reduced
from outboard.qmc.system.sources import Choice, MeanField

_SAME = 1e-6  # of a reciprocal vector, between k-points
_CONJUGATE = 1e-4  # how far an SCF leaves orbitals from time reversal; the energy moves by its square
_WHOLE_MESH = "Save the whole mesh: `mf = mf.to_khf(); mf.cell.space_group_symmetry = False; mf.dump_chk('whole.chk')`."


@dataclass(frozen=True)
class Folding:
    """The k-points that make up one of the `twists` of a supercell."""

    copies: np.ndarray
    members: np.ndarray
    twists: int
    notes: tuple[str, ...]


def _is_whole(x: np.ndarray) -> np.ndarray:
    found: np.ndarray = (abs(x - np.rint(x)) < _SAME).all(-1)
    return found


def _has_all_images(source: MeanField) -> bool:
    """Whether every rotation and reflection that keeps the lattice also keeps the set of k-points."""
    assert source.lattice is not None
    lattice, maps = reduced(source.lattice), np.reshape(list(itertools.product((-1, 0, 1), repeat=9)), (-1, 3, 3))
    metric, turns = lattice @ lattice.T, source.points @ lattice.T / (2 * np.pi)
    maps = maps[abs(maps @ metric @ maps.mT - metric).max((1, 2)) < 1e-4 * metric.max()]
    return all(_is_whole(turns - image).any() for each in maps for image in turns @ each.T)


def fold(source: MeanField, choice: Choice) -> Folding:
    assert source.lattice is not None
    turns = (source.points - source.points[0]) @ source.lattice.T / (2 * np.pi)
    mesh = np.array([next((n for n in range(1, len(turns) + 1) if _is_whole(n * axis)), 0) for axis in turns.T])
    steps = np.rint(turns * mesh).astype(int) % np.maximum(mesh, 1)
    if not mesh.prod() == len(turns) == len(np.unique(steps, axis=0)):
        advice = f"Use all of `cell.make_kpts`, or one k-point in each file. Did symmetry reduce them? {_WHOLE_MESH}"
        raise UnsupportedInput(f"{len(turns)} k-points that are not a whole, even mesh", advice)
    if source.symmetry == "space group" and not _has_all_images(source):
        raise UnsupportedInput("k-points that `space_group_symmetry` may have reduced", _WHOLE_MESH)
    shifts, notes = 2 * mesh * (source.lattice @ source.points[0]) / (2 * np.pi), list[str]()
    is_odd = ~_is_whole(shifts[:, None])
    if source.symmetry != "none" and _is_whole(2 * shifts) and mesh[is_odd].tolist() == [1]:
        notes.append(
            "these k-points are also what `time_reversal_symmetry` leaves of a mesh twice as large, and the file does "
            f"not say which they are. Did you use it? Then this supercell is too small. {_WHOLE_MESH[:-1]}"
        )
    copies = np.array(choice.supercell or mesh)
    if (mesh % copies).any():
        raise InputError("--supercell {} {} {} must divide the mesh of {} x {} x {} k-points".format(*copies, *mesh))
    twists, twist = np.ravel_multi_index(tuple((steps % (mesh // copies)).T), tuple(mesh // copies)), choice.twist or 0
    if twist > twists.max():
        raise InputError(f"--twist {twist} is out of range: this supercell has the twists from 0 to {twists.max()}")
    return Folding(copies, np.flatnonzero(twists == twist), int(twists.max()) + 1, tuple(notes))


def _real_form(columns: list[np.ndarray], turns: np.ndarray) -> tuple[list[tuple[int, np.ndarray]], int] | None:
    """If time reversal keeps the occupied space: k-points with orbitals, and how many give two real orbitals each."""
    paired, single = [], []
    for k, own in enumerate(columns):
        if not len(opposite := np.flatnonzero(_is_whole(turns + turns[k]))):
            return None
        space, other = np.linalg.qr(own)[0], np.linalg.qr(columns[opposite[0]].conj())[0]
        if space.shape != other.shape or np.linalg.norm(other - space @ (space.conj().T @ other)) > _CONJUGATE:
            return None
        if k < opposite[0]:
            paired.append((k, own * math.sqrt(2)))
        elif k == opposite[0]:  # the Bloch sums are real here, and this keeps the orbitals orthonormal
            vectors, sizes, _ = np.linalg.svd(np.hstack([own.real, own.imag]), full_matrices=False)
            single.append((k, (vectors * sizes)[:, : own.shape[1]] + 0j))
    return paired + single, sum(own.shape[1] for _, own in paired)


def unfolded(source: MeanField, folding: Folding) -> System:
    assert source.lattice is not None
    primitive, members, cells = reduced(source.lattice), folding.members, len(folding.members)
    lattice = reduced(source.lattice * folding.copies[:, None])
    turns = source.points[members] @ primitive.T / (2 * np.pi)
    waves = 2 * np.pi * (turns - np.rint(turns)) @ np.linalg.inv(primitive).T  # the shortest leave the smoothest table
    spins = [[source.orbitals[k][spin] / math.sqrt(cells) + 0j for k in members] for spin in range(2)]
    up, down = (sum(own.shape[1] for own in spin) for spin in spins)
    if up + down > MAX_ELECTRONS:
        raise UnsupportedInput(f"{up + down} electrons", f"There may be {MAX_ELECTRONS}: give a smaller --supercell.")
    if not up or not down or all(map(np.array_equal, *spins)):
        spins = [spins[0 if up else 1]]
    forms = [form for spin in spins if (form := _real_form(spin, turns))]
    is_real = len(forms) == len(spins)
    translations = np.array(list(np.ndindex(*folding.copies))) @ source.lattice
    bands, columns = [], []
    for parts, pairs in forms if is_real else [(list(enumerate(spin)), 0) for spin in spins]:
        functions = np.hstack([own for _, own in parts])
        own_waves = np.vstack([np.tile(waves[k], (own.shape[1], 1)) for k, own in parts])
        bands.append(Bands(basis.contracted(source.functions, functions), own_waves))
        copies = np.exp(1j * translations @ own_waves.T)[:, None] * functions
        columns.append(np.concatenate([copies.real, copies.imag[..., :pairs]], -1) if is_real else copies)
    shells = [
        replace(s, centre=s.centre + shift, ion=None if s.ion is None else s.ion + n * len(source.ions))
        for n, (shift, orbitals) in enumerate(zip(translations, np.concatenate(columns, -1), strict=True))
        for s in basis.contracted(source.functions, orbitals)
    ]
    ions = tuple(replace(ion, position=ion.position + shift) for shift in translations for ion in source.ions)
    twist = waves[0] @ lattice.T / (2 * np.pi)
    twist = (
        2 * np.pi * np.where(abs(twist - np.rint(twist)) < _SAME, 0, twist - np.rint(twist)) @ np.linalg.inv(lattice).T
    )
    energy = None if source.energy is None or folding.twists > 1 else source.energy * cells
    return System(
        ions, tuple(shells), up, down, up * (len(spins) - 1), lattice, energy, None, tuple((twist + 0.0).tolist()),
        primitive, tuple(bands), folding.twists, source.notes + folding.notes,
    )  # fmt: skip
