"""The Python behind include/outboard_lattice.h, whose structs are mirrored here."""

import ctypes
import math
import os
import shlex
import sys
import sysconfig
from ctypes import c_char_p, c_double, c_int
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

import outboard as ob
from outboard.errors import DeviceUnavailable, InputError, OutboardError
from outboard.lattice.capi.openqcd_order import Order
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, Lattice
from outboard.lattice.settings import CLOVERS, whole_number
from outboard.lattice.solvers.equation import Dirac


class _Lattice(ctypes.Structure):
    _fields_ = [
        ("size", c_int * 4), ("grid", c_int * 4), ("boundary", c_char_p), ("phi_prime", c_double * 2),
        ("cstar", c_int), ("device", c_char_p),
    ]  # fmt: skip


class _Quark(ctypes.Structure):
    _fields_ = [
        *((name, c_double) for name in ("kappa", "csw", "cf", "cf_prime", "mu")), ("theta", c_double * 3),
        ("u1csw", c_double), ("charge", c_int), ("eoflg", c_int), ("exponential", c_int),
    ]  # fmt: skip


class _Solver(ctypes.Structure):
    _fields_ = [
        ("method", c_char_p), ("precision", c_char_p), ("compression", c_int), ("tolerance", c_double),
        ("max_iterations", c_int),
    ]  # fmt: skip


class _Openqcd(ctypes.Structure):
    _fields_ = [("ipt", ctypes.c_void_p), ("cpr", c_int * 4), ("stride", c_int)]


class _Outcome(ctypes.Structure):
    _fields_ = [("iterations", c_int), ("residual", c_double)]


def _set_fields(kind: Any, address: int) -> dict[str, Any]:
    """Those that are not 0."""
    struct, found = kind.from_address(address) if address else kind(), dict[str, Any]()
    for name, _ in kind._fields_:
        value = getattr(struct, name)
        if isinstance(value, ctypes.Array):
            value = tuple(value) if any(value) else None
        if value:
            found[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return found


def _array(address: int, shape: tuple[int, ...], dtype: type, name: str) -> Host:
    if not address:
        raise InputError(f"`{name}` is a null pointer")
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.asarray(np.frombuffer(memoryview(memory), dtype).reshape(shape))


def _described(lattice: int) -> tuple[Lattice, dict[str, Any]]:
    """With the keywords of its `Gauge`."""
    options: dict[str, Any] = {"size": (0, 0, 0, 0)} | _set_fields(_Lattice, lattice)
    if ob.ranks().size > 1 and "grid" not in options:
        raise InputError("under MPI, set `grid` to the number of ranks along each axis")
    return Lattice.of(options["size"], options.get("grid"), options.get("cstar", 0)), options


class _Session:
    """The operator is kept for as long as the field and the couplings stay the same."""

    gauge: Gauge | None = None
    operator: tuple[dict[str, Any], Dirac] | None = None
    caller: tuple[Order, int] | None = None  # openQCD's order, and the sites from one of its spinor fields to the next

    def free_gauge(self, *unused: int) -> None:
        self.gauge = self.operator = self.caller = None

    def set_gauge(self, lattice: int, links: int, angles: int, *unused: int) -> None:
        self.free_gauge()
        sites, options = _described(lattice)
        u1 = _array(angles, (*sites.local, 4), np.float64, "angles") if angles else None
        self.gauge = Gauge(_array(links, (*sites.local, 4, 3, 3), np.complex128, "links"), u1, **options)

    def set_gauge_openqcd(self, lattice: int, layout: int, angles: int, links: int, *unused: int) -> None:
        self.free_gauge()
        (sites, options), given = _described(lattice), _set_fields(_Openqcd, layout)
        volume = sites.local_volume
        order = Order(sites, _array(given.get("ipt", 0), (volume,), np.intc, "ipt"), given.get("cpr", (0, 0, 0, 0)))
        stride = whole_number(given.get("stride", volume), "stride", volume)
        u1 = order.links(_array(angles, (volume // 2, 4, 2), np.float64, "ad")) if angles else None
        self.gauge = Gauge(order.links(_array(links, (volume // 2, 4, 2, 3, 3), np.complex128, "ud")), u1, **options)
        self.caller = order, stride

    def _spinors(self, address: int, count: int, name: str) -> Host:
        """As the caller holds them."""
        assert self.gauge
        lattice = self.gauge.lattice
        if not self.caller:
            return _array(address, (count, *lattice.local, 4, 3), np.complex128, name)
        stride = self.caller[1]
        sites = _array(address, ((count - 1) * stride + lattice.local_volume, 4, 3), np.complex128, name)
        return as_strided(sites, (count, lattice.local_volume, 4, 3), (stride * sites.strides[0], *sites.strides))

    def solve(self, quark: int, solver: int, count: int, eta: int, psi: int, outcome: int) -> None:
        if self.gauge is None:
            raise InputError("there is no gauge field; call ob_set_gauge first")
        sources, solutions = self._spinors(eta, whole_number(count, "count"), "eta"), self._spinors(psi, count, "psi")
        couplings, options = _set_fields(_Quark, quark), _set_fields(_Solver, solver)
        couplings = {"kappa": 0.0, "charge": 0} | couplings
        couplings["clover"] = CLOVERS[bool(couplings.pop("exponential", 0))]
        couplings |= {name: options.pop(name) for name in ("precision", "compression") if name in options}
        if self.operator is None or self.operator[0] != couplings:
            self.operator = None
            self.operator = couplings, Dirac(self.gauge, **couplings)
        solution = self.operator[1].solve(self.caller[0].ours(sources) if self.caller else sources, **options)
        if self.caller:
            self.caller[0].store(solutions, solution.psi)
        else:
            solutions[...] = solution.psi
        if outcome:
            result = _Outcome.from_address(outcome)
            result.iterations, result.residual = solution.iterations, solution.residual


_session = _Session()


def call(name: str, *words: int) -> tuple[int, str]:
    """The status, which is a command's exit status, and the message."""
    try:
        getattr(_session, name)(*words)
    except OutboardError as error:
        return error.exit_status, str(error)
    except MemoryError as error:
        return InputError.exit_status, f"out of memory: {error}"
    return 0, ""


def compiler_flags() -> tuple[list[str], list[str]]:
    """For compiling and for linking."""
    headers, setting = Path(sysconfig.get_path("include")), sysconfig.get_config_var
    if not (headers / "Python.h").exists():
        raise DeviceUnavailable(f"{headers} has no Python.h; install Python's headers (on Debian, python3-dev)")
    path = ",".join(map(str, os.fsencode(sys.executable) + b"\0"))
    is_shared = Path(setting("LIBDIR"), f"libpython{setting('LDVERSION')}.so").exists()  # conda's says it has none
    folder = setting("LIBDIR" if is_shared else "LIBPL")
    system = shlex.split(" ".join(setting(name) or "" for name in ("LINKFORSHARED", "LIBS", "SYSLIBS")))
    return (
        [f"-I{Path(__file__).with_name('include')}", f"-I{headers}", f"-DOB_PYTHON={path}"],
        [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-lpython{setting('LDVERSION')}", *system],
    )
