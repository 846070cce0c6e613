"""What keeps a large kernel quick to compile leaves its results alone."""

import shutil

import numpy as np
import pytest
from compiler.support import load
from compiler.typed_kernels import as_plain_python

from outboard.build import host
from outboard.compiler.printers import cpu


def agrees_with_python(path, lines):
    text = "\n".join(["@ob.kernel", "def kernel(x):", *("    " + line for line in lines)]) + "\n"
    kernel, got, expected = load(path, text)["kernel"], np.arange(37.0), np.arange(37.0)
    kernel(got)
    as_plain_python(text)(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-13)  # the sines may differ by 4 ulp each
    return kernel.show(got)


@pytest.mark.parametrize("names", [["g++"], ["clang++", "clang++-19"]], ids=["gcc", "clang"])
def test_many_loops_are_built_in_parts(names, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CXX", next(filter(shutil.which, names), None) or pytest.skip(f"no {names[0]}"))
    monkeypatch.setattr(host.os, "sched_getaffinity", lambda _: {0, 1, 2})
    lines = [f"for i in ob.parallel(len(x) - {k}): x[i + {k}] = x[i + {k}] * 0.5 + i" for k in range(12)]
    assert "OB_PART" in agrees_with_python(tmp_path / "parts.py", lines)


def test_a_huge_body_reuses_names_and_calls_its_functions(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "_HUGE_BODY", 200)
    steps = [f"v = v * 0.5 + {k} / (w + {k % 7 + 1})" if k % 2 else "v += np.sin(w + v * 1e-9)" for k in range(60)]
    lines = ["for i in ob.parallel(len(x)):", *("    " + line for line in ("v = w = x[i]", *steps, "x[i] = v"))]
    source = agrees_with_python(tmp_path / "huge.py", lines)
    assert "called_sin(" in source and sum(line.lstrip().startswith("t") for line in source.splitlines()) > 200
