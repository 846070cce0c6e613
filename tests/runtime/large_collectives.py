"""Run by test_ranks.py on every rank. `real` passes 2 GiB, in several arrays at once; `scaled` lowers the limit."""

import sys

import numpy as np

import outboard as ob
from outboard.runtime import ranks

COUNT = 2**28 + 5  # of eight bytes each
if sys.argv[1] == "scaled":
    COUNT, ranks.MESSAGE_BYTES = 1005, 1000

from outboard import collective  # noqa: E402 - it reads the limit

rank = ob.ranks().rank


def numbers(owner):
    """Only rank 1's are many, so the ranks must agree on a way that their own values do not all call for."""
    return np.arange(COUNT if owner == 1 else 3)


def check(found, owner):
    assert len(found) == (COUNT if owner == 1 else 3) and found[-1] == len(found) - 1
    assert found.sum() == len(found) * (len(found) - 1) // 2


for collect in (ob.ranks().gather, collective.collected):
    everyone = collect(numbers(rank))
    assert len(everyone) == (0 if rank and collect is collective.collected else 2)
    for owner in range(len(everyone)):
        check(everyone[owner], owner)
    del everyone
check(collective.swap([numbers(rank), numbers(0)])[1], 1 - rank)
check(collective.on_first_rank(lambda: numbers(1)), 1)
total = collective.summed(np.broadcast_to(np.array([[1.0], [10.0]]) + rank, (2, COUNT // 2 + 1)))
assert (total[0] == 3).all() and (total[1] == 21).all()
assert len(set(ob.ranks().gather(collective.fresh_seed()))) == 1
print("checked")
