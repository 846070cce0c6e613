"""Importing outboard, and choosing a device."""

import pytest
from runtime.support import python

import outboard as ob


def test_importing_loads_nothing_heavy():
    loaded = python("-c", "import sys, outboard; print(*sys.modules)").stdout.split()
    assert "outboard.algorithms.operands" not in loaded
    assert not {"outboard.backends", "outboard.build", "outboard.diagnostics"} & set(loaded)
    assert not {"outboard.compiler.frontend", "outboard.cli", "typer", "rich", "filelock", "scipy"} & set(loaded)


def test_a_kernel_without_arrays_runs_on_the_default_device(monkeypatch, capsys):
    @ob.kernel
    def speak(n):
        print(n)
        if n > 3:
            breakpoint()

    monkeypatch.setenv("OUTBOARD_DEVICE", "debug")
    speak(3)
    assert capsys.readouterr().out == "3\n"
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    with pytest.raises(ob.CompileError, match="only on the debug device"):
        speak(3)


def test_an_unknown_device_is_refused_with_a_suggestion(monkeypatch):
    with pytest.raises(ob.DeviceUnavailable, match="Did you mean `debug`"):
        ob.device("debgu")
    monkeypatch.setenv("OUTBOARD_DEVICE", "abacus")
    with pytest.raises(ob.DeviceUnavailable, match=r"`abacus` \(from OUTBOARD_DEVICE\)"):
        ob.device()


@pytest.mark.parametrize(
    "variable, value, words",
    [
        ("OUTBOARD_CXX", "absent++", "OUTBOARD_CXX names `absent\\+\\+`, which was not found"),
        ("OUTBOARD_CXX", "true", "does not behave like GCC or Clang"),
        ("OUTBOARD_CXXFLAGS", "-march=abacus", "abacus"),
    ],
)
def test_a_compiler_that_does_not_work_is_named(monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ob.DeviceUnavailable, match=words):
        ob.device("cpu")


def test_a_bad_array_is_refused(device):
    with pytest.raises(ValueError, match="negative extent"):
        device.zeros((2, -1))
    with pytest.raises(TypeError, match="cannot have dtype"):
        device.array(["a"])
    with pytest.raises(MemoryError, match="cannot allocate"):
        device.zeros(2**55)
    with pytest.raises(IndexError, match="integers and slices"):
        device.zeros(3)[[0, 1]]


def test_defaults_and_keywords_go_straight_to_the_launcher(monkeypatch):
    @ob.kernel
    def digits(a, /, b=2, *, c=3):
        return 100 * a + 10 * b + c

    assert digits(1) == 123
    monkeypatch.setattr(digits, "_prepare", None)
    assert (digits(4), digits(4, 5), digits(4, c=6), digits(4, c=6, b=7)) == (423, 453, 426, 476)
    with pytest.raises(TypeError, match=r"digits\(\) got an unexpected keyword argument 'd'"):
        digits(1, d=1)
