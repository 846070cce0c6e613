"""The Jastrow factor's parameters: a first guess, and the JSON file that holds them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files
from outboard.qmc.system import basis
from outboard.qmc.system.model import Expansion, System
from outboard.qmc.wavefunction import three_body
from outboard.qmc.wavefunction.jastrow import PARAMETERS, spline_coefficients, spline_cubics

FORMAT, VERSION = "outboard-jastrow", 2
PAIRS = "parallel", "antiparallel"
_CUSPS = -0.25, -0.5
_PAIR_CUTOFF, _ION_CUTOFF, _TRIPLET_CUTOFF = 7.0, 5.0, 4.0  # bohr
MAX_GROUPS = 100  # of determinants whose coefficients are optimised
_MAX_FILE_BYTES = 2**20
_MAX_SIZE = 100.0  # of a parameter or a cut-off


@dataclass(frozen=True, eq=False)
class Jastrow:
    """exp(−Σ u(r)) over electron pairs and electron-ion pairs. Each u is a cubic B-spline that ends at its cut-off.

    `parameters` has a row for parallel spins, one for antiparallel spins, and then one for each of `elements`.
    `triplets[element, kind, l, m, n]` is the three-body term, for distances in units of its cut-off. `sizes` replace
    those of the largest CI coefficients of the system whose fingerprint is `system`: see `groups`.
    """

    pair_cutoff: float
    ion_cutoff: float
    elements: tuple[str, ...]
    parameters: np.ndarray
    triplet_cutoff: float = 0.0
    triplets: np.ndarray | None = None
    system: str = ""
    sizes: np.ndarray | None = None

    @property
    def count(self) -> int:
        """Of all that is optimised: `parameters`, then the three-body term's, then `sizes`."""
        triplets = 0 if self.triplets is None else 2 * len(self.elements) * len(three_body.directions())
        return self.parameters.size + triplets + (0 if self.sizes is None else len(self.sizes))

    def coefficients(self) -> np.ndarray:
        """[row, B-spline], with the cusps built in."""
        shapes = [(self.pair_cutoff, cusp) for cusp in _CUSPS] + [(self.ion_cutoff, 0.0)] * len(self.elements)
        return np.array([spline_coefficients(*shape, p) for shape, p in zip(shapes, self.parameters, strict=True)])

    def moved(self, change: np.ndarray) -> "Jastrow":
        pairs, rest = np.split(change, [self.parameters.size])
        moved = replace(self, parameters=self.parameters + pairs.reshape(self.parameters.shape))
        if self.triplets is not None:
            own, rest = np.split(rest, [2 * len(self.elements) * len(three_body.directions())])
            gamma = own.reshape(2 * len(self.elements), -1) @ three_body.directions()
            moved = replace(moved, triplets=self.triplets + gamma.reshape(self.triplets.shape))
        return moved if self.sizes is None else replace(moved, sizes=self.sizes + rest)

    def with_three_body(self, system: System) -> "Jastrow":
        """With a term of zero, if it has none."""
        if self.triplets is not None:
            return self
        cutoff = min(_TRIPLET_CUTOFF, system.inscribed_radius)
        return replace(self, triplet_cutoff=cutoff, triplets=np.zeros((len(self.elements), 2, 4, 4, 4)))

    def with_determinants(self, system: System) -> "Jastrow":
        """With the sizes of the system's CI coefficients: its own if it has them, and else the file's."""
        if self.system == system.fingerprint:
            return self
        if system.expansion is None:
            return replace(self, system="", sizes=None)
        return replace(self, system=system.fingerprint, sizes=groups(system.expansion)[1])

    def ci_coefficients(self, system: System) -> np.ndarray:
        assert system.expansion
        (numbers, sizes), coefficients = groups(system.expansion), system.expansion.coefficients.copy()
        coefficients[: len(numbers)] *= (self.with_determinants(system).sizes / sizes)[numbers]
        return coefficients

    def text(self, seed: int | None = None) -> str:
        """`seed` records that of the optimisation."""
        rows = self.parameters.tolist()
        fields: dict[str, Any] = {
            "format": FORMAT,
            "version": 1 if self.triplets is None and self.sizes is None else VERSION,
            **({} if seed is None else {"seed": seed}),
            "electron_electron": {"cutoff": self.pair_cutoff, **dict(zip(PAIRS, rows, strict=False))},
            "electron_ion": {"cutoff": self.ion_cutoff, **dict(zip(self.elements, rows[2:], strict=True))},
        }
        if self.triplets is not None:
            by_element = zip(self.elements, self.triplets.reshape(len(self.elements), -1).tolist(), strict=True)
            fields["electron_electron_ion"] = {"cutoff": self.triplet_cutoff, **dict(by_element)}
        if self.sizes is not None:
            fields["determinants"] = {"system": self.system, "sizes": self.sizes.tolist()}
        return json.dumps(fields, indent=2) + "\n"


def groups(expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
    """The group of each of the largest terms, and each group's size. Symmetry makes coefficients of one size."""
    sizes = abs(expansion.coefficients)
    is_first = np.r_[True, sizes[1:] < sizes[:-1] * (1 - 1e-5)]
    numbers = np.cumsum(is_first) - 1
    return numbers[numbers < MAX_GROUPS], sizes[is_first][:MAX_GROUPS]


def read_jastrow(path: Path, system: System) -> Jastrow:
    advice = "Give `none`, `default`, `optimize`, or a file from `outboard qmc optimize`."
    with files.explained("read the Jastrow file", path, advice), path.open("rb") as file:
        text = file.read(_MAX_FILE_BYTES + 1)
    if len(text) > _MAX_FILE_BYTES:
        raise InputError(f"{path} is not a Jastrow file: it has more than {_MAX_FILE_BYTES} bytes")
    return parse_jastrow(text, str(path), system)


def parse_jastrow(text: str | bytes, place: str, system: System) -> Jastrow:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{place} is not a Jastrow file from `outboard qmc optimize`, which is JSON: {error}"
        ) from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f'{place} is not a Jastrow file from `outboard qmc optimize`: it lacks "format": "{FORMAT}"')
    if fields.get("version") not in range(1, VERSION + 1):
        raise InputError(f"{place} has version {fields.get('version')!r}, and this outboard reads up to {VERSION}")

    def numbers(group: str, name: str, count: int, most: float = _MAX_SIZE) -> Any:
        if not isinstance(fields.get(group), dict) or name not in fields[group]:
            raise InputError(f"{place} has no {group}.{name}. Run `outboard qmc optimize` for this system.")
        found = fields[group][name]
        items = found if name != "cutoff" and isinstance(found, list) else [found]
        if len(items) != count or not all(type(x) in (int, float) and abs(x) <= most for x in items):
            wanted = f"a list of {count} numbers" if count > 1 else "a number"
            raise InputError(f"{place}: {group}.{name} must be {wanted} of size up to {most:g}")
        return found

    parts = ["electron_electron", "electron_ion"] + ["electron_electron_ion"] * ("electron_electron_ion" in fields)
    cutoffs = [float(numbers(group, "cutoff", 1)) for group in parts]
    if not 0 < min(cutoffs) <= max(cutoffs) <= (most := system.inscribed_radius) * (1 + 1e-12):
        limit = f", and at most {most:.4f} bohr in this cell" * (system.lattice is not None)
        raise InputError(f"{place}: each cutoff must be above 0{limit}. Run `outboard qmc optimize` for this system.")
    rows = [numbers("electron_electron", name, PARAMETERS) for name in PAIRS]
    rows += [numbers("electron_ion", element, PARAMETERS) for element in system.elements]
    jastrow = Jastrow(cutoffs[0], cutoffs[1], tuple(system.elements), np.array(rows, float))
    if len(parts) > 2:
        gamma = np.array([numbers(parts[2], element, 128, _MAX_SIZE**4) for element in system.elements], float)
        flat, free = gamma.reshape(-1, 64), three_body.cusp_free_basis(1.0).reshape(-1, 64)
        if abs(flat - flat @ free.T @ free).max() > 1e-8 * max(1, abs(flat).max()):
            raise InputError(f"{place}: {parts[2]} is not symmetric and free of cusps. Run `outboard qmc optimize`.")
        jastrow = replace(jastrow, triplet_cutoff=cutoffs[2], triplets=gamma.reshape(-1, 2, 4, 4, 4))
    if isinstance(fields.get("determinants"), dict):
        jastrow = replace(jastrow, system=str(fields["determinants"].get("system")))
        if system.expansion and jastrow.system == system.fingerprint:
            sizes = numbers("determinants", "sizes", len(groups(system.expansion)[1]))
            jastrow = replace(jastrow, sizes=np.array(sizes, float, ndmin=1))
    return jastrow


def default_jastrow(system: System) -> Jastrow:
    """A short hole around each electron. Its mean field would spread the density, so the ions' terms cancel that."""
    pair_cutoff, ion_cutoff = (min(cutoff, system.inscribed_radius) for cutoff in (_PAIR_CUTOFF, _ION_CUTOFF))

    def hole(r: np.ndarray) -> np.ndarray:
        """Its slope at zero is −1."""
        x: np.ndarray = np.maximum(0, 1 - r / pair_cutoff) ** 3 / ((1 + 0.4 * r) * (0.4 + 3 / pair_cutoff))
        return x

    r = np.linspace(0, pair_cutoff, 100)
    rows = [_fitted(pair_cutoff, cusp, r, -cusp * hole(r)) for cusp in _CUSPS]
    r, s, counts = np.linspace(0, ion_cutoff, 60), basis.SHELL_RADII[:, None], np.array([system.up, system.down])
    cosines, shares = np.polynomial.legendre.leggauss(8)
    between = hole(np.sqrt(r[:, None, None] ** 2 + s**2 + 2 * r[:, None, None] * s * cosines)) @ shares / 2
    strength = -(_CUSPS[0] * counts @ (counts - 1) + _CUSPS[1] * 2 * counts.prod()) / system.electrons**2
    charges = basis.atomic_charges(system).sum(1)
    for element in system.elements:
        field = strength * between @ charges[[ion.element == element for ion in system.ions]].mean(0)
        rows.append(_fitted(ion_cutoff, 0.0, r, field[-1] - field))
    return Jastrow(pair_cutoff, ion_cutoff, tuple(system.elements), np.array(rows))


def _fitted(cutoff: float, cusp: float, r: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The parameters of the nearest spline."""

    def values(slope: float, parameters: np.ndarray) -> np.ndarray:
        cubics = spline_cubics(spline_coefficients(cutoff, slope, parameters))
        t, interval = np.modf(r / cutoff * (len(cubics) - 1))
        return np.asarray((cubics[interval.astype(int)] * t[:, None] ** np.arange(4)).sum(1))

    design = np.column_stack([values(0, unit) for unit in np.eye(PARAMETERS)])
    return np.asarray(np.linalg.lstsq(design, u - values(cusp, np.zeros(PARAMETERS)))[0])
