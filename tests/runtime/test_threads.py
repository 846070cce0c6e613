"""The cpu device's threads."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.support import python, script

import outboard as ob

COUNT_THREADS = """
    import os
    x = np.ones(2_000_000)
    total(x[:1])
    before = set(os.listdir("/proc/self/task"))
    assert total(x) == len(x)
    print(ob.device("cpu").threads, 1 + len(set(os.listdir("/proc/self/task")) - before))
    """


@pytest.fixture(autouse=True)
def default_threads():
    yield
    ob.set_threads(None)


@pytest.mark.parametrize(
    "setup, variable, expected",
    [
        ("pass", "3", 3),
        ("pass", "5,2", 5),
        ("ob.set_threads(4)", "1", 4),
        ("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, 1),
    ],
)
def test_a_launch_starts_as_many_threads_as_asked(tmp_path, setup, variable, expected):
    done = python(script(tmp_path, f"    {setup}{COUNT_THREADS}"), OMP_NUM_THREADS=variable)
    assert done.stdout.split() == [str(expected)] * 2


def test_only_enough_work_starts_a_thread(tmp_path):
    text = """
        import os

        @ob.kernel
        def triangle(n):
            s = 0
            for i in ob.teams(4):
                for k in range(i * n - 1, 4 * n):
                    row = 0
                    for j in ob.lanes(min(k, n)):
                        row += j
                    s += row
            return s

        triangle(0)
        before = set(os.listdir("/proc/self/task"))
        for n in (3, 300):
            assert triangle(n) == sum(sum(range(min(k, n))) for i in range(4) for k in range(i * n - 1, 4 * n))
            print(len(set(os.listdir("/proc/self/task")) - before))
        """
    assert python(script(tmp_path, text), OMP_NUM_THREADS=2).stdout.split() == ["0", "1"]


def test_the_default_is_the_affinity_mask(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    ob.set_threads(None)
    assert ob.device("cpu").threads == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(("ours", "launchers", "ranks", "threads"), [(16, 16, 4, 4), (2, 16, 4, 2), (2, 2, 4, 1)])
def test_ranks_on_a_node_divide_its_cpus_unless_bound_to_fewer(ours, launchers, ranks, threads, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        patch.setenv("OMPI_COMM_WORLD_RANK", "0")
        patch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", str(ranks))
        patch.setattr(os, "sched_getaffinity", lambda pid: set(range(launchers if pid else ours)))
        ob.set_threads(None)
    found = ob.device("cpu").threads
    ob.set_threads(None)
    assert found == threads


@pytest.mark.parametrize("bad", [0, -1, 2.5, "2", 10**6])
def test_a_bad_count_is_refused(bad, monkeypatch):
    with pytest.raises(ValueError, match="whole number from 1"):
        ob.set_threads(bad)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="OMP_NUM_THREADS"):
        patch.setenv("OMP_NUM_THREADS", repr(bad))
        ob.set_threads(None)


@ob.kernel
def noise(out, seed):
    total = 0.0
    for i, j in ob.parallel(*out.shape):
        out[i, j] = ob.random.normal(seed, i * out.shape[1] + j)
        total += out[i, j]
    return total


@pytest.mark.parametrize("shape", [(1, 100_003), (331, 301), (30_011, 3)])
def test_results_repeat_and_random_numbers_ignore_the_thread_count(shape):
    ob.set_threads(1)
    expected = np.empty(shape)
    noise(expected, 1)
    for threads in (2, 3, 7):
        ob.set_threads(threads)
        out = np.zeros(shape)
        (total,) = {noise(out, 1) for _ in range(10)}
        assert (out == expected).all()
        assert abs(total - out.sum()) <= out.size * 2.0**-52 * abs(out).sum()  # twice the bound for any order


@ob.kernel
def row_sums(out, a, padding):
    for row in ob.teams(len(a)):
        copy = ob.scratch(a.shape[1] + padding, np.int64)
        for j in ob.lanes(a.shape[1]):
            copy[j] = a[row, j]
        total = 0
        for j in ob.lanes(a.shape[1]):
            total += copy[j]
        out[row] = total


def test_several_python_threads_compile_and_launch_at_once():
    def work(seed):
        a, out = np.random.default_rng(seed).integers(0, 99, (50, 100 + seed)), np.zeros(50, np.int64)
        for _ in range(200):
            out[:] = 0
            row_sums(out, a, 0)
            assert (out == a.sum(axis=1)).all()

    ob.set_threads(3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_scratch_that_does_not_fit_is_a_memory_error():
    with pytest.raises(MemoryError, match="ob.scratch"):
        row_sums(np.zeros(2, np.int64), np.zeros((2, 2), np.int64), 2**55)


def test_a_launch_releases_the_gil():
    @ob.kernel
    def wait_for_python(flags):
        deadline = ob.clock() + 20 * 10**9
        ob.atomic_exchange(flags, 0, 1)
        while not ob.atomic_add(flags, 1, 0) and ob.clock() < deadline:
            pass
        return ob.clock() < deadline

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    flags = np.zeros(2, np.int64)
    wait_for_python.compile(flags)
    threading.Thread(target=answer, daemon=True).start()
    assert wait_for_python(flags)


def test_children_launch_after_a_fork_or_a_spawn(tmp_path):
    text = """
        import multiprocessing, threading
        x = np.ones(1_000_000)

        def keep_launching():
            while not done.is_set():
                total(x)

        if __name__ == "__main__":
            total(x)
            done = threading.Event()
            threading.Thread(target=keep_launching).start()
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(total, [x, ob.device("cpu").array(x), np.ones(5, np.float32)]) == [1e6, 1e6, 5])
            done.set()
        """
    assert python(script(tmp_path, text), OMP_NUM_THREADS=3).stdout.split() == ["True", "True"]
