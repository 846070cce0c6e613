"""Each bench is run once in a session, for all the tests that read it.

Each kernel takes seconds to compile, so only some run under gravity and on every device, unless
OUTBOARD_TEST_EVERYTHING is set.
"""

import functools
import hashlib
import os
import warnings

import filelock
import pytest

import outboard as ob
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.simulation import Simulation

EVERYTHING = bool(os.environ.get("OUTBOARD_TEST_EVERYTHING"))


class Runs:
    def __init__(self, mcstas, root):
        self._mcstas, self._root = mcstas, root
        self.path, self.ours, self.theirs, self._simulation = map(
            functools.cache, (self._path, self._ours, self._theirs, self._new_simulation)
        )

    def _path(self, bench):
        """The same in every session, so that McStas's build is kept."""
        folder = self._root / hashlib.sha256(repr(bench.texts).encode()).hexdigest()[:12]
        folder.mkdir(exist_ok=True)
        with filelock.FileLock(folder / "lock"):
            for name, text in bench.texts:
                if not (folder / name).exists():
                    (folder / name).write_text(text)
        return folder / f"{bench.name}.instr"

    def _new_simulation(self, bench, device):
        return Simulation(self.path(bench), device=ob.device(device))

    def _ours(self, bench, gravity, skew=1.0, device="cpu"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*wrong results under gravity")
            return self._simulation(bench, device).run(Settings({"skew": skew}, bench.rays, 1, gravity))

    def _theirs(self, bench, gravity):
        return self._mcstas.run(
            self.path(bench), rays=bench.rays, gravity=gravity, optimise="-O0" if bench.is_exact else "-O1"
        )


@functools.cache
def _runs(mcstas, root):
    return Runs(mcstas, root)


@pytest.fixture
def runs(mcstas, pytestconfig):
    return _runs(mcstas, pytestconfig.cache.mkdir("benches"))
