"""Kernels work wherever Python keeps their source."""

import linecache
import runpy

import numpy as np
import pytest
from runtime.support import TOTAL, python

import outboard as ob

ACCENTED = TOTAL.replace("s = 0.0", "s = é = 0.0  # größe")


@pytest.mark.parametrize(
    "content",
    [
        ACCENTED.replace("\n", "\r\n").encode(),
        ACCENTED.encode("utf-8-sig"),
        b"# coding: latin-1" + ACCENTED.encode("latin-1"),
        ACCENTED.replace("    ", "\t").replace("@ob", "\f\n@ob").rstrip().encode(),
    ],
    ids=["CRLF", "BOM", "Latin-1", "tabs"],
)
def test_encodings_and_line_ends(device, tmp_path, content):
    path = tmp_path / 'größe "1" ??.py'
    path.write_bytes(content)
    assert runpy.run_path(str(path))["total"](device.array([1.0, 2.0])) == 3


def test_a_notebook_cell(device, monkeypatch):
    names = {}
    for number, (text, answer) in enumerate([(TOTAL, 3), (TOTAL.replace("+= x[i]", "+= 2 * x[i]"), 6)]):
        cell = f"<ipython-input-{number}>"  # IPython keeps each cell like this
        monkeypatch.setitem(linecache.cache, cell, (len(text), None, text.splitlines(keepends=True), cell))
        exec(compile(text, cell, "exec"), names)
        assert names["total"](device.array([1.0, 2.0])) == answer


def test_a_command_line():
    assert python("-c", TOTAL + "print(total(np.ones(4)))", "extra").stdout == "4.0\n"


def test_a_file_that_changes_before_the_first_call(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(TOTAL)
    total = runpy.run_path(str(path))["total"]
    path.write_text("# rewritten\n")
    assert total(np.ones(4)) == 4


def test_a_file_that_changes_before_a_closure_is_made(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def plain(x):\n    return 1\n")
    plain = runpy.run_path(str(path))["plain"]
    path.write_text("\n\n" + path.read_text())
    with pytest.raises(ob.CompileError, match="has changed since Python read it"):
        ob.kernel(plain)(np.ones(1))


def test_postponed_annotations(device, tmp_path):
    path = tmp_path / "postponed.py"
    path.write_text("from __future__ import annotations" + TOTAL.replace("(x):", "(x: ob.Array[np.float64, 1]):", 1))
    total = runpy.run_path(str(path))["total"]
    assert total(device.array([1.0, 2.0])) == 3
    with pytest.raises(ob.CompileError, match="`x` is declared"):
        total(device.zeros(1, np.int8))
