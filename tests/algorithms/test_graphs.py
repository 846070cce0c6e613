"""Work graphs."""

import numpy as np
import pytest

import outboard as ob
from outboard.errors import InputError


@ob.func
def stamp(task, times, clock):
    times[task] = ob.atomic_add(clock, 0, 1)


@pytest.mark.parametrize("tasks", [0, 1, 300])
def test_each_task_runs_once_after_all_that_it_waits_for(device, many_teams, tasks):
    rng = np.random.default_rng(0)
    pairs = np.sort(rng.integers(0, tasks or 1, (3 * tasks, 2)))
    edges = rng.permutation(tasks)[pairs[pairs[:, 0] < pairs[:, 1]]]
    graph = ob.WorkGraph(tasks, edges)
    for _ in range(2):
        times = device.empty(tasks, int)
        graph.run(stamp, times, device.zeros(1, int))
        found = times.numpy()
        assert sorted(found) == list(range(tasks)) and (found[edges[:, 0]] < found[edges[:, 1]]).all()


@ob.func
def fibonacci(task, rows):
    if task > 1:
        for j in ob.lanes(rows.shape[1]):
            rows[task, j] = rows[task - 1, j] + rows[task - 2, j]


def test_a_task_may_be_a_team_and_sees_what_earlier_ones_wrote(device):
    rows = device.zeros((21, 40), int)
    rows[1] = np.arange(40)
    ob.WorkGraph(21, ((k - back, k) for k in range(2, 21) for back in (1, 2))).run(fibonacci, rows, teams=True)
    np.testing.assert_array_equal(rows.numpy()[20], 6765 * np.arange(40))


@pytest.mark.parametrize(
    "tasks, edges, words",
    [
        (5, [(0, 1), (1, 2), (2, 3), (3, 1)], "in a cycle: 1 -> 2 -> 3 -> 1. Remove"),
        (2, [(1, 1)], "in a cycle: 1 -> 1"),
        (5000, [(k, (k + 1) % 5000) for k in range(5000)], r"10 -> 11 -> \.\.\. -> 0"),
        (2, [(0, 1), (0, 2)], r"edge 1 is \(0, 2\), but the tasks are numbered 0 to 1"),
        (2, [(0.5, 1)], "pairs of integers"),
        (-1, [], "cannot have -1 tasks"),
    ],
)
def test_a_cycle_or_a_bad_edge_is_refused(tasks, edges, words):
    with pytest.raises(InputError, match=words):
        ob.WorkGraph(tasks, edges)
