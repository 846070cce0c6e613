"""The IR before and after the passes that turn a stage into the code of a GPU's thread."""

import pytest
from compiler.ir_support import around, excerpt, expect, leaves_alone

import outboard as ob

unchecked = ob.kernel(checked=False, wraparound=False)


def test_guard_team_writes_and_broadcast_their_result():
    @unchecked
    def appending(a, counts, n):
        for _ in ob.teams(n):
            row = ob.atomic_add(counts, 0, 1)
            for j in ob.lanes(8):
                a[row, j] = 1

    before, after = around("guard_team_writes", appending, "cuda")
    expect(
        before,
        """
        declare
        teams %_ < %1, 0 bytes at %2:
          %3: ptr = offset %2, %4
          %5: i64 = atomic add %6[0], 1
          lanes %j < 8:
            %7: i64 = mul %5, %8
            %9: i64 = add %7, %j
            store %10[%9], 1.0
        """,
    )
    expect(
        after,
        """
        declare
        teams %_ < %1, 0 bytes at %2:
          %3: ptr = offset %2, %4
          %5: ptr = allocate 8
          single thread:
            %6: i64 = atomic add %7[0], 1
            store %5[0], %6
          %8: i64 = load %5[0]
          lanes %j < 8:
            %9: i64 = mul %8, %10
            %11: i64 = add %9, %j
            store %12[%11], 1.0
        """,
    )


@unchecked
def copying(a, b):
    for t in ob.teams(len(a)):
        first = a[t, 0]
        for j in ob.lanes(a.shape[1]):
            b[t, j] = first


def test_guard_team_writes_lets_every_thread_read():
    assert leaves_alone("guard_team_writes", copying, "cuda")


@unchecked
def filling(x):
    for i in ob.parallel(len(x)):
        x[i] = 1


def test_map_to_threads_strides_over_the_grid():
    before, after = around("map_to_threads", filling, "cuda")
    expect(
        before,
        """
        declare
        parallel %i < %1:
          store %2[%i], 1.0
        """,
    )
    expect(
        after,
        """
        %1: i64 = thread
        %2: i64 = team_size
        %3: i64 = team
        %4: i64 = team_count
        declare
        %5: i64 = load %status[0] (private)
        %6: bool = eq %5, 0
        %7: bool = eq %5, %ticket
        %8: bool = or %6, %7
        if %8:
          divergent:
            %9: i64 = mul %3, %2
            %10: i64 = add %9, %1
            %11: i64 = mul %4, %2
            block @failed:
              for %i in range(%10, %items, %11):
                store %12[%i], 1.0
                %one_round: bool = fact one_round
                if %one_round:
                  exit @failed
          %13: bool = eq %1, 0
          divergent (single_thread):
            if %13:
        """,
    )
    expect(
        around("simplify", filling, "omp", run=2)[1],
        """
        divergent:
          for %i in range(%1, %items, %2):
        """,
        only="block|divergent|for ",
    )


def test_map_to_threads_shuffles_only_where_there_are_warps():
    @unchecked
    def total(x):
        s = 0.0
        for i in ob.parallel(len(x)):
            s += x[i]
        return s

    expect(
        around("map_to_threads", total, "cuda")[1],
        """
        %1: ptr = allocate 64
          %2: f64 = shuffle %3, i32(32)
        %4: f64 = shuffle %5, i32(16)
        %6: f64 = shuffle %7, i32(8)
        %8: f64 = shuffle %9, i32(4)
        %10: f64 = shuffle %11, i32(2)
        %12: f64 = shuffle %13, i32(1)
        """,
        only="shuffle|allocate|reduce",
    )
    expect(
        around("map_to_threads", total, "omp")[1],
        """
        %1: ptr = allocate 128
        %2: ptr = allocate 2048
        """,
        only="shuffle|allocate|reduce",
    )


def test_map_to_threads_records_a_failure_and_stops():
    @ob.kernel
    def beyond(x, n):
        for i in ob.parallel(n):
            x[i] = 1

    before, after = around("map_to_threads", beyond, "cuda")
    expect(
        before,
        """
          fail #0 %i, %1
        store %2[%i], 1.0
        """,
        only="fail|store|atomic",
    )
    expect(
        after,
        """
        block @failed:
              %1: i64 = atomic cas %status[0], 0, %ticket (private)
                store %status[1], 0 (private)
                store %status[2], %i (private)
                store %status[3], %2 (private)
              exit @failed
            store %3[%i], 1.0
              exit @failed
        """,
        only="fail|store|atomic",
    )


@unchecked
def reversing(a, b):
    for t in ob.teams(len(a)):
        row = ob.scratch(8, float)
        for j in ob.lanes(8):
            row[j] = a[t, j]
        for j in ob.lanes(8):
            b[t, j] = row[7 - j]


def test_place_barriers_after_a_write_and_before_the_next_team_reuses_the_scratch():
    before, after = around("place_barriers", reversing, "cuda")
    expect(
        before,
        """
        for %t in range(%1, %items, %2):
          divergent:
            for %j in range(%3, 8, %4):
              %5: f64 = load %6[%7]
              store %8[%j], %5
          divergent:
            for %j.2 in range(%3, 8, %4):
              %9: f64 = load %8[%10]
              store %11[%12], %9
        """,
        only="barrier|divergent|for |f64 = load|store",
    )
    expect(
        after,
        """
        for %t in range(%1, %items, %2):
          barrier
          divergent:
            for %j in range(%3, 8, %4):
              %5: f64 = load %6[%7]
              store %8[%j], %5
          barrier
          divergent:
            for %j.2 in range(%3, 8, %4):
              %9: f64 = load %8[%10]
              store %11[%12], %9
        """,
        only="barrier|divergent|for |f64 = load|store",
    )


def test_place_barriers_needs_none_between_items():
    assert leaves_alone("place_barriers", filling, "cuda")


def test_place_team_memory_on_the_chip_or_in_global_memory():
    before, after = around("place_team_memory", reversing, "cuda")
    expect(before, "%1: ptr = offset %2, %3", only="offset|= shared")
    expect(
        after,
        """
        %on_chip_0: bool = fact on_chip_0
        %1: ptr = select %on_chip_0, %2, %3
        %4: ptr = offset %1, %5
        """,
        only="offset|ptr = select|fact on_chip",
    )
    expect(
        around("place_team_memory", reversing, "omp")[1],
        """
        %1: ptr = shared
            %2: ptr = offset %3, %4
        """,
        only="offset|= shared",
    )


def test_eliminate_dead_code_drops_an_address_that_no_array_has():
    before, after = around("eliminate_dead_code", filling, "cuda")
    expect(
        before,
        """
        %1: ptr = shared
                store %2[%i], 1.0
        """,
        only="shared|store",
    )
    expect(after, "store %1[%i], 1.0", only="shared|store")


def test_map_to_threads_divides_32_bits_where_the_items_are_few():
    @unchecked
    def clearing(a):
        for i, j in ob.parallel(a.shape[0], a.shape[1]):
            a[i, j] = 0

    expect(
        around("map_to_threads", clearing, "cuda")[1],
        """
        %1: i64 = quot %i, %2
        %3: u32 = quot %4, %5
        %6: i64 = select %few_items, %7, %1
        """,
        only="quot|select",
    )


ACCESSES = r"f64.* = (argument |load)|store|slice"


def test_widen_accesses_to_both_parts_of_a_complex_number():
    @unchecked
    def scaling(z, x):
        for i in ob.parallel(len(x)):
            z[0, i] = z[1, i] * x[i]

    before, after = around("widen_accesses", scaling, "cuda")
    assert excerpt(before, ACCESSES).count("load") == 3 and excerpt(before, ACCESSES).count("store") == 2
    expect(
        after,
        """
        %1: f64x2 = argument load %2[%3]
        %4: f64 = slice %1, 0
        %5: f64 = slice %1, 1
        %6: f64 = argument load %7[%i] (may_be_read_only)
        argument store %8[%9], %10, %11
        """,
        only=ACCESSES,
    )


@unchecked
def odd_pairs(x, y):
    for i in ob.parallel(len(y)):
        y[i] = x[2 * i + 1] + x[2 * i + 2]


@unchecked
def any_pairs(x, y):
    for i in ob.parallel(len(y)):
        y[i] = x[3 * i] + x[3 * i + 1]


@unchecked
def pairs_around_a_store(x, y):
    for i in ob.parallel(len(y)):
        first = x[2 * i]
        y[i] = 0
        y[i] = first + x[2 * i + 1]


@ob.kernel
def checked_pairs(x, y):
    for i in ob.parallel(len(y)):
        y[i] = x[2 * i] + x[2 * i + 1]


@unchecked
def stores_around_a_load(x, y):
    for i in ob.parallel(len(y)):
        x[2 * i] = 1
        x[2 * i + 1] = y[i]


@pytest.mark.parametrize("kernel", [odd_pairs, any_pairs, pairs_around_a_store, checked_pairs, stores_around_a_load])
def test_widen_accesses_not_across_an_alignment_a_check_or_another_access(kernel):
    after = around("widen_accesses", kernel, "cuda")[1]
    assert "argument load" in after and "x2" not in after and "argument store" not in after
