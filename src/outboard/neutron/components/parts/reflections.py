"""Lists of Bragg reflections: Lazy (.laz) and Crystallographica (.lau) files, and any table that names its columns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from outboard.neutron.components.parts.tables import Table
from outboard.neutron.components.site import Site
from outboard.neutron.results import Numbers

# In the order of PowderN's `format`. Of the keys for one column, the last that a file has counts.
_COLUMNS = {
    "j": ("column_j",),
    "d": ("column_d",),
    "F2": ("column_F2",),
    "DW": ("column_DW",),
    "width": ("column_Dd",),
    "1/2d": ("column_inv2d", "column_1/2d", "column_sintheta/lambda"),
    "q": ("column_q",),
    "F": ("column_F ",),
    "strain": ("column_ppm", "column_strain"),
}
_SAME = 1e-4


@dataclass(frozen=True)
class Material:
    """A unit cell. The cross-sections, in barns, and the molar `weight` are for one of its `formulas`."""

    volume: float
    absorption: float
    incoherent: float
    formulas: float
    density: float
    weight: float
    debye_waller: float
    width: float  # Δd/d, or negative to take the file's
    strain: float  # in parts per million


@dataclass(frozen=True, eq=False)
class Reflections:
    """By rising q, in 1/Å. A strength is j F² DW."""

    q: Numbers
    strengths: Numbers
    widths: Numbers


def completed(given: Material, table: Table) -> Material:
    """What was not given comes from the file's comments."""

    def first(value: float, *keys: str, above: float = 0) -> float:
        for stated in map(table.stated, keys):
            value = stated if stated is not None and (value <= above if above else not value) else value
        return value

    per_volume, width = table.stated("V_rho"), table.stated("delta_d_d/d")
    made = Material(
        first(given.volume, "Vc", "V_0") or (1 / per_volume if per_volume else 0.0),
        first(given.absorption, "sigma_abs", "sigma_a "),
        first(given.incoherent, "sigma_inc", "sigma_i "),
        first(given.formulas, "nb_atoms", "multiplicity", above=1),
        first(given.density, "density"),
        first(given.weight, "weight"),
        first(max(given.debye_waller, 0), "DW", "Debye_Waller"),
        width if given.width < 0 and width is not None else given.width,
        given.strain,
    )
    if table.stated("ncrystal_cfgstr") is not None and (table.stated("ncmat2hklversion") or 0) < 2:
        # Early versions of that converter wrote the whole cell's cross-sections.
        return replace(made, absorption=made.absorption / made.formulas, incoherent=made.incoherent / made.formulas)
    return made


def _multiplicities(q: Numbers, squares: Numbers, stated: Numbers, ends_the_file: bool) -> list[int]:
    """A run of j equal rows of multiplicity j lists each member of a family, so each counts once.

    The search is McStas's: it moves to a new family only after a run of the right length.
    """
    counts = [int(j) for j in stated]
    family_q = family_square = family_j = 0.0
    run = 0
    for row, (here, square, j) in enumerate(zip(q.tolist(), squares.tolist(), stated.tolist(), strict=True)):
        family_q, family_square, family_j = family_q or here, family_square or square, family_j or j
        belongs = abs(family_q - here) < _SAME * here and abs(family_square - square) < _SAME * square and family_j == j
        run += belongs
        is_last = ends_the_file and row == len(counts) - 1
        end = row + is_last
        if (is_last or not belongs) and 0 < run <= end and run == counts[end - 1]:
            counts[end - run : end] = [1] * run
            run, family_q, family_square, family_j = 1, here, square, j
    return counts


def reflections(site: Site, table: Table, material: Material, layout: tuple[float, ...]) -> Reflections:
    """`layout` has the columns' numbers, from 1, for where the file does not state them."""
    columns = {}
    for (name, keys), given in zip(_COLUMNS.items(), (*layout, *[0.0] * len(_COLUMNS)), strict=False):
        number = int([given, *(stated for stated in map(table.stated, keys) if stated is not None)][-1])
        if number > 0:
            columns[name] = table.rows[:, min(number, table.rows.shape[1]) - 1]
    none = np.zeros(len(table.rows))
    q = columns.get("q", 4 * math.pi * columns.get("1/2d", none))
    if "d" in columns:
        q = np.divide(2 * math.pi, columns["d"], out=none.copy(), where=columns["d"] > 0)
    q = q * (1 - 1e-6 * (material.strain or columns.get("strain", none)))
    squares = columns.get("F2", none)
    squares = np.maximum(np.where(squares != 0, squares, columns.get("F", none) ** 2), 0)
    damping = columns.get("DW", none + material.debye_waller)
    widths = np.maximum(columns.get("width", none + material.width), 0)
    valid = (q > 0) & (columns.get("j", none) > 0)
    if not valid.any():
        raise site.error(
            f"{table.path} has no reflection with a multiplicity and a spacing. "
            "Name its columns in comments, such as `# column_j 4`, `# column_d 5` and `# column_F2 7`."
        )
    counts = _multiplicities(q[valid], squares[valid], columns["j"][valid], bool(valid[-1]))
    strengths = (squares * np.where(damping > 0, damping, 1))[valid] * counts
    order = np.argsort(q[valid], kind="stable")
    return Reflections(q[valid][order], strengths[order], widths[valid][order])
