"""Generated code, the thread pool, the CUDA emulator and the neutron C runtime, under GCC's sanitizers."""

from pathlib import Path

from diagnostics.support import need
from runtime.support import python

TESTS = Path(__file__).parents[1]


def test_only_a_deliberate_overrun_is_reported(monkeypatch):
    need("gcc", "g++")
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=":")
    done = python("-m", "stress.sanitizers", "stress.sanitized_work", status=1, OUTBOARD_NVRTC_ARCHS=None)
    assert done.stdout == "clean\n", done.stderr
    assert "heap-buffer-overflow" in done.stderr and "0 bytes" in done.stderr and "runtime error" not in done.stderr
