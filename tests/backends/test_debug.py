"""What only the debug device does."""

import math

import numpy as np
import pytest
from runtime.support import python, script

import outboard as ob

DEBUG = ob.device("debug")


@ob.kernel
def chatter(x):
    for i in ob.parallel(len(x)):
        if x[i] > 1:
            print(f"x[{i}] = {x[i]:.1f}", i * 2, sep="; ")


def test_print_is_pythons_own(capsys):
    chatter(DEBUG.array([1.0, 2.0, 3.0]))
    assert capsys.readouterr().out == "x[1] = 2.0; 2\nx[2] = 3.0; 4\n"


@pytest.mark.parametrize("stop", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_pdb_stops_in_a_func_and_sees_its_variables(tmp_path, stop):
    text = f"""
        @ob.func
        def halve(v):
            half = v / 2
            {stop}
            return half

        @ob.kernel
        def run(x):
            return halve(x[0])

        print("result", run(ob.device("debug").array([7.0])))
        """
    out = python(script(tmp_path, text), input="p float(half) * 100\nwhere\ncontinue\n", PYTHONBREAKPOINT=None).stdout
    assert "halve()" in out and "350.0" in out and "-> return halve(x[0])" in out and "result 3.5" in out


def test_it_always_checks_bounds_and_poisons_scratch():
    @ob.kernel
    def peek(out, k):
        for team in ob.teams(1):
            out[team] = ob.scratch(2, np.float64)[k]

    out = DEBUG.zeros(1)
    peek(out, 1)
    assert math.isnan(out[0])
    with pytest.raises(IndexError, match=r"test_debug.py:\d+: index 2 is out of bounds"):
        peek(out, 2)


def test_it_needs_no_compiler(tmp_path):
    path = script(tmp_path, "print(total(ob.device().array([1.0, 2.0])))")
    assert python(path, OUTBOARD_DEVICE="debug", OUTBOARD_CXX="absent").stdout == "3.0\n"
