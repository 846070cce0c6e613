"""The IR before and after the passes that tidy and lower it for every device."""

import re

import numpy as np
import pytest
from compiler.ir_support import around, expect, front_end, leaves_alone

import outboard as ob
from outboard.compiler.ir import nodes as ir
from outboard.compiler.passes.common.share_readings import share_readings


def test_simplify_turns_an_exit_into_an_else_and_forwards_a_variable():
    @ob.kernel(checked=False, wraparound=False)
    def skipping(x, n, k):
        for i in range(n):
            if i == k:
                continue
            x[k] = 1
            k = k

    before, after = around("simplify", skipping)
    expect(
        before,
        """
        declare $k: i64
        $k = %k
        declare
        block @break:
          for %i in range(0, %n, 1):
            block @continue:
              %1: i64 = $k
              %2: bool = eq %i, %1
              if %2:
                $k = %1
                exit @continue
              %x = array (%x.shape0) at %x.data, offset 0, strides (1)
              store %x[%1], 1.0
              $k = %1
        %3: i64 = $k
        return
        """,
    )
    expect(
        after,
        """
        for %i in range(0, %n, 1):
          block @continue:
            %1: bool = eq %i, %k
            if %1:
            else:
              %x = array (%x.shape0) at %x.data, offset 0, strides (1)
              store %x[%k], 1.0
        return
        """,
    )


def test_simplify_keeps_a_variable_that_a_loop_changes():
    @ob.kernel
    def doubling(n, k):
        for _ in range(n):
            k *= 2
        return k

    expect(
        around("simplify", doubling)[1],
        """
        declare $k: i64
        $k = %k
        for %_ in range(0, %n, 1):
          %1: i64 = $k
          %2: i64 = mul %1, 2
          $k = %2
        %3: i64 = $k
        return %3
        """,
    )


def test_lower():
    @ob.kernel(checked=False, wraparound=False)
    def element(a, n, k):
        return a[n, k]

    before, after = around("lower", element)
    expect(
        before,
        """
        %a = array (%a.shape0, %a.shape1) at %a.data, offset 0, strides (%a.stride0, 1)
        %1: f64 = load %a[%n, %k]
        return %1
        """,
    )
    expect(
        after,
        """
        %1: i64 = mul %n, %a.stride0
        %2: i64 = add %1, %k
        %3: f64 = load %a.data[%2]
        return %3
        """,
    )


def test_lower_rounds_a_quotient_down():
    @ob.kernel(checked=False)
    def third(k):
        return k // 3

    before, after = around("lower", third)
    expect(
        before,
        """
        %1: i64 = floor_div %k, 3
        return %1
        """,
    )
    expect(
        after,
        """
        %1: i64 = quot %k, 3
        %2: i64 = rem %k, 3
        %3: i64 = sub %1, 1
        return %4
        """,
        only="div|quot|rem|sub|return",
    )


def test_promote_locals_with_constant_indices():
    @ob.kernel
    def pair(c):
        kept = ob.local(2, float)
        kept[1] = c
        return kept[0] + kept[1]

    before, after = around("promote_locals", pair)
    expect(
        before,
        """
        %1: ptr = allocate 16 (zeroed)
        store %1[1], %c
        %2: f64 = load %1[0]
        %3: f64 = load %1[1]
        %4: f64 = add %2, %3
        return %4
        """,
    )
    expect(
        after,
        """
        declare $local: f64, $local.2: f64
        $local, $local.2 = 0.0, 0.0
        $local = %c
        %1: f64 = $local.2
        %2: f64 = $local
        %3: f64 = add %1, %2
        return %3
        """,
    )
    expect(
        around("simplify", pair, run=1)[1],
        """
        %1: f64 = add 0.0, %c
        return %1
        """,
    )


@ob.kernel
def indexed_at_run_time(k):
    kept = ob.local(2, float)
    kept[k] = 1
    return kept[0]


@ob.kernel
def shared_by_lanes(y, n):
    for t in ob.teams(len(y)):
        kept = ob.local(1, float)
        for _ in ob.lanes(n):
            kept[0] = 1
        y[t] = kept[0]


@pytest.mark.parametrize("kernel", [indexed_at_run_time, shared_by_lanes])
def test_promote_locals_leaves_the_others_in_memory(kernel):
    assert leaves_alone("promote_locals", kernel)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_expand_checks(device):
    @ob.kernel
    def element(x, k):
        return x[k]

    before, after = around("expand_checks", element, device)
    expect(
        before,
        """
        %1: i64 = wrap %k, %x.shape0
        check 0 <= %1 < %x.shape0
        %2: f64 = load %x.data[%1]
        return %2
        """,
    )
    expect(
        after,
        """
        %1: i64 = wrap %k, %x.shape0
        %2: u64 = cast %x.shape0
        %3: u64 = cast %1
        %4: bool = le %2, %3
        if %4:
          fail #0 %k, %x.shape0
        %5: f64 = load %x.data[%1]
        return %5
        """,
    )


def test_hoist_invariants_but_no_load():
    @ob.kernel(checked=False, wraparound=False)
    def filling(x, y, c):
        for i in range(100):  # noqa: B007 - the text names it
            y[0] = x[0] + c * c

    before, after = around("hoist_invariants", filling)
    expect(
        before,
        """
        for %i in range(0, 100, 1):
          %1: f64 = load %x.data[0]
          %2: f64 = mul %c, %c
          %3: f64 = add %1, %2
          store %y.data[0], %3
        return
        """,
    )
    expect(
        after,
        """
        %1: f64 = mul %c, %c
        for %i in range(0, 100, 1):
          %2: f64 = load %x.data[0]
          %3: f64 = add %2, %1
          store %y.data[0], %3
        return
        """,
    )


def test_hoist_invariants_leaves_a_guarded_division_and_what_the_loop_changes():
    @ob.kernel(checked=False, wraparound=False)
    def guarded(x, c, k):
        for i in range(100):
            if x[i] > 0:
                x[0] = 1 / c
            k = k * 3
        return k

    assert leaves_alone("hoist_invariants", guarded)


def test_keep_live_blocks_names_only_those_that_are_used_later():
    @ob.kernel(checked=False)
    def chained(x, n):
        first = np.empty(n)
        first[0] = 1
        second = np.empty(n)
        second[0] = first[0]
        third = np.empty(n)
        third[0] = second[0]
        x[0] = third[0]

    before, after = around("keep_live_blocks", chained)
    expect(before, "%1: ptr = acquire %2\n%3: ptr = acquire %2\n%4: ptr = acquire %2", only="acquire")
    expect(after, "%1: ptr = acquire %2\n%3: ptr = acquire %2, %1\n%4: ptr = acquire %2, %3", only="acquire")


def test_keep_live_blocks_keeps_one_that_a_later_turn_of_a_loop_uses():
    @ob.kernel(checked=False)
    def repeated(x, n):
        first = np.empty(n)
        first[0] = 1
        for i in range(n):
            x[i] = first[0]
            second = np.empty(n)
            second[0] = 2
            x[i] += second[0]

    after = around("keep_live_blocks", repeated)[1]
    expect(after, "\n%1: ptr = acquire %2\n  %3: ptr = acquire %2, %1", only="acquire")


def test_share_readings_keeps_one_between_pieces_of_work():
    @ob.kernel(checked=False, wraparound=False)
    def timed(counts):
        with ob.region("both"):
            with ob.region("first"):
                counts[0] = 1
            with ob.region("second"):
                counts[1] = ob.clock()

    def outline(kernel):
        return " ".join(type(node).__name__ for node in kernel.body if isinstance(node, ir.Clock | ir.Store))

    before = front_end(timed, is_timed=True)
    assert outline(before) == "Clock Clock Store Clock Clock Clock Store Clock Clock"
    assert outline(share_readings(before)) == "Clock Store Clock Clock Store Clock"


def test_wrap_remainders_that_stay_near_their_period():
    @ob.kernel
    def ring(y, x, k):
        n = len(x)
        for j in ob.parallel(n):
            y[j] = x[(j - 1 + n) % n] + x[(j + 1) % n] + x[(j + k) % n] + x[(j + 5) % n]

    before, after = (re.findall(r"\b(?:mod|rem|wrap)\b", text) for text in around("wrap_remainders", ring))
    assert (before, after) == (["rem", "rem", "mod", "rem"], ["wrap", "wrap", "mod", "rem"])
