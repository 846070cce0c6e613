"""The kernel cache needs no care from its user."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime.support import environment, python, script

import outboard as ob
from outboard.plumbing import zig

SUM = "print(total(np.arange(10.0)))"


class Builds:
    """A cache of its own, and a compiler that counts the libraries that it builds."""

    def __init__(self, folder):
        self.cache, self.log, compiler = folder / "cache", folder / "builds", folder / "counting-c++"
        self.log.touch()
        real = shlex.join(["c++"] if shutil.which("c++") else zig.command())
        compiler.write_text(f'#!/bin/sh\ncase "$*" in *" -o "*) echo >> "{self.log}";; esac\nexec {real} "$@"\n')
        compiler.chmod(0o755)
        self.variables = {"OUTBOARD_CACHE_DIR": self.cache, "OUTBOARD_CXX": compiler}

    def count(self):
        return len(self.log.read_text())

    def entries(self):
        return sorted(self.cache.glob("*/kernels-*.so"))

    def run(self, path, **options):
        return python("-B", path, **self.variables | options).stdout


@pytest.fixture
def builds(tmp_path):
    return Builds(tmp_path)


def test_eight_processes_at_once_build_each_library_once(builds, tmp_path):
    command, variables = [sys.executable, script(tmp_path, SUM)], environment(**builds.variables)
    processes = [subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [process.communicate(timeout=120)[0] for process in processes] == ["45.0\n"] * 8
    assert builds.count() == len(builds.entries()) == 2  # the kernel and the thread pool


def test_a_kill_in_mid_write_leaves_no_trap(builds, tmp_path):
    dying = """
        import os, pathlib, signal
        def write_half(path, content):
            with open(path, "wb") as file:
                file.write(content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        pathlib.Path.write_bytes = write_half
        total(np.arange(10.0))
        """
    builds.run(script(tmp_path, dying), status=-signal.SIGKILL, TMPDIR=tmp_path)
    assert list(builds.cache.glob("*/*.partial")) and not builds.entries()
    assert builds.run(script(tmp_path, SUM)) == "45.0\n"


def test_damaged_entries_are_rebuilt(builds, tmp_path):
    path = script(tmp_path, SUM)
    builds.run(path)
    first, second = builds.entries()
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 2])
    second.write_bytes(second.read_bytes()[:1000] + bytes(2000) + second.read_bytes()[3000:])
    assert builds.run(path) == builds.run(path) == "45.0\n"
    assert builds.count() == 4


def test_a_read_only_home_costs_only_a_warning(tmp_path):
    home = tmp_path / "home"
    home.mkdir(0o555)
    if os.access(home, os.W_OK):  # root may write to any folder, but not below a file
        home.rmdir()
        home.touch()
    done = python(script(tmp_path, SUM), HOME=home, XDG_CACHE_HOME=None, OUTBOARD_CACHE_DIR=None)
    assert done.stdout == "45.0\n"
    assert done.stderr.count("Set OUTBOARD_CACHE_DIR") == 1


def test_editing_a_func_or_a_constant_recompiles(builds, tmp_path):
    helper = tmp_path / "helper.py"
    path = script(
        tmp_path, "import helper\n@ob.kernel\ndef call(x):\n    return helper.f(x[0])\nprint(call(np.ones(1)))"
    )
    for scale, sign, answer, built in [(2, "+", 3, 2), (5, "+", 6, 3), (5, "-", 4, 4), (2, "+", 3, 4)]:
        helper.write_text(f"import outboard as ob\nSCALE = {scale}\n@ob.func\ndef f(v):\n    return SCALE {sign} v\n")
        assert (float(builds.run(path)), builds.count()) == (answer, built)


LIBRARY = """
import numpy as np
import outboard as ob

class Limits:
    top = {top}

Real = {real}

@ob.struct
class Pair:
    first: float
    second: float = {default}

    def folded(self):
        return self.first {sign} self.second

@ob.func
def shaped(v, by={by}):
    narrow: Real = 0.1
    chance = ob.random.uniform(1, 2) < 2
    return Pair(min(v * by, Limits.top) if chance else 0.0).folded() + float(narrow), Pair(v)
"""
WARM = """
    import sys, library
    {change}
    @ob.kernel
    def call(x):
        return library.shaped(x[0])
    total, pair = call(np.full(1, 3.0))
    assert type(pair) is library.Pair
    print(total, "outboard.compiler.frontend.translate" in sys.modules)
    """


def test_a_warm_start_skips_translation_until_anything_changes(builds, tmp_path):
    def run(change="", **edits):
        settings = {"top": 100, "real": "float", "default": 1.0, "sign": "+", "by": 2} | edits
        (tmp_path / "library.py").write_text(LIBRARY.format(**settings))
        total, translated = builds.run(script(tmp_path, WARM.format(change=change))).split()
        return float(total), translated == "True"

    assert [run(), run()] == [(7.1, True), (7.1, False)]
    assert run(sign="-") == (5.1, True)
    assert run(default=2.0) == (8.1, True)
    # The same files, with values that are set as the program runs.
    for name, value, total in [("Limits.top", 4, 5.1), ("Real", "np.float32", 7 + float(np.float32(0.1)))]:
        change = f"library.{name} = {value} if 'CHANGE' in __import__('os').environ else library.{name}"
        assert run(change) == (7.1, True)
        builds.variables["CHANGE"] = "1"
        assert [run(change), run(change)] == [(total, True), (total, False)]
        del builds.variables["CHANGE"]
    for entry in builds.cache.glob("*/shortcuts-*"):
        entry.write_text(entry.read_text().replace("1", "2"))
    before = builds.count()
    assert run() == (7.1, True) and builds.count() == before


def test_a_warm_start_skips_the_translation_of_linear_algebra(builds, tmp_path):
    """It reads attributes of number types, and has loops over two extents."""
    text = """
    import sys
    ob.linalg.inv(ob.device("cpu").array(np.tile(np.eye(2), (200, 1, 1))))
    print("outboard.compiler.frontend.translate" in sys.modules)
    """
    assert [builds.run(script(tmp_path, text)).strip() for _ in range(2)] == ["True", "False"]


OFFSET = 1


class Settings:
    factor = 1


def test_rebinding_recompiles_within_a_process(device, monkeypatch):
    step = ob.func(shifted)

    @ob.kernel
    def run(x):
        return step(x[0]) * Settings.factor

    x = device.array([10])
    assert run(x) == 11
    monkeypatch.setitem(globals(), "OFFSET", 2.5)
    assert run(x) == 12.5
    monkeypatch.setattr(Settings, "factor", 2)
    assert run(x) == 25
    step = ob.func(negated)
    assert run(x) == -20


def shifted(v):
    return v + OFFSET


def negated(v):
    return -v


def test_the_cache_may_be_deleted_while_in_use(monkeypatch, tmp_path):
    @ob.kernel
    def first(x):
        return x[0]

    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path / "cache"))
    assert first(np.ones(1)) == 1
    shutil.rmtree(tmp_path / "cache")
    assert first(np.ones(1)) == first(np.ones(1, np.int8)) == 1
    monkeypatch.setenv("OUTBOARD_CXXFLAGS", "-O1")
    ob.kernel(first.__wrapped__).compile(np.ones(1, np.int8))
    assert len(list(Path(tmp_path).glob("cache/*/*.so"))) == 2  # other flags, another entry


def test_variants_are_found_without_translation_on_a_gpu_device_too(builds, tmp_path):
    text = """
    import sys

    @ob.kernel
    def doubled(x):
        return 2 * x[0]

    @doubled.variant
    def summed(x):
        return x[0] + x[0]

    for name in ("cpu", "cuda-emulator"):
        assert doubled(ob.device(name).array([3.0])) == 6
    print("outboard.compiler.frontend.translate" in sys.modules)
    """
    assert [builds.run(script(tmp_path, text)).strip() for _ in range(2)] == ["True", "False"]
