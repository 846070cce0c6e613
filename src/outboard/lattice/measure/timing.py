"""Times the whole Wilson-clover operator, cycling through about 100 MB of spinors as openQCD's timing programs do."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import largest, summed
from outboard.lattice.dirac.reference import gaussian, random_su3
from outboard.lattice.fields.accessors import CLOVER_REALS, SPINOR_BYTES, STORED
from outboard.lattice.fields.field import Field
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Lattice
from outboard.lattice.solvers.equation import Dirac

FLOPS = 1920  # for a site, as openQCD counts them
COUPLINGS: dict[str, Any] = {"kappa": 0.125, "csw": 1.978, "mu": 0.0785}
CYCLED_BYTES = 100_000_000
_STREAMED_BYTES = 1 << 28
_LEAST_ROUNDS = 5
_ROUND_SECONDS = 0.02  # at least, so that starting and waiting for a GPU do not count


@ob.kernel(checked=False, wraparound=False, fuse=True)
def _stream(a: Any, sums: Any) -> None:
    """Reads four streams and writes none, as the operator mostly does."""
    total = 0.0
    for i in ob.parallel(a.shape[1]):
        total += a[0, i] + a[1, i] + a[2, i] + a[3, i]
    sums[0] = total


def _timed(device: ob.Device, work: Callable[[], object]) -> float:
    """The slowest rank's seconds, from a common start."""
    device.synchronize()
    largest(0.0)
    start = time.perf_counter()
    work()
    device.synchronize()
    return largest(time.perf_counter() - start)


def memory_bandwidth(device: ob.Device) -> float:
    """Bytes a second that all ranks read at once, at best."""
    count, laps = 64 if device.slow else _STREAMED_BYTES // 32 + 72, 32 if device.is_gpu else 1
    a, sums = device.array(np.ones((4, count))), device.empty(1)

    def work() -> None:
        for _ in range(laps):
            _stream(a, sums)

    return float(summed(32 * count * laps)[0] / min(_timed(device, work) for _ in range(6)))


def random_gauge(size: Sequence[int], **place: Any) -> Gauge:
    """Rough, and quick to make."""
    lattice = Lattice.of(size, place.get("grid"))
    lattice.require_memory(ob.device("cpu"), "the gauge field", 2 * 576)
    pool = random_su3(np.random.default_rng(ob.ranks().rank), (4099,), 0.3)
    return Gauge(np.resize(pool, (*lattice.local, 4, 3, 3)), size=size, **place)


def bytes_for_a_site(dirac: Dirac, columns: int) -> float:
    """Moved for each column if every number is fetched once."""
    numbers = 4 * dirac.compression + CLOVER_REALS * bool(dirac.quark.csw)
    return numbers * np.dtype(STORED[dirac.precision]).itemsize / columns + 2 * SPINOR_BYTES[dirac.precision]


class Stopwatch:
    """Each call times one round of queued launches, and gives nanoseconds for a site of the whole lattice."""

    def __init__(self, dirac: Dirac, columns: int) -> None:
        self.operator, self.lattice, self.device = dirac.operator, dirac.gauge.lattice, dirac.gauge.device
        each = 2 * columns * SPINOR_BYTES[dirac.precision]
        count = 1 if self.device.slow else math.ceil(CYCLED_BYTES / (each * self.lattice.local_volume))
        self.lattice.require_memory(self.device, "the spinor fields", count * each)
        given, results = (self.operator.field(count * columns, 2) for _ in range(2))
        noise = Field.zeros(self.device, self.lattice, "double", 1, 2)
        noise.upload(0, gaussian(np.random.default_rng(1), *self.lattice.local, 4, 3))
        for k in range(given.columns):
            given.part(k)[...] = noise
        self.pairs = [(results.part(k * columns, columns), given.part(k * columns, columns)) for k in range(count)]
        self.sites = count * columns * self.lattice.volume
        self()
        if not self.device.slow:
            laps = math.ceil(1e9 * _ROUND_SECONDS / (self() * self.sites))
            self.pairs, self.sites = self.pairs * laps, self.sites * laps

    def __call__(self) -> float:
        seconds = _timed(self.device, lambda: [self.operator.apply(*pair) for pair in self.pairs])  # type: ignore[func-returns-value]
        return 1e9 * seconds / self.sites


def measure(dirac: Dirac, watch: Stopwatch, seconds: float) -> dict[str, Any]:
    times, columns = list[float](), watch.pairs[0][0].columns
    while len(times) < (1 if watch.device.slow else _LEAST_ROUNDS) or sum(times) * watch.sites < 1e9 * seconds:
        times.append(watch())
    median, moved, rate = float(np.median(times)), bytes_for_a_site(dirac, columns), memory_bandwidth(watch.device)
    return {
        "ns_per_site": median, "fastest": min(times), "slowest": max(times), "rounds": len(times),
        "gflops": FLOPS / median, "bytes_per_site": moved, "bandwidth": 1e9 * moved / median,
        "measured_bandwidth": rate, "bandwidth_share": 1e9 * moved / median / rate,
    }  # fmt: skip
