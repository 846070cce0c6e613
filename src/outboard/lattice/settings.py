"""The parameters of the operator and of a solve, checked once."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from outboard.errors import InputError

T = TypeVar("T")
BOUNDARIES = "open", "sf", "open-sf", "periodic"  # openQCD's types 0 to 3
PRECISIONS = "double", "single", "half"
COMPRESSIONS = 18, 12, 8, 13, 9
METHODS = "cg", "bicgstab", "gcr", "multigrid"
CLOVERS = "standard", "exponential"
GROUPS = "SU(3)", "U(1)", "SU(3)xU(1)"
NORMS = "square", "uniform"
_LARGEST = 1e6  # of any coupling; its products stay in the range of single precision
MAX_RESTART, MAX_VECTORS = 256, 96
GCR_DOMAIN = 4, 4, 4, 4


def one_of(value: T, options: Sequence[T], name: str) -> T:
    if value not in options:
        raise InputError(f"{name} is {value!r}; choose among {', '.join(map(str, options))}")
    return value


def real_number(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not abs(float(value)) <= _LARGEST:
        raise InputError(f"{name} is {value!r}; it must be a real number, at most {_LARGEST:g} in size")
    return float(value)


def real_numbers(values: Any, count: int, name: str) -> tuple[float, ...]:
    if not hasattr(values, "__len__") or len(values) != count:
        raise InputError(f"{name} must be {count} numbers, not {values!r}")
    return tuple(real_number(value, name) for value in values)


def whole_number(value: Any, name: str, least: int = 1, most: int = 10**9) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {most}")
    return int(value)


def _extents(values: Any, name: str) -> tuple[int, ...]:
    if not hasattr(values, "__len__") or len(values) != 4:
        raise InputError(f"{name} must be four integers in the order t, x, y, z, not {values!r}")
    return tuple(whole_number(n, f"an extent of {name}", 2, 4096) for n in values)


@dataclass(frozen=True)
class Quark:
    """A flavour's couplings, in openQCD's and openQxD's conventions. See docs/lattice.md#the-operator.

    Attributes:
        kappa, csw: The hopping parameter and the clover coefficient.
        clover: "standard" or "exponential".
        cf, cf_prime: The boundary coefficients. Only open-sf has the second, which is by default the first.
        mu, eoflg: The twisted mass, and whether it spares the odd sites.
        theta: Phases in space.
        charge, u1csw: In units of the U(1) field's elementary charge, and that field's clover coefficient. With a U(1)
            field, `charge` must be given.
    """

    kappa: float
    csw: float = 0.0
    cf: float = 1.0
    cf_prime: float | None = None
    mu: float = 0.0
    eoflg: bool = False
    theta: Sequence[float] = (0.0, 0.0, 0.0)
    clover: str = "standard"
    charge: int = 0
    u1csw: float = 0.0

    def __post_init__(self) -> None:
        reals = ("kappa", "csw", "cf", "mu", "u1csw", *["cf_prime"] * (self.cf_prime is not None))
        vars(self).update({name: real_number(getattr(self, name), name) for name in reals})
        vars(self)["theta"] = real_numbers(self.theta, 3, "theta")
        vars(self)["charge"] = whole_number(self.charge, "charge", -1000, 1000)
        one_of(self.clover, CLOVERS, "clover")
        one_of(self.eoflg, (0, 1), "eoflg")
        if self.kappa < 1 / _LARGEST:
            raise InputError(f"kappa is {self.kappa}; it must be positive, and is usually near 0.13")

    @property
    def mass(self) -> float:
        """4 + m0, the diagonal of the operator."""
        return 1 / (2 * self.kappa)


@dataclass(frozen=True)
class Solver:
    """How to solve. See docs/lattice-solvers.md#settings.

    Attributes:
        method: "bicgstab", "cg", "gcr" or "multigrid"; by default the solve chooses.
        tolerance, norm: The bound on |η − Dψ| / |η|, in the "square" norm or the "uniform" one, the largest at any
            site.
        max_iterations: For one source.
        restart: The most steps of a GCR cycle.
        domain: The extents of a Schwarz block; by default about 4 each in gcr, and no cuts in multigrid.
        cycles, steps: The smoother's cycles, and its red-black sweeps of a block in each.
        aggregate: The sites that multigrid joins. It takes the nearest extents that fit the lattice.
        vectors: How many span multigrid's subspace; rounded up to a multiple of 4.
    """

    method: str | None = None
    tolerance: float = 1e-10
    max_iterations: int = 10_000
    restart: int = 10
    domain: Sequence[int] | None = None
    cycles: int = 1
    steps: int = 6
    norm: str = "square"
    aggregate: Sequence[int] = (4, 4, 4, 4)
    vectors: int = 20

    def __post_init__(self) -> None:
        if self.method is not None:
            one_of(self.method, METHODS, "the solver")
        one_of(self.norm, NORMS, "norm")
        if not 0 < real_number(self.tolerance, "tolerance") < 1:
            raise InputError(f"tolerance is {self.tolerance}; it must lie between 0 and 1")
        for name in ("max_iterations", "cycles", "steps"):
            whole_number(getattr(self, name), name)
        whole_number(self.restart, "restart", most=MAX_RESTART)
        if self.domain is not None:
            vars(self)["domain"] = _extents(self.domain, "the Schwarz block")
        whole_number(self.vectors, "vectors", most=MAX_VECTORS)
        vars(self)["aggregate"] = _extents(self.aggregate, "the aggregate")


def blocks_of(solver: Solver) -> list[Sequence[int]]:
    """What a rank's extents should be multiples of, the weightiest first. Aggregates come in pairs along an axis."""
    if solver.method in ("cg", "bicgstab"):
        return []
    if solver.method == "gcr":
        return [solver.domain or GCR_DOMAIN]
    return [*filter(None, [solver.domain]), solver.aggregate, [2 * n for n in solver.aggregate]]
