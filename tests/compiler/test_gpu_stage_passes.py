"""The IR before and after the passes that share a kernel between the host and a GPU."""

from compiler.ir_support import around, expect, history

import outboard as ob

unchecked = ob.kernel(checked=False, wraparound=False)


def stages_of(kernel):
    """The host's program, then each stage."""
    return [text.partition("\n")[2] for name, text in history(kernel, "cuda") if name == "cut_into_stages"]


def test_prepare_stores_the_result_and_drops_a_hint():
    @unchecked
    def first(x):
        ob.prefetch(x, 1)
        return x[0]

    before, after = around("prepare", first, "cuda")
    expect(
        before,
        """
        prefetch %x.data[1]
        %1: f64 = load %x.data[0]
        return %1
        """,
    )
    expect(
        after,
        """
        %1: f64 = load %x.data[0]
        store %2[0], %1
        """,
    )


def test_prepare_takes_an_exit_from_the_device_to_the_host_by_a_variable():
    @unchecked
    def unless_negative(x):
        for i in range(len(x)):
            if x[i] < 0:
                return
        for i in ob.parallel(len(x)):
            x[i] = 0

    before, after = around("prepare", unless_negative, "cuda")
    expect(
        before,
        """
        block @return:
          for %i in range(0, %x.shape0, 1):
            if %1:
              exit @return
          parallel %i.2 < %2:
        """,
        only=r"block|exit|for |if |parallel|\$way",
    )
    expect(
        after,
        """
        block @return:
          declare $way: i64
          $way = 0
          block @out:
            for %i in range(0, %x.shape0, 1):
              if %1:
                $way = 1
                exit @out
          %2: i64 = $way
          if %3:
            exit @return
          parallel %i.2 < %4:
        """,
        only=r"block|exit|for |if |parallel|\$way",
    )


def test_cut_into_stages_gathers_a_sum_in_a_second_launch():
    @unchecked
    def total(x, y):
        s = 0.0
        for i in ob.parallel(len(x)):
            s += x[i]
        y[0] = s

    expect(
        around("cut_into_stages", total, "cuda")[0],
        """
        %1: i64 = max %x.shape0, 0
        declare $s: f64
        $s = 0.0
        parallel %i < %1, add into $s:
          %2: f64 = load %x.data[%i]
          reduce $s with %2
        %3: f64 = $s
        store %y.data[0], %3
        """,
    )
    host, loop, gathering = stages_of(total)
    expect(
        host,
        """
        %1: i64 = max %x.shape0, 0
        %2: i64 = launch #0 %1, %3, %1, %x.data
        %4: i64 = launch #1 1, %3, %2, %y.data
        """,
    )
    expect(
        loop,
        """
        declare $s: f64
        parallel %i < %1, add into $s:
          %2: f64 = load %3[%i]
          reduce $s with %2
        """,
    )
    expect(
        gathering,
        """
        teams %1 < 1:
          declare $s: f64
          $s = 0.0
          lanes %2 < %3, add into $s:
            %4: f64 = load %5[%2] (private)
            reduce $s with %4
          %6: f64 = $s
          store %7[0], %6
          %8: f64 = $s
          store %5[1024], %8
        """,
    )


def test_cut_into_stages_fetches_only_what_the_host_steers_by():
    @unchecked
    def repeated(x, counts):
        for _ in range(counts[0]):
            c = x[0]
            for i in ob.parallel(len(x)):
                x[i] += c

    expect(
        stages_of(repeated)[0],
        """
        %1: i64 = launch #0 1, %2, %counts.data
        %3: i64 = fetch 0
        for %_ in range(0, %3, 1):
          %4: i64 = launch #1 1, %2, %x.data
          %5: i64 = launch #2 %6, %2, %6, %x.data
        """,
        only="launch|fetch|for ",
    )
