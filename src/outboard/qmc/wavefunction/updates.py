"""Two ways to keep M, the transposed inverse of one spin's A[electron, orbital], as the electrons move."""

from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.system.crews import WalkerArrays


@ob.func
def dot(row: ob.Array, other: ob.Array) -> Any:
    """Over the length of `row`, and in its type."""
    total = row.dtype.type(0)
    for j in ob.spread(len(row)):
        total += row[j] * other[j]
    return total


@ob.struct
class Immediate:
    """Sherman and Morrison's update, for a small matrix."""

    def row(self, w: int, spin: int, m: ob.Array, i: int) -> Any:
        """Electron i's row, up to date."""
        return m[i]

    def accept(self, w: int, spin: int, m: ob.Array, i: int, row: ob.Array, orbitals: ob.Array, taken: bool) -> None:
        scale = 1 / dot(m[i], orbitals) if taken else m.dtype.type(0)
        for other in range(len(m)):
            if other != i:
                overlap = dot(m[other], orbitals) * scale
                for j in ob.spread(len(m)):
                    before = m[other, j]  # not `-=`, which a team would make atomic
                    m[other, j] = before - overlap * m[i, j]
        for j in ob.spread(len(m)):
            m[i, j] *= scale if taken else m.dtype.type(1)

    def complete(self, w: int, spin: int, m: ob.Array, is_last: bool) -> None:
        pass


@ob.struct
class Delayed:
    """For a team: moves are queued, and applied together as matrix products. Arrays start with [walker, spin].

    With k moves queued, U holds their new orbitals, V their electrons' rows of the inverse just after each move, and B
    is the inverse of the unit upper triangle of V Uᵀ. E has a 1 for each move's electron. That is k Sherman-Morrison
    updates in product form. Keeping rows of M in V, with B = (V Uᵀ)⁻¹ in full, is the same in exact arithmetic, but
    loses two to four more digits.
    """

    u: ob.Array
    v: ob.Array
    b: ob.Array
    electrons: ob.Array  # behind each row of U and V
    lengths: ob.Array  # of each queue

    def row(self, w: int, spin: int, m: ob.Array, i: int) -> Any:
        """M_i − Vᵀ q, where q = Bᵀ (U M_i − E_i)."""
        k, v, b = self.lengths[w, spin], self.v[w, spin], self.b[w, spin]
        products, q, row = ob.scratch(len(b), m.dtype), ob.scratch(len(b), m.dtype), ob.scratch(v.shape[1], m.dtype)
        ob.linalg.matmul(self.u[w, spin, :k, : len(m)], m[i], products[:k])
        for c in ob.lanes(k):
            total = m.dtype.type(0)
            for r in range(k):
                total += b[r, c] * (products[r] - (self.electrons[w, spin, r] == i))
            q[c] = total
        for j in ob.lanes(len(m)):
            element = m[i, j]
            for r in range(k):
                element -= q[r] * v[r, j]
            row[j] = element
        return row[: len(m)]

    def accept(self, w: int, spin: int, m: ob.Array, i: int, row: ob.Array, orbitals: ob.Array, taken: bool) -> None:
        """B gains the column (−B V p, 1), U the new orbitals p, and V the row divided by the ratio."""
        k, u, v, b = self.lengths[w, spin], self.u[w, spin, :, : len(m)], self.v[w, spin, :, : len(m)], self.b[w, spin]
        products, column, scale = ob.scratch(len(b), m.dtype), ob.scratch(len(b), m.dtype), 1 / dot(row, orbitals)
        for j in ob.lanes(len(m)):
            u[k, j], v[k, j] = orbitals[j], row[j] * scale
        ob.linalg.matmul(v[:k], u[k], products[:k])
        ob.linalg.matmul(b[:k, :k], products[:k], column[:k])
        for c in ob.lanes(k):
            b[c, k], b[k, c] = -column[c], 0
        b[k, k], self.electrons[w, spin, k], self.lengths[w, spin] = 1, i, k + 1

    def complete(self, w: int, spin: int, m: ob.Array, is_last: bool) -> None:
        """M ← M − (M Uᵀ − E)(B V). The product B V takes the place of U."""
        k = self.lengths[w, spin]
        if k >= (1 if is_last else self.b.shape[2]):
            n, most, u = len(m), (self.u.shape[3], self.u.shape[2]), self.u[w, spin, :k, : len(m)]
            transposed, left = ob.scratch(most, m.dtype)[:n, :k], ob.scratch(most, m.dtype)[:n, :k]
            for j, c in ob.lanes(n, k):
                transposed[j, c] = u[c, j]
            ob.linalg.matmul(m, transposed, left)
            for c in ob.lanes(k):
                left[self.electrons[w, spin, c], c] -= 1
            ob.linalg.matmul(self.b[w, spin, :k, :k], self.v[w, spin, :k, :n], u)
            ob.linalg.matmul(left, u, m, alpha=-1, beta=1)
            self.lengths[w, spin] = 0


def make_delayed(arrays: WalkerArrays, orbitals: int, delay: int, dtype: Any) -> Delayed:
    u, v = (arrays.matrices(2 * delay, orbitals, dtype).reshape(-1, 2, delay, orbitals) for _ in range(2))
    b = arrays.zeros(2, delay, delay, dtype=dtype)
    return Delayed(u, v, b, arrays.zeros(2, delay, dtype=np.int32), arrays.zeros(2, dtype=np.int64))
