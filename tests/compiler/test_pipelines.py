"""The order of the passes, and that each has a test."""

import re
from pathlib import Path

import pytest
from compiler.ir_support import front_end, history

import outboard as ob
from outboard.compiler import pipeline

SHARED = "front_end simplify drop_proved_checks settle_slices refuse_races share_readings protect_updates "
SHARED += "wrap_remainders lower promote_locals simplify keep_live_blocks "
ORDERS = {
    "cpu": SHARED + "expand_powers peel_edges widen_turns widen_ranges inline_statements distribute spare_blends "
    "sink_variables refill suspend hoist_checks carry_stores vectorise "
    "expand_checks simplify poll_interrupts merge_atomics split_vectors eliminate_dead_code group_gathers "
    "limit_stack schedule hoist_invariants pin_loads share_functions",
    "cuda": SHARED + "expand_checks prepare cut_into_stages cut_into_stages guard_team_writes map_to_threads simplify "
    "place_barriers widen_accesses place_team_memory eliminate_dead_code",
}


@ob.kernel
def clearing(a):
    for t in ob.teams(len(a)):
        for j in ob.lanes(a.shape[1]):
            a[t, j] = 0


def passes_on(device):
    return [name for name, _ in history(clearing, device)]


@pytest.mark.parametrize("device", ORDERS)
def test_the_order(device):
    assert passes_on(device) == ORDERS[device].split()


def test_every_pass_has_a_test_in_its_name():
    files = [path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*_passes.py")]
    names = {name for device in ("cpu", "cuda", "omp") for name in passes_on(device)} - {"front_end"}
    untested = [name for name in sorted(names) if not any(re.search(rf"^def test_{name}[_(]", f, re.M) for f in files)]
    assert not untested


def test_an_observer_sees_only_what_runs_meanwhile():
    seen = []
    with pipeline.observing(lambda name, _: seen.append(name)):
        history(clearing)  # which has an observer of its own
        assert not seen
        pipeline.analyse(front_end(clearing))
    pipeline.analyse(front_end(clearing))
    assert seen == SHARED.split()[:6]
