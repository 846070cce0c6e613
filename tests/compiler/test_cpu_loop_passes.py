"""The IR before and after the CPU's passes over loops and tasks."""

import math
import re

from compiler.ir_support import around, expect, leaves_alone

import outboard as ob

unchecked = ob.kernel(checked=False, wraparound=False)
LOOPS = "parallel|teams|lanes|tasks|for |loop"
ACCESSES = "load|store|atomic"


def loops_in(text):
    return re.findall(r"(?m)^ *(parallel|teams|lanes|for) ", text)


@unchecked
def total(x):
    s = 0.0
    for i in ob.parallel(len(x)):
        s += x[i]
    return s


def test_expand_powers_that_stay_within_4_ulp():
    @unchecked
    def powers(c):
        return c**-1.5, c**-4.5, 2**c

    before, after = (re.findall("pow|sqrt|div|exp2", text) for text in around("expand_powers", powers))
    assert (before, after) == (["pow"] * 3, ["sqrt", "div", "pow", "exp2"])


def test_widen_ranges_along_rows_and_not_down_columns():
    @ob.kernel
    def doubling(a, b):
        for i in ob.parallel(len(a)):
            for j in range(a.shape[1]):
                a[i, j] = 2 * b[i, j]
        for j in ob.parallel(a.shape[1]):
            for i in range(len(a)):
                a[i, j] = 2 * b[i, j]

    before, after = map(loops_in, around("widen_ranges", doubling))
    assert before == ["parallel", "for"] * 2
    assert after == ["teams", "lanes", "for", "parallel", "for"]


def test_widen_ranges_leaves_a_recurrence_a_float_sum_and_a_search():
    @ob.kernel
    def serial(x, y, n):
        s = 0.0
        for j in range(1, n):
            x[j] = x[j - 1] + y[j]
        for j in range(n):
            s += x[j]
        for j in range(n):
            if x[j] > s:
                break
            y[j] = s

    assert leaves_alone("widen_ranges", serial)


def test_distribute_gives_each_task_a_partial_sum():
    before, after = around("distribute", total)
    expect(
        before,
        """
        declare $s: f64
        $s = 0.0
        parallel %i < %1, add into $s:
          %2: f64 = load %x.data[%i]
          reduce $s with %2
        %3: f64 = $s
        """,
        only=rf"{LOOPS}|{ACCESSES}|\$s",
    )
    expect(
        after,
        """
        declare $s: f64
        $s = 0.0
        tasks %1 < %2, 0 bytes at %3:
          declare $s.2: f64
          $s.2 = -0.0
          lanes %4 < %5, add into $s.2:
            %6: f64 = load %x.data[%7]
            reduce $s.2 with %6
          %8: f64 = $s.2
          store %9[%1], %8
        for %10 in range(0, %2, 1):
          %11: f64 = load %9[%10]
          %12: f64 = $s
          $s = %13
        %14: f64 = $s
        """,
        only=rf"{LOOPS}|{ACCESSES}|\$s",
    )


def test_distribute_keeps_every_loops_partial_results_in_one_block():
    @unchecked
    def moments(x):
        mean, spread = 0.0, 0.0
        for i in ob.parallel(len(x)):
            mean += x[i]
        for i in ob.parallel(len(x)):
            spread += x[i] - mean
        return spread

    expect(around("limit_stack", moments)[1], "%1: ptr = allocate 8192", only="allocate")


def test_distribute_takes_no_lock_in_a_single_task():
    @unchecked
    def histogram(counts, keys):
        for i in ob.parallel(len(keys)):
            counts[keys[i]] += 1

    before, after = around("distribute", histogram)
    expect(
        before,
        """
        parallel %i < %1:
          %2: i64 = atomic add %counts.data[%3], 1 (implied)
        """,
        only=f"{LOOPS}|atomic|if |else",
    )
    expect(
        after,
        """
        tasks %1 < %2, 0 bytes at %3:
          if %4:
          lanes %5 < %6:
            if %7:
              %8: i64 = unlocked atomic add %counts.data[%9], 1 (implied)
            else:
              %10: i64 = atomic add %counts.data[%9], 1 (implied)
        for %11 in range(0, %2, 1):
        """,
        only=f"{LOOPS}|atomic|if |else",
    )


@unchecked
def halving(x, y):
    for i in ob.parallel(len(x)):
        left, steps = x[i], 0
        while left > 1:
            left, steps = left / 2, steps + 1
        y[i] = steps


def test_sink_variables_that_only_the_loop_uses():
    before, after = around("sink_variables", halving)
    expect(
        before,
        """
        declare $left: f64
        declare $steps: i64
        block @break:
          loop:
        """,
        only="declare .(left|steps)|block|loop",
    )
    expect(
        after,
        """
        declare $steps: i64
        block @break:
          declare $left: f64
          loop:
        """,
        only="declare .(left|steps)|block|loop",
    )


def test_refill_a_long_while_loop():
    @unchecked
    def wandering(x, y):
        for i in ob.parallel(len(x)):
            left = x[i]
            while left > 1:
                left = math.exp(math.sin(math.cos(math.log(left)))) - 1
            y[i] = left

    before, after = around("refill", wandering)
    expect(
        before,
        """
        lanes %1 < %2:
          %3: f64 = load %x.data[%4]
            loop:
                exit @break
              %5: f64 = exp %6
          store %y.data[%4], %7
        """,
        only=rf"lanes|loop|exit|{ACCESSES}|exp|\$item.* = ",
    )
    expect(
        after,
        """
        lanes %1 < 16 (refilled):
              %2: f64 = load %x.data[%3]
              $ended, $item = false, %1
              loop:
                    %4: f64 = exp %5
                  store %y.data[%6], %7
                    exit @done
                  %8: f64 = load %x.data[%9]
                  $ended, $item = false, %10
        """,
        only=rf"lanes|loop|exit|{ACCESSES}|exp|\$item.* = ",
    )


def test_suspend_the_last_lanes_of_an_uneven_loop():
    @unchecked
    def wandering(x, y):
        for i in ob.parallel(len(x), uneven=True):
            left = x[i]
            if left < 9:
                while left > 1:
                    left = math.exp(math.sin(math.cos(math.log(left)))) - 1
            y[i] = left

    before, after = around("suspend", wandering)
    only = rf"lanes|loop|exit|{ACCESSES}|exp|occupancy|\$at = "
    expect(
        before,
        """
        lanes %1 < %2 (uneven):
          %3: f64 = load %x.data[%4]
              loop:
                  exit @break
                %5: f64 = exp %6
          store %y.data[%4], %7
        """,
        only=only,
    )
    expect(
        after,
        """
        lanes %1 < 8 (uneven, refilled):
            $item, $at = %1, 0
            loop:
                exit @done
                  %2: f64 = load %x.data[%3]
                    $at = %4
                    loop:
                        exit @break
                      %5: f64 = exp %6
                      %7: i64 = occupancy
                        $at = 1
                        exit @round
                store %y.data[%8], %9
        """,
        only=only,
    )


def test_refill_leaves_a_short_step():
    assert leaves_alone("refill", halving)


def test_hoist_checks_of_neighbours_out_of_lanes():
    @ob.kernel
    def previous(x, y):
        for i in ob.parallel(len(y)):
            y[i] = x[i - 1]

    before, after = around("hoist_checks", previous)
    expect(
        before,
        """
        lanes %1 < %2:
          %3: i64 = wrap %4, %x.shape0
          check 0 <= %3 < %x.shape0
          %5: f64 = load %x.data[%3]
        """,
        only="lanes|versioned|within|wrap|check|load",
    )
    expect(
        after,
        """
        lanes %1 < %2:
          versioned:
            %3: i64 = wrap %4, %x.shape0
            check 0 <= %3 < %x.shape0
            %5: f64 = load %x.data[%3]
          within %6 to %7:
            %8: f64 = load %x.data[%9]
        """,
        only="lanes|versioned|within|wrap|check|load",
    )


def test_hoist_checks_out_of_a_serial_loop():
    @ob.kernel
    def first(x, n):
        for i in range(n):
            x[i] = 1
            ob.atomic_add(x, i, 1)  # which keeps the loop off vectors

    before, after = around("hoist_checks", first)
    expect(
        before,
        """
        for %i in range(0, %n, 1):
          check %i < %x.shape0
          store %x.data[%i], 1.0
        """,
        only="sub|le 0|if |else|for |check|store",
    )
    expect(
        after,
        """
        %1: i64 = sub %x.shape0, %n
        %2: bool = le 0, %1
        if %3:
          for %i in range(0, %n, 1):
            store %x.data[%i], 1.0
        else:
          for %i.2 in range(0, %n, 1):
            check %i.2 < %x.shape0
            store %x.data[%i.2], 1.0
        """,
        only="sub|le 0|if |else|for |check|store",
    )


def test_hoist_checks_guards_neighbours_from_memory_once():
    @ob.kernel
    def slopes(x, keys):
        s = 0.0
        for i in ob.parallel(len(keys)):
            k = keys[i]
            s += x[k + 1] - x[k]
        return s

    expect(
        around("hoist_checks", slopes)[1],
        """
        versioned:
          %1: i64 = wrap %2, %x.shape0
          check 0 <= %1 < %x.shape0
          %3: i64 = wrap %4, %x.shape0
          check 0 <= %3 < %x.shape0
        within 0 to %5:
          guard 0 <= %6 < %7
        """,
        only="versioned|within|wrap|check|guard",
    )


def test_hoist_checks_puts_no_guard_after_an_effect():
    @ob.kernel
    def gather(x, keys):
        s = 0.0
        for i in ob.parallel(len(keys)):
            keys[i] += 1
            s += x[keys[i]]
        return s

    assert leaves_alone("hoist_checks", gather)


def test_poll_interrupts_between_strips():
    @ob.kernel
    def counting(n, k):
        for i in range(n):
            k = -k ^ i
        return k

    before, after = around("poll_interrupts", counting)
    expect(
        before,
        """
        for %i in range(0, %n, 1):
          %1: i64 = xor %2, %i
        """,
        only=f"{LOOPS}|exit|poll|xor",
    )
    expect(
        after,
        """
        loop:
          for %i in range(%1, %2, 1):
            %3: i64 = xor %4, %i
            exit @done
          poll
        """,
        only=f"{LOOPS}|exit|poll|xor",
    )


def test_poll_interrupts_in_a_nest_of_short_loops():
    @ob.kernel
    def counting(k):
        for a in range(1000):
            for b in range(1000):
                for c in range(1000):
                    k ^= a + b + c
        return k

    lines = [line.strip() for line in around("poll_interrupts", counting)[1].splitlines()]
    assert lines[lines.index("poll") - 1] == "for %a in range(0, 1000, 1):"


def test_poll_interrupts_leaves_a_short_loop():
    @ob.kernel
    def counting(k):
        for i in range(100):
            k ^= i
        return k

    assert leaves_alone("poll_interrupts", counting)


def test_limit_stack_moves_only_the_large_block():
    @unchecked
    def tables(k):
        large, small = ob.local(2000, float), ob.local(40, float)
        large[k] = small[k] = 1
        return large[0] + small[0]

    before, after = around("limit_stack", tables)
    expect(
        before,
        """
        %1: ptr = allocate 16000 (zeroed)
        %2: ptr = allocate 320 (zeroed)
        """,
        only="allocate",
    )
    expect(
        after,
        """
        %1: ptr = allocate 16000 (zeroed, on_heap)
        %2: ptr = allocate 320 (zeroed)
        """,
        only="allocate",
    )


def test_widen_turns_that_walk_down_columns():
    @ob.kernel
    def eliminating(a, k):
        for j in range(k + 1, a.shape[1]):
            a[1:, j] -= a[0, j] * 2

    before, after = map(loops_in, around("widen_turns", eliminating))
    assert (before, after) == (["for", "teams"], ["parallel", "for", "for", "teams"])


def test_widen_turns_leaves_rows_and_turns_that_need_each_other():
    @ob.kernel
    def others(a, x, y):
        for i in range(len(a)):
            x[i] = a[i].sum()
        for j in range(1, a.shape[1]):
            y[j] = y[j - 1] + a[:, j].sum()

    before, after = map(loops_in, around("widen_turns", others))
    assert before == after


def test_inline_statements_only_in_a_serial_loop():
    @ob.kernel
    def sums(a, x):
        for i in range(len(a)):
            x[i] = a[i, :i].sum()
        x *= 2

    before, after = map(loops_in, around("inline_statements", sums))
    assert (before, after) == (["for", "parallel", "parallel"], ["for", "lanes", "parallel", "parallel"])


def test_peel_edges_so_that_the_middle_has_no_wraps():
    @ob.kernel
    def ring(y, x):
        for j in range(len(x)):
            y[j] = x[j - 2] + x[(j + 2) % len(x)]

    before, after = around("peel_edges", ring)
    assert [part.count("wrap") for part in re.split(r"(?m)^for ", before)[1:]] == [3]
    assert [part.count("wrap") for part in re.split(r"(?m)^for ", after)[1:]] == [3, 0, 3]


def test_carry_stores_unless_another_argument_is_written_in_between():
    @unchecked
    def two(y, x):
        for i in range(1, len(x)):
            x[i] = x[i - 1] / 3
            y[i] = y[i - 1] / 3

    @unchecked
    def one(y, x):
        for i in range(1, len(x)):
            y[i] = y[i - 1] / 3 + x[i]

    assert leaves_alone("carry_stores", two)
    before, after = around("carry_stores", one)
    assert "stored" not in before and re.search(r"if .*\n +%\d+.* load .*\n +.*stored", after)
