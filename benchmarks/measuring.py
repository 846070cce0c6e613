"""How every benchmark times its programs, and reports a row.

A shared host's speed changes from second to second, so programs take turns, and a figure is a median with its range.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

OUTBOARD = [sys.executable, "-m", "outboard"]
_UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}


class Spread(NamedTuple):
    """Seconds."""

    median: float
    least: float
    most: float
    runs: int

    @classmethod
    def of(cls, samples):
        return cls(statistics.median(samples), min(samples), max(samples), len(samples))

    def text(self, like=None):
        """In the unit that suits `like`. A single run has no range."""
        unit = next((name for name, size in _UNITS.items() if (like or self).median < 1000 * size), "s")
        median, least, most = (digits(seconds / _UNITS[unit]) for seconds in self[:3])
        return f"{median} {unit}" + f" ({least} to {most})" * (self.runs > 1)


def digits(number):
    """Three significant ones, with no exponent."""
    return f"{float(f'{number:.3g}'):,.{max(0, 2 - math.floor(math.log10(abs(number) or 1)))}f}"


def alternate(runs, rounds):
    """Calls each of `runs` in turn, `rounds` times over. Each returns its seconds. The result has the same keys."""
    samples = [[run() for run in runs.values()] for _ in range(rounds)]
    return {name: Spread.of(column) for name, column in zip(runs, zip(*samples, strict=True), strict=True)}


def stopwatch(work, wait=lambda: None, per=1):
    """A run for `alternate`: the second of two calls, since the program before it has cooled the caches."""

    def run():
        for _ in range(2):
            began = time.perf_counter()
            work()
            wait()
        return (time.perf_counter() - began) / per

    return run


class Finished(NamedTuple):
    seconds: float
    output: str
    megabytes: float  # resident, at the peak
    cpu_seconds: float


def command(words, folder=None, statuses=(0,), **variables):
    """Runs a program, by default in an empty folder. If it fails, so does the benchmark."""
    words, environment = list(map(str, words)), os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder or empty, env=environment, stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output, errors = (os.pread(file.fileno(), 1 << 30, 0).decode(errors="replace") for file in (out, log))
    if process.returncode not in statuses:
        sys.exit(f"{' '.join(words)} failed:\n{output[-2000:]}{errors[-2000:]}")
    return Finished(seconds, output, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)


@dataclass
class Row:
    """Times, bytes and flops are all for the same unit of work."""

    name: str
    ours: Spread
    peers: dict = field(default_factory=dict)  # a Spread for each name, or None if that peer is absent
    target: float | None = None  # the least ratio to each peer
    limit: float | None = None  # the most seconds
    threads: int = 1
    bytes: float | None = None
    flops: float | None = None  # in float64
    model: str = ""  # how those two are counted
    growth: float | None = None  # the time for ten times the work, over the time for the work
    note: str = ""

    @classmethod
    def read(cls, stored):
        peers = {name: spread and Spread(*spread) for name, spread in stored["peers"].items()}
        return cls(**stored | {"ours": Spread(*stored["ours"]), "peers": peers})

    @property
    def ratios(self):
        return {name: spread.median / self.ours.median for name, spread in self.peers.items() if spread}

    @property
    def peer_text(self):
        return "; ".join(f"{name} {each.text(self.ours) if each else 'absent'}" for name, each in self.peers.items())

    @property
    def verdict(self):
        if self.limit:
            return f"under {Spread.of([self.limit]).text()}: {_met(self.ours.median <= self.limit)}"
        return (
            f"{self.target:g}: {_met(min(self.ratios.values()) >= self.target)}" if self.target and self.ratios else ""
        )

    def __str__(self):
        parts = [
            f"{self.ours.text()}, {self.ours.runs} runs",
            self.peer_text,
            self.ratios and f"ratio {', '.join(map(digits, self.ratios.values()))}",
            self.verdict and f"target {self.verdict}",
            self.bytes and f"{digits(self.bytes / self.ours.median / 1e9)} GB/s",
            self.flops and f"{digits(self.flops / self.ours.median / 1e9)} Gflop/s",
            self.growth and f"ten times the size takes {digits(self.growth)} times as long",
            self.note,
        ]
        return f"{self.name}: {'; '.join(filter(None, parts))}"


def _met(is_met):
    return "met" if is_met else "MISSED"


def fastest(spreads):
    """Of a peer's builds or versions, the best one's name and times; two Nones if there is none."""
    return min(spreads.items(), key=lambda item: item[1].median, default=(None, None))


def mean_of(name, rows, **more):
    """A row of geometric means, against each row's first peer."""

    def mean(spreads):
        if None in spreads:
            return None
        return Spread(*(statistics.geometric_mean(spread[k] for spread in spreads) for k in range(3)), spreads[0].runs)

    peers = " and ".join(dict.fromkeys(next(iter(row.peers)) for row in rows))
    theirs = mean([next(iter(row.peers.values())) for row in rows])
    return Row(name, mean([row.ours for row in rows]), {peers: theirs}, threads=rows[0].threads, **more)


def parser_for(description, rounds, growth=False):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", "--repeats", type=int, default=rounds, help="how many turns each program takes")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    if growth:
        parser.add_argument("--growth", action="store_true", help="also time outboard at ten times the size")
    return parser


def report(rows, options):
    for row in rows:
        print(json.dumps(asdict(row)) if options.json else row, flush=True)
