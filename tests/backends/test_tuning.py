"""The autotuner."""

import json
import re
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from backends.support import counting

import outboard as ob
from outboard.backends.gpu import search, stage
from outboard.plumbing import store
from outboard.runtime import tuning


def add_row_sums(a, calls):
    for row in ob.teams(a.shape[0]):
        total = 0.0
        for j in ob.lanes(a.shape[1]):
            total += a[row, j]
        for j in ob.lanes(a.shape[1]):
            a[row, j] += total
        ob.atomic_add(calls, 0, 1)


@pytest.fixture(autouse=True)
def choices(monkeypatch, tmp_path):
    """Reads what has been stored."""
    monkeypatch.setenv("OUTBOARD_TUNE", "1")
    monkeypatch.setattr(store, "path_of", partial(apart, store.path_of, tmp_path / "choices"))
    return lambda: [json.loads(store.read(path)) for path in tmp_path.glob("choices/tuning-*")]


def apart(path_of, folder, kind, key):
    """Each test has choices of its own, and shares the kernels."""
    return folder / path_of(kind, key).name if kind == "tuning" else path_of(kind, key)


def launches(device, kernel, columns=100):
    """Checks that the call, tuned or not, had its effect exactly once."""
    a, calls = device.array(np.ones((3, columns))), device.zeros(1, np.int64)
    with counting(device) as made:
        kernel(a, calls)
    assert (a.numpy() == columns + 1).all() and calls[0] == 3
    assert not made["to_host"]
    return made["launch"]


def test_trials_leave_no_trace_in_the_arrays(gpu, monkeypatch, choices):
    monkeypatch.setattr(search, "LATENCY_SECONDS", 0)  # a real GPU is too quick with this launch to tune it
    assert launches(gpu, ob.kernel(add_row_sums)) > 8
    (stored,) = choices()
    assert (stored["version"], stored["kernel"], stored["device"]) == (1, "add_row_sums", gpu.description)
    assert stored["seconds"].keys() >= {"default", "64 threads", "256 threads"}


def test_the_fastest_team_size_is_chosen_and_used(emulator, monkeypatch, choices):
    start, sizes = type(emulator)._start, []

    def slowed(self, function, blocks, threads, *rest):
        sizes.append(threads)
        time.sleep(0.03 * (threads != 128))
        start(self, function, blocks, threads, *rest)

    monkeypatch.setattr(type(emulator), "_start", slowed)
    launches(emulator, ob.kernel(add_row_sums))
    assert (choices()[0]["choice"], sizes[-1]) == ("128 threads", 128)


def test_a_choice_is_remembered_for_similar_sizes_only(emulator, choices):
    kernel = ob.kernel(add_row_sums)
    assert launches(emulator, kernel) > 1
    assert launches(emulator, kernel, 120) == launches(emulator, ob.kernel(add_row_sums)) == 1
    assert launches(emulator, kernel, 1000) > 1
    assert len(choices()) == 2


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"version": 0, "choice": "default"}', '{"version": 1, "choice": "7 threads"}']
)
def test_a_stale_or_damaged_entry_is_tuned_again(emulator, tmp_path, content):
    launches(emulator, ob.kernel(add_row_sums))
    next(tmp_path.glob("choices/tuning-*")).write_text(content)
    assert launches(emulator, ob.kernel(add_row_sums)) > 1
    assert launches(emulator, ob.kernel(add_row_sums)) == 1


@pytest.mark.parametrize(("name", "value"), [("OUTBOARD_TUNE", "0"), ("OUTBOARD_TEAM_SIZE", "32")])
def test_it_can_be_switched_off(emulator, monkeypatch, choices, name, value):
    monkeypatch.setenv(name, value)
    assert launches(emulator, ob.kernel(add_row_sums)) == 1
    assert not choices()


def test_a_bad_switch_is_named(emulator, monkeypatch):
    monkeypatch.setenv("OUTBOARD_TUNE", "maybe")
    with pytest.raises(ValueError, match="OUTBOARD_TUNE='maybe' is neither 0 nor 1"):
        launches(emulator, ob.kernel(add_row_sums))


def test_without_room_for_a_copy_there_are_no_trials(emulator, monkeypatch, choices):
    monkeypatch.setattr(tuning, "_copy_of", lambda array: emulator.empty(2**50))
    assert launches(emulator, ob.kernel(add_row_sums)) == 1
    assert not choices()


def test_a_first_launch_that_fails_runs_once_and_stores_nothing(emulator, choices):
    a = emulator.array(np.ones((1, 100)))
    ob.kernel(add_row_sums)(a, emulator.zeros(0, np.int64))
    with pytest.raises(IndexError):
        emulator.synchronize()
    assert (a.numpy() == 101).all() and not choices()


def add_to_some(a, count):
    for team in ob.teams(min(count, 2)):
        for j in ob.lanes(count):
            a[team, j] += 1


def test_the_work_and_not_the_arrays_decides_when_to_tune(emulator, choices):
    kernel, a, made = ob.kernel(add_to_some), emulator.zeros((2, 1000)), []
    for count in (0, 3, 900, 1000):
        with counting(emulator) as calls:
            kernel(a, count)
        made.append(calls["launch"])
    assert made[0] == 0 and made[1] > 1 and made[2] > 1 and made[3] == 1
    assert len(choices()) == 2
    assert a.numpy()[1].tolist() == [3] * 3 + [2] * 897 + [1] * 100


@pytest.mark.parametrize(("limit", "trials"), [("_TRIAL_SECONDS", {16}), ("_LONGEST_TRIAL_SECONDS", set())])
def test_a_long_launch_is_tried_on_its_first_items_or_not_at_all(emulator, monkeypatch, limit, trials):
    start, grids = type(emulator)._start, []

    def noting(self, function, blocks, *rest):
        grids.append(blocks)
        start(self, function, blocks, *rest)

    monkeypatch.setattr(type(emulator), "_start", noting)
    monkeypatch.setattr(stage, limit, 0)
    a, calls = emulator.array(np.ones((40, 100))), emulator.zeros(1, np.int64)
    ob.kernel(add_row_sums)(a, calls)
    assert (a.numpy() == 101).all() and calls[0] == 40
    assert (grids[0], set(grids[1:-1]), grids[-1]) == (40, trials, 40)


@ob.struct
class Pair:
    left: ob.Array[np.float64]
    right: ob.Array[np.float64]


def test_overlapping_views_inside_a_struct_are_restored(emulator):
    @ob.kernel
    def bump(pair):
        for i in ob.parallel(len(pair.left)):
            pair.left[i] += pair.right[i]
            pair.right[i] *= 2

    a = emulator.array(np.ones(200))
    bump(Pair(a[::2], a[::-2]))
    assert (a.numpy() == 2).all()


@pytest.mark.parametrize("name", ["cpu", "cuda-emulator"])
def test_the_fastest_declared_variant_is_chosen(monkeypatch, name):
    @ob.kernel
    def count_up(a, n):
        for i in ob.parallel(len(a)):
            for _ in range(n):
                a[i] = abs(a[i]) + 1
        return 0

    @count_up.variant
    def at_once(a, n):
        for i in ob.parallel(len(a)):
            a[i] += n
        return 1

    a = np.zeros(8) if name == "cpu" else ob.device(name).zeros(8)
    assert count_up(a, 200_000) == 1
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    assert count_up(a, 5) == 0
    assert a[7] == 200_005
    with pytest.raises(TypeError, match=r"must take the same parameters as `count_up\(a, n\)`"):
        count_up.variant(add_row_sums)


def test_the_manuals_example_runs(device, monkeypatch, tmp_path):
    monkeypatch.setenv("OUTBOARD_DEVICE", device.name)
    monkeypatch.delenv("OUTBOARD_TUNE")
    manual = (Path(__file__).parents[2] / "docs/devices.md").read_text(encoding="utf-8")
    (tmp_path / "manual.py").write_text("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    assert runpy.run_path(str(tmp_path / "manual.py"))["sums"].numpy().tolist() == [40] * 30


def test_an_applications_own_choice_is_timed_once(monkeypatch):
    device, timed = ob.device("cpu"), []

    def seconds(option):
        timed.append(option)
        return {"a": 3.0, "b": 1.0, "c": 2.0}[option]

    assert [device.fastest(subject, "abc", seconds) for subject in ("one", "one", "other")] == ["b"] * 3
    assert timed == [*"abc", *"abc"]
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    assert device.fastest("one", "abc", seconds) == "a"
