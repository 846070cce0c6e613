"""The IR's text form, and `outboard show --ir` and `--after`, which print it."""

import json
import sys

import pytest
from compiler.ir_support import analysed, expect, history
from compiler.support import load
from typer.testing import CliRunner

import outboard as ob
from outboard.cli.main import application
from outboard.compiler.ir.text import as_text
from outboard.errors import InputError

MODULE = """
    @ob.kernel
    def twice(x):
        for i in ob.parallel(len(x)):
            x[i] *= 2
"""


@ob.kernel
def varied(a, keys, c):
    best = 0.0
    for i in ob.parallel(len(keys)):
        best = max(best, a[keys[i], 0])
    while best > c:
        best /= 2
    print(len(a))
    return best


def test_the_text_of_a_kernel():
    expect(
        as_text(analysed(varied)),
        """
        %1: i64 = max %keys.shape0, 0
        declare $best: f64
        $best = 0.0
        parallel %i < %1, max into $best:
          %keys = array (%keys.shape0) at %keys.data, offset 0, strides (1)
          %2: i64 = load %keys[%i]
          %3: i64 = wrap %2, %a.shape0
          check 0 <= %3 < %a.shape0
          check 0 < %a.shape1
          %a = array (%a.shape0, %a.shape1) at %a.data, offset 0, strides (%a.stride0, 1)
          %4: f64 = load %a[%3, 0]
          reduce $best with %4
        %5: f64 = $best
        declare $best.2: f64
        $best.2 = %5
        block @break:
          loop:
            %6: f64 = $best.2
            %7: bool = lt %c, %6
            if %7:
            else:
              exit @break
            %8: f64 = mul %6, 0.5
            $best.2 = %8
        %9: f64 = $best.2
        print #0 %a.shape0
        return %9
        """,
        only="^ ",
    )


@pytest.mark.parametrize("device", ["cpu", "cuda", "omp"])
def test_a_second_translation_has_the_same_texts(device):
    assert history(varied, device) == history(varied, device)


@pytest.fixture
def show(tmp_path, monkeypatch):
    load(path := tmp_path / "sample.py", MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*args, device="debug"):
        words = ["show", f"{path}:twice", "--device", device, *args]
        return CliRunner().invoke(application("show"), words, catch_exceptions=False).stdout

    return run


def test_show_prints_the_ir_with_its_arrays_in_place_of_source(show):
    expect(
        show("--ir").partition("Device:")[0].rstrip(),
        """
        kernel twice(%x.data: ptr, %x.shape0: i64, %x.stride0: i64):
          %1: i64 = max %x.shape0, 0
          parallel %i < %1:
            %x = array (%x.shape0) at %x.data, offset 0, strides (1)
            %2: f64 = load %x[%i]
            %3: f64 = mul %2, 2.0
            update %x[%i], %3
          return
        """,
    )


def test_show_prints_the_ir_after_a_pass(show):
    assert "check 0 <= " in show("--after", "front_end")
    assert show("--after", "drop_proved_checks") == show("--ir")


def test_show_prints_each_run_of_a_pass(show):
    text = show("--after", "cut_into_stages", device="cuda-emulator")
    assert text.count("kernel twice(") == 2 and text.index("launch #0") < text.index("parallel %i")


def test_show_keeps_the_source_beside_the_ir_in_json(show):
    report = json.loads(show("--ir", "--json"))
    assert report["ir"].startswith("kernel twice(") and "def twice(" in report["source"]
    assert "ir" not in json.loads(show("--json"))


def test_show_lists_the_passes_if_the_one_named_does_not_run(show):
    with pytest.raises(InputError, match="no pass `vectorise` runs .* on debug. These do: front_end, simplify, "):
        show("--after", "vectorise")
