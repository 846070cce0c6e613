"""The IR before and after the passes that drop checks, refuse races and protect updates."""

import pytest
from compiler.ir_support import around, expect, history, leaves_alone

import outboard as ob
from outboard.compiler.diagnostics import Refusal

CARE = "check|wrap|fail"
UPDATES = "parallel|teams|lanes|update|atomic|if |else|for |loop"


def test_drop_proved_checks_of_a_loop_over_an_array():
    @ob.kernel
    def differences(x):
        total = 0.0
        for i in range(1, len(x)):
            total += x[i - 1] + x[i % len(x)]
        return total

    before, after = around("drop_proved_checks", differences)
    expect(
        before,
        """
        %1: i64 = wrap %2, %x.shape0
        check 0 <= %1 < %x.shape0
        %3: f64 = load %x[%1]
          fail #1
        %4: i64 = mod %i, %x.shape0
        %5: i64 = wrap %4, %x.shape0
        check 0 <= %5 < %x.shape0
        %6: f64 = load %x[%5]
        """,
        only=CARE + "|mod|rem|load",
    )
    expect(
        after,
        """
        %1: f64 = load %x[%2]
        %3: i64 = rem %i, %4
        %5: f64 = load %x[%3]
        """,
        only=CARE + "|mod|rem|load",
    )


def test_drop_proved_checks_keeps_the_first_of_two_and_the_side_in_doubt():
    @ob.kernel
    def twice(x, y, k):
        for i in ob.parallel(len(x)):
            y[i] = x[k] + x[k]

    before, after = around("drop_proved_checks", twice)
    expect(
        before,
        """
        %1: i64 = wrap %k, %x.shape0
        check 0 <= %1 < %x.shape0
        check 0 <= %1 < %x.shape0
        %2: i64 = wrap %i, %y.shape0
        check 0 <= %2 < %y.shape0
        """,
        only=CARE,
    )
    expect(
        after,
        """
        %1: i64 = wrap %k, %x.shape0
        check 0 <= %1 < %x.shape0
        check %i < %y.shape0
        """,
        only=CARE,
    )


@ob.kernel(wraparound=False)
def after_an_equality(x, k):
    if k == 0:
        pass
    elif k >= 0:
        x[k] = 1


@ob.kernel(wraparound=False)
def one_too_far(x):
    for i in range(len(x)):
        x[i + 1] = 1


@ob.kernel(wraparound=False)
def guarded_by_a_sum_that_may_overflow(x, k):
    if k >= 0:
        if k + 1 < len(x):
            x[k] = 1


@ob.kernel(wraparound=False)
def after_a_loop_that_may_be_empty(x, n, k):
    for _ in range(n):
        if k < 0 or k >= len(x):
            return
    x[k] = 1


@ob.kernel(wraparound=False)
def counting_down_from_the_length(x):
    for i in range(len(x), 0, -1):
        x[i] = 1


@pytest.mark.parametrize(
    "kernel",
    [
        after_an_equality,
        one_too_far,
        guarded_by_a_sum_that_may_overflow,
        after_a_loop_that_may_be_empty,
        counting_down_from_the_length,
    ],
)
def test_drop_proved_checks_keeps_one_that_can_fail(kernel):
    assert [text.count("check") for text in around("drop_proved_checks", kernel)] == [1, 1]


def test_drop_proved_checks_truncates_only_what_cannot_be_negative():
    @ob.kernel
    def halves(counts):
        for i in range(len(counts)):
            counts[i] = (i - 1) // 3 + i // 5

    after = around("drop_proved_checks", halves)[1]
    expect(after, "%1: i64 = floor_div %2, 3\n%3: i64 = quot %i, 5", only="floor_div|quot")


def test_refuse_races_between_neighbours():
    @ob.kernel
    def shifting(x):
        for i in ob.parallel(len(x) - 1):
            x[i + 1] = x[i]

    with pytest.raises(Refusal, match="one item writes an element of `x` that another reads"):
        history(shifting)


def test_refuse_races_passes_disjoint_pairs_unchanged():
    @ob.kernel
    def pairs(x):
        for i in ob.parallel(len(x) // 2):
            x[2 * i + 1] = x[2 * i]

    assert leaves_alone("refuse_races", pairs)


def test_protect_updates_that_items_may_share():
    @ob.kernel
    def histogram(counts, keys, y):
        for i in ob.parallel(len(keys)):
            counts[keys[i]] += 1
            y[i] += 1

    before, after = around("protect_updates", histogram)
    expect(
        before,
        """
        parallel %i < %1:
          update %counts[%2], %3
          update %y[%i], %4
        """,
        only=UPDATES,
    )
    expect(
        after,
        """
        parallel %i < %1:
          %2: i64 = atomic add %counts[%3], 1 (implied)
          update %y[%i], %4
        """,
        only=UPDATES,
    )


def test_protect_updates_with_a_compare_and_swap():
    @ob.kernel(checked=False)
    def product(x, y):
        for i in ob.parallel(len(x)):
            y[0] *= x[i]

    before, after = around("protect_updates", product)
    expect(
        before,
        """
        %1: f64 = load %y[0]
        %2: f64 = load %x[%i]
        %3: f64 = mul %1, %2
        update %y[0], %3
        """,
        only="load|mul|update",
    )
    expect(
        after,
        """
        %1: f64 = load %y[0]
        %2: f64 = load %x[%i]
        declare $seen: f64
        $seen = %1
          loop:
            %3: f64 = $seen
            %4: f64 = atomic cas %y[0], %3, %5 (implied)
              exit @done
            $seen = %4
        """,
        only=r"load|loop|\$seen|atomic|update|exit",
    )


def test_protect_updates_only_if_a_test_of_the_sizes_fails():
    @ob.kernel(wraparound=False)
    def rows(x, n, m, k):
        for i, j in ob.parallel(n, m):
            x[i * k + j] += 1

    before, after = around("protect_updates", rows)
    expect(
        before,
        """
        parallel %i, %j < %1, %2:
          update %x[%3], %4
        """,
        only=UPDATES,
    )
    expect(
        after,
        """
        parallel %i, %j < %1, %2:
          if %3:
            update %x[%4], %5
          else:
            %6: f64 = atomic add %x[%4], 1.0 (implied)
        """,
        only=UPDATES,
    )


def test_protect_updates_of_two_numbers_by_running_the_items_in_order():
    @ob.kernel
    def turning(z, keys):
        for i in ob.parallel(len(keys)):
            z[0, keys[i]] *= 1j

    before, after = around("protect_updates", turning)
    expect(
        before,
        """
        parallel %i < %1:
          update %z[0, %2], %3
          update %z[0, %2].1, %4
        """,
        only=UPDATES,
    )
    expect(
        after,
        """
        for %1 in range(0, %2, 1):
          update %z[0, %3], %4
          update %z[0, %3].1, %5
        """,
        only=UPDATES,
    )


def test_protect_updates_of_a_loop_made_serial_from_the_teams_around_it():
    @ob.kernel
    def turning(z, keys, counts):
        for t in ob.teams(len(z)):
            for j in ob.lanes(len(keys)):
                z[t, keys[j]] *= 1j
                counts[keys[j]] += 1

    expect(
        around("protect_updates", turning)[1],
        """
        teams %t < %1, 0 bytes at %2:
          for %3 in range(0, %4, 1):
            update %z[%t, %5], %6
            update %z[%t, %5].1, %7
            %8: i64 = atomic add %counts[%9], 1 (implied)
        """,
        only=UPDATES,
    )


def test_protect_updates_between_lanes_without_a_lock():
    @ob.kernel
    def row_sums(a, y):
        for t in ob.teams(len(a)):
            for j in ob.lanes(a.shape[1]):
                y[t] += a[t, j]

    expect(
        around("protect_updates", row_sums)[1],
        """
        teams %t < %1, 0 bytes at %2:
          lanes %j < %3:
            %4: f64 = unlocked atomic add %y[%t], %5 (implied)
        """,
        only=UPDATES,
    )


def test_protect_updates_whose_indices_meet_by_overflow():
    @ob.kernel(wraparound=False)
    def wrapping(x, n):
        for i in ob.parallel(n):
            if i % 4 == 0:
                x[i * 2**62] += 1

    assert "atomic add" in around("protect_updates", wrapping)[1]


@ob.kernel
def by_digits(x, n, m):
    for i in ob.parallel(n):
        for j in range(m):
            x[i * m + j] += 1


@ob.kernel
def by_quotient_and_remainder(a):
    for i in ob.parallel(len(a) * 3):
        a[i // 3, i % 3] += 1


@ob.kernel
def through_a_view(a):
    for i in ob.parallel(len(a)):
        row = a[i]
        row[0] += 1


@ob.kernel
def in_pairs(x, n):
    for i in ob.parallel(n):
        x[2 * i] += 1
        x[2 * i + 1] -= 1


@pytest.mark.parametrize("kernel", [by_digits, by_quotient_and_remainder, through_a_view, in_pairs])
def test_protect_updates_leaves_those_that_are_apart(kernel):
    assert leaves_alone("protect_updates", kernel)


def test_settle_slices_that_the_loop_keeps_inside():
    @ob.kernel
    def windows(x):
        for i in range(len(x) - 40):
            x[i] = x[i : i + 40].sum() + x[i : i + 42].sum()

    before, after = around("settle_slices", windows)
    assert "< 40," not in before
    assert [line.partition(" < ")[2][:3] == "40," for line in after.splitlines() if "parallel" in line] == [True, False]
