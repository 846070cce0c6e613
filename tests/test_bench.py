"""`make bench`: its arithmetic, its page and chart, and what it does without a peer."""

import importlib
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def modules(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return [importlib.import_module(name) for name in ("measuring", "page", "bench")]


def group(measuring):
    ours, slower = measuring.Spread.of([2e-3, 1e-3, 9e-3]), measuring.Spread.of([6e-3])
    rows = [
        measuring.Row("triad", ours, {"A": slower, "B": None}, target=4, bytes=1e7, flops=1e7, model="m", growth=9.5),
        measuring.Row("launch", ours, limit=3e-3, note="goal 3; 9 MB"),
    ]
    peaks = {"1": {"bytes": 1e10, "flops": 1e11}}
    return json.loads(json.dumps({"date": "today", "device": "cpu", "peaks": peaks, "rows": list(map(asdict, rows))}))


def test_programs_take_turns(modules):
    clock = iter(range(1, 7))
    times = modules[0].alternate({"a": clock.__next__, "b": clock.__next__}, 3)
    assert times == {"a": (3, 1, 5, 3), "b": (4, 2, 6, 3)}


def test_the_table_and_the_chart(modules):
    measuring, page, _ = modules
    assert page.table(group(measuring)).splitlines()[2:] == [
        "| triad | 2.00 ms (1.00 to 9.00) | A 6.00 ms; B absent | 3.00; – | 50% of bandwidth | m | 9.50 |  |",
        "| launch | 2.00 ms (1.00 to 9.00) |  |  |  |  |  | 9 MB |",
        "",
        "today, cpu; medians of 3 runs. Peaks, by threads: 10.0 GB/s and 100 Gflop/s on 1.",
    ]
    chart = page.chart({"patterns": group(measuring)})
    assert chart == page.chart({"patterns": group(measuring)}) and len(chart) < 30_000
    assert "triad / A, B absent" in ElementTree.fromstring(chart).itertext()


def test_targets_and_goals_show_only_in_the_terminal(modules):
    measuring, page, _ = modules
    aimed, plain = group(measuring), group(measuring)
    triad, launch = (str(measuring.Row.read(row)) for row in aimed["rows"])
    assert "target 4: MISSED" in triad and "target under 3.00 ms: met; goal 3" in launch
    plain["rows"][0]["target"] = None
    plain["rows"][1] |= {"limit": None, "note": "9 MB"}
    assert page.table(aimed) == page.table(plain) and page.chart({"a": aimed}) == page.chart({"a": plain})


def test_the_page_shows_the_stored_results(modules):
    _, page, bench = modules
    text, groups = (ROOT / "docs/performance.md").read_text("utf-8"), bench.stored(ROOT / "benchmarks/results.json")
    assert page.rewritten(text, groups, bench.TITLES, "performance.svg") == text


def test_an_absent_peer_is_shown_and_a_failed_group_keeps_its_rows(modules, tmp_path, monkeypatch):
    measuring, page, bench = modules
    (tmp_path / "page.md").write_text(f"{page.BEGIN}\n{page.END}\n")
    (tmp_path / "kept.json").write_text(json.dumps({"version": 1, "groups": {"vmc": group(measuring)}}))
    calls = {"vmc": [["absent_script"]], "patterns": [["patterns", "--side", 8, "--cases", "triad", "--rounds", 1]]}
    monkeypatch.setattr(bench, "scripts", lambda options: calls)
    monkeypatch.setattr(bench, "machine", lambda: {"device": "cpu", "peaks": {}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", "bench --page page.md --results kept.json --work .".split())
    with pytest.raises(SystemExit, match='ONLY="vmc"'):
        bench.main()
    text = (tmp_path / "page.md").read_text("utf-8")
    assert page.table(group(measuring)) in text and "| Numba absent; Kokkos absent | –; – |" in text


def make_bench(folder, *settings):
    flags = f"BENCH_FLAGS=--tiny --page {folder / 'page.md'}"
    words = ["make", "bench", f"BENCH_PYTHON={sys.executable}", f"BENCH_WORK={folder}", "MCSTAS_PREFIX=", flags]
    return subprocess.run([*words, "KOKKOS=", "NUMBA_PYTHON=", *settings], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.thorough
def test_one_group_runs_without_its_peers_and_the_others_stay(modules, tmp_path):
    measuring, page, _ = modules
    (tmp_path / "page.md").write_text(f"before\n{page.BEGIN}\nold\n{page.END}\nafter\n")
    (tmp_path / "tiny.json").write_text(json.dumps({"version": 1, "groups": {"vmc": group(measuring)}}))
    refused = make_bench(tmp_path, "ONLY=patterns", "KOKKOS=nowhere")
    assert refused.returncode and "nowhere does not exist" in refused.stderr
    done = make_bench(tmp_path, "ONLY=patterns")
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "tiny.md").read_text("utf-8")
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "\nold\n" not in text
    assert page.table(group(measuring)) in text and text.count("Numba absent; Kokkos absent") == 5
    assert str(ROOT) not in text + (tmp_path / "tiny.json").read_text("utf-8")
