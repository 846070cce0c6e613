"""The IR before and after the CPU's passes over vectors, for registers of 32 bytes."""

import math

import pytest
from compiler.ir_support import around, excerpt, expect, leaves_alone

import outboard as ob

unchecked = ob.kernel(checked=False, wraparound=False)
ACCESSES = "load|store|atomic"
SETTING = r"declare \$best|best\S* = |else"


@unchecked
def one_vector(x, y):
    for _ in ob.teams(1):
        for j in ob.lanes(8):
            y[j] = -x[j]


def test_vectorise_whole_vectors_and_a_masked_rest():
    @unchecked
    def negated(x, y):
        for _ in ob.teams(1):
            for i in ob.lanes(len(x)):
                y[i] = -x[i]

    before, after = around("vectorise", negated)
    expect(
        before,
        """
        lanes %i < %1:
          %2: f64 = load %x.data[%i]
          %3: f64 = neg %2
          store %y.data[%i], %3
        """,
        only=f"lanes|neg|{ACCESSES}",
    )
    expect(
        after,
        """
        for %1 in range(0, %2, 8):
          %3: f64x8 = vector load %4
          %5: f64x8 = neg %3
          vector store %6, %5
        if %7:
          %8: f64x8 = vector load %9, %10 (masked)
          %11: f64x8 = neg %8
          vector store %12, %11, %10 (masked)
        """,
        only=f"lanes|, 8\\):|if |neg|{ACCESSES}",
    )


def test_vectorise_masks_a_branch_and_keeps_a_uniform_load_behind_it():
    @unchecked
    def positive(x, y, k):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                if x[j] > 0:
                    y[j] = x[k]

    before, after = around("vectorise", positive)
    expect(
        before,
        """
        lanes %j < 8:
          %1: f64 = load %x.data[%j]
          %2: bool = lt 0.0, %1
          if %2:
            %3: f64 = load %x.data[%k]
            store %y.data[%j], %3
        """,
        only=f"lanes|if |any| lt |splat|{ACCESSES}",
    )
    expect(
        after,
        """
        %1: f64x8 = vector load %2
        %3: f64x8 = splat 0.0
        %4: b64x8 = lt %3, %1
        %5: bool = any %4
        if %5:
          %6: f64 = load %x.data[%k]
          %7: f64x8 = splat %6
          vector store %8, %7, %4 (masked)
        """,
        only=f"lanes|if |any| lt |splat|{ACCESSES}",
    )
    assert around("simplify", positive, run=2)[1].count("for ") < after.count("for ")


def test_vectorise_narrows_only_a_product_of_halves():
    @unchecked
    def products(keys, counts):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                counts[j] = ((keys[j] & 0xFFFFFFFF) * 7) ^ (keys[j] * 9)

    expect(
        around("vectorise", products)[1],
        """
        %1: i64x8 = low_product %2, %3
        %4: i64x8 = mul %5, %6
        """,
        only="x8 = (mul|low_product)",
    )


def test_vectorise_makes_one_atomic_of_those_on_one_element():
    @unchecked
    def tally(x, y, keys, counts):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                if x[j] > 0:
                    ob.atomic_max(y, 0, x[j])
                    keys[j] = ob.atomic_add(counts, 0, 1)
                    x[j] = ob.atomic_add(y, 1, 1)  # each old value has a rounding of its own

    lines = excerpt(around("vectorise", tally)[1], "atomic").splitlines()
    assert ["scattered" in line for line in lines] == [False, False, True]


def test_spare_blends_of_a_choice_that_is_only_copied():
    @unchecked
    def walking(x, y, n):
        for i in ob.parallel(len(x)):
            best = 0.0
            for k in range(n):
                if x[k] > y[i]:
                    best = math.sin(x[k])
            y[i] = best

    before, after = around("spare_blends", walking)
    expect(
        before,
        """
        declare $best: f64
        $best = 0.0
          declare $best.2: f64
            $best.2 = %1
          else:
            $best.2 = %2
          $best = %3
        """,
        only=SETTING,
    )
    expect(
        after,
        """
        declare $best: f64
        $best = 0.0
            $best = %1
        """,
        only=SETTING,
    )


def test_spare_blends_keeps_a_choice_that_is_also_used_and_starts_it_with_the_old_value():
    @unchecked
    def walking(x, y, n):
        for i in ob.parallel(len(y)):
            best = 0.0
            for k in range(n):
                if x[k] > y[i]:
                    best = math.sin(x[k])
                y[i] = best

    expect(
        around("spare_blends", walking)[1],
        """
        declare $best: f64
        $best = 0.0
          declare $best.2: f64
          $best.2 = %1
            $best.2 = %2
          $best = %3
        """,
        only=SETTING,
    )


def test_spare_blends_leaves_a_loop_without_a_branch():
    assert leaves_alone("spare_blends", one_vector)


def test_merge_atomics_under_one_mask():
    @unchecked
    def tally(x, y, counts):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                if x[j] > 0:
                    ob.atomic_add(y, j, 1)
                    ob.atomic_add(counts, j, 1)

    before, after = around("merge_atomics", tally)
    expect(
        before,
        """
        %1: f64x8 = scattered atomic add %y.data, 8, %2, %3, %4 (masked)
        %5: i64x8 = scattered atomic add %counts.data, 8, %2, %6, %4 (masked)
        """,
        only="atomic|bit",
    )
    expect(
        after,
        """
        %1: i64 = bits %2
            %3: i64 = lowest_bit %4
            %5: f64 = atomic add %6[0], %7
            %8: i64 = atomic add %9[0], %10
        """,
        only="atomic|bit",
    )


def test_merge_atomics_leaves_one_whose_old_value_is_used():
    @unchecked
    def tickets(x, keys, counts):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                if x[j] > 0:
                    keys[j] = ob.atomic_add(counts, j, 1)

    assert leaves_alone("merge_atomics", tickets)


@pytest.mark.parametrize(("reads", "waits"), [(False, True), (True, False)])
def test_unlocked_additions_wait_unless_the_loop_reads_their_array(reads, waits):
    @unchecked
    def tally(x, y, keys):
        for _ in ob.teams(1):
            for j in ob.lanes(len(x)):
                if x[j] > 0:
                    ob.atomic_add(y, keys[j], x[j], team_only=True)
                    if reads:
                        x[j] = y[keys[j]]

    assert ("$waiting" in str(around("merge_atomics", tally)[1])) == waits


def test_split_vectors():
    before, after = around("split_vectors", one_vector)
    expect(
        before,
        """
        %1: f64x8 = vector load %x.data
        %2: f64x8 = neg %1
        vector store %y.data, %2
        """,
        only="vector|neg",
    )
    expect(
        after,
        """
        %1: f64x4 = vector load %x.data
        %2: f64x4 = vector load %3
        %4: f64x4 = neg %1
        %5: f64x4 = neg %2
        vector store %y.data, %4
        vector store %6, %5
        """,
        only="vector|neg",
    )


def test_eliminate_dead_code_drops_the_half_of_a_vector_that_a_failure_does_not_show():
    @ob.kernel
    def refusing(keys, k):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                assert k, f"{j * j}"

    before, after = around("eliminate_dead_code", refusing)
    expect(
        before,
        """
        %1: i64x4 = lane 0
        %2: i64x4 = lane 4
        %3: i64x4 = splat 0
        %4: i64x4 = add %1, %3
        %5: i64x4 = add %2, %3
        %6: i64x4 = mul %4, %4
        %7: i64x4 = mul %5, %5
        fail #0 %8
        """,
        only="x4|fail",
    )
    expect(
        after,
        """
        %1: i64x4 = lane 0
        %2: i64x4 = splat 0
        %3: i64x4 = add %1, %2
        %4: i64x4 = mul %3, %3
        fail #0 %5
        """,
        only="x4|fail",
    )


def test_group_gathers_of_a_complex_number():
    @unchecked
    def picking(y, z, keys):
        for _ in ob.teams(1):
            for j in ob.lanes(4):
                picked = z[0, keys[j]]
                y[j] = picked.real * picked.imag

    before, after = around("group_gathers", picking)
    expect(
        before,
        """
        %1: f64x4 = scattered load %z.data, 16, %2
        %3: f64x4 = scattered load %4, 16, %2
        """,
        only="scattered",
    )
    expect(
        after,
        """
        %1: f64x4 = scattered load %z.data, 16, %2, as 0 of a group
        %3: f64x4 = scattered load %4, 16, %2, as 1 of a group
        """,
        only="scattered",
    )


@unchecked
def columns_apart(y, a, keys):
    for j in ob.parallel(len(y)):
        k = keys[j]
        y[j] = a[k, 0] * a[k, 2]


@unchecked
def store_between(y, a, keys):
    for j in ob.parallel(len(y)):
        k = keys[j]
        y[j] = a[k, 0]
        y[j] *= a[k, 1]


@pytest.mark.parametrize("kernel", [columns_apart, store_between])
def test_group_gathers_leaves_the_others(kernel):
    assert "scattered load" in around("group_gathers", kernel)[0] and leaves_alone("group_gathers", kernel)


def test_group_gathers_of_a_row_under_a_mask():
    @unchecked
    def picking(y, a, keys):
        for _ in ob.teams(1):
            for j in ob.lanes(4):
                key = keys[j]
                if key >= 0:
                    y[j] = a[0, 2 * key] * a[0, 2 * key + 1]

    assert around("group_gathers", picking)[1].count("of a group") == 2


def words(text):
    """The vector statements, each by its operation alone."""
    lines = excerpt(text, "vector|x4 = (mul|add)").splitlines()
    return " ".join(line.replace("vector ", "").split("= ")[-1].split()[0] for line in lines)


def test_schedule_finishes_one_register_before_the_next():
    @unchecked
    def squares(a, y):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                s = y[j]
                for row in range(10):
                    value = a[row, j]
                    s += value * value
                y[j] = s

    before, after = around("schedule", squares)
    assert words(before) == "load load " + "load load mul mul add add " * 10 + "store store"
    assert words(after) == ("load mul load add " + "load mul add " * 9) * 2 + "store store"


def test_schedule_leaves_a_short_run():
    assert leaves_alone("schedule", one_vector)


def squares_of(rows):
    @unchecked
    def squares(a, y):
        for _ in ob.teams(1):
            for j in ob.lanes(8):
                s = y[j]
                for row in range(rows):
                    for column in range(4):
                        value = a[row, 8 * column + j]
                        s += value * value
                y[j] = s

    return squares


def test_pin_loads_that_are_used_twice():
    before, after = around("pin_loads", squares_of(8))
    assert "pinned" not in before and after.replace(" (pinned)", "") == before
    assert (after.count("vector load"), after.count("(pinned)")) == (66, 64)


def test_pin_loads_leaves_a_kernel_with_few():
    assert leaves_alone("pin_loads", squares_of(7))


def test_share_functions_only_where_there_are_many_copies():
    @unchecked
    def waves(x):
        for i in ob.parallel(len(x)):
            v = x[i]
            for k in range(16):
                v = math.sin(v + k)
            x[i] = math.exp(v)

    before, after = around("share_functions", waves)
    assert "called" not in before
    assert {line.split()[3] for line in after.splitlines() if "called" in line} == {"sin"}
