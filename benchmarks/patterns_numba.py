"""Numba's side of patterns.py."""

import math
import sys
import time
from functools import partial

import numba
import numpy as np
from numba import prange

BINS, HISTORIES = 1024, 256
DEPTH, ALBEDO, ANISOTROPY = 4.0, 0.9, 0.7
LOW, HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
jit = numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
inline = numba.njit(inline="always", fastmath=True, error_model="numpy")


@jit
def triad(a, b, c):
    for i in prange(len(a)):
        a[i] = b[i] + 3.0 * c[i]


@jit
def dot(b, c):
    total = 0.0
    for i in prange(len(b)):
        total += b[i] * c[i]
    return total


@jit
def scan(a, b, threads):
    size, starts = -(-len(b) // threads), np.zeros(threads + 1)
    for t in prange(threads - 1):
        total = 0.0
        for value in b[t * size : (t + 1) * size]:
            total += value
        starts[t + 1] = total
    for t in prange(threads):
        running, part, out = starts[: t + 1].sum(), b[t * size : (t + 1) * size], a[t * size : (t + 1) * size]
        for i in range(len(part)):
            running += part[i]
            out[i] = running


@jit
def histogram(b, threads):
    size, counts = -(-len(b) // threads), np.zeros((threads, BINS), np.int64)
    for t in prange(threads):
        part, own = b[t * size : (t + 1) * size], counts[t]
        for i in range(len(part)):
            if 0 <= part[i] < 1:
                own[np.uint32(part[i] * BINS)] += 1
    return counts.sum(axis=0)


@jit
def stencil(out, u):
    n = len(u) - 2
    for i in prange(n):
        for j in range(n):
            for k in range(n):
                across = u[i, j + 1, k + 1] + u[i + 2, j + 1, k + 1] + u[i + 1, j, k + 1] + u[i + 1, j + 2, k + 1]
                along = u[i + 1, j + 1, k] + u[i + 1, j + 1, k + 2]
                out[i + 1, j + 1, k + 1] = 0.4 * u[i + 1, j + 1, k + 1] + 0.1 * (across + along)


@inline
def philox(item, draw):
    a, b, c, d = np.uint64(draw), np.uint64(0), np.uint64(item), np.uint64(0)
    first, second = np.uint64(1), np.uint64(0)
    for _ in range(10):
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = right >> HALF ^ b ^ first, right & LOW, left >> HALF ^ d ^ second, left & LOW
        first, second = first + np.uint64(0x9E3779B9) & LOW, second + np.uint64(0xBB67AE85) & LOW
    return np.int64(a) * 2.0**-32, np.int64(b) * 2.0**-32, np.int64(c) * 2.0**-32, np.int64(d) * 2.0**-32


@inline
def scattered(mu, polar, azimuth):
    ratio = (1 - ANISOTROPY**2) / (1 - ANISOTROPY + 2 * ANISOTROPY * polar)
    cosine = (1 + ANISOTROPY**2 - ratio * ratio) * (0.5 / ANISOTROPY)
    return mu * cosine + math.sqrt(abs((1 - mu * mu) * (1 - cosine * cosine))) * math.cos(math.pi * azimuth)


@jit
def photons_by_philox(items):
    through = 0
    for item in prange(items):
        z, mu, draw, left = 0.0, 1.0, 0, HISTORIES
        while left:
            path, fate, polar, azimuth = philox(item, draw)
            draw += 1
            z -= mu * math.log(path + 2.0**-33)
            if z < 0 or z > DEPTH or fate > ALBEDO:
                through += z > DEPTH
                z, mu, left = 0.0, 1.0, left - 1
            else:
                mu = scattered(mu, polar, azimuth)
    return through


@jit
def photons_by_numbas_generator(histories):
    through = 0
    for _ in prange(histories):
        z, mu = 0.0, 1.0
        while True:
            z -= mu * math.log(1 - np.random.random())
            if z < 0 or z > DEPTH or np.random.random() > ALBEDO:
                break
            mu = scattered(mu, np.random.random(), np.random.random())
        through += z > DEPTH
    return through


@inline
def collides(z, fast, hit):
    return hit < (0.5 if fast else 1.0 if z - math.floor(z) < 0.4 else 0.7)


@inline
def collided(z, mu, fast, fate, polar):
    """Whether the neutron is absorbed, then its direction and group."""
    if z - math.floor(z) < 0.4:
        return fate < (0.05 if fast else 0.4), 2 * polar - 1, fast
    if fast and fate < 0.5:
        return False, 2 * polar - 1, False
    return False, math.copysign(polar, mu), fast


@jit
def neutrons_by_philox(items):
    through = 0
    for item in prange(items):
        z, mu, fast, draw, left = 0.0, 1.0, True, 0, HISTORIES
        while left:
            path, hit, fate, polar = philox(item, draw)
            draw += 1
            z -= mu * math.log(path + 2.0**-33)
            ended = z < 0 or z > DEPTH
            if not ended and collides(z, fast, hit):
                ended, mu, fast = collided(z, mu, fast, fate, polar)
            if ended:
                through += z > DEPTH
                z, mu, fast, left = 0.0, 1.0, True, left - 1
    return through


@jit
def neutrons_by_numbas_generator(histories):
    through = 0
    for _ in prange(histories):
        z, mu, fast, ended = 0.0, 1.0, True, False
        while not ended:
            z -= mu * math.log(1 - np.random.random())
            ended = z < 0 or z > DEPTH
            if not ended and collides(z, fast, np.random.random()):
                ended, mu, fast = collided(z, mu, fast, np.random.random(), np.random.random())
        through += z > DEPTH
    return through


def main():
    side, threads = int(sys.argv[1]), numba.get_num_threads()
    n, histories = side**3, max(side**3 // 64, HISTORIES)
    b = (np.arange(n, dtype=np.uint64) * 2654435761 % 2**32) * 2.0**-32
    a, c = np.zeros(n), 1 - b
    out, cube = a.reshape(side, side, side), b.reshape(side, side, side)
    cases = {
        "triad": [(lambda: triad(a, b, c), lambda _: a[n // 3])],
        "dot": [(lambda: dot(b, c), float)],
        "scan": [(lambda: scan(a, b, threads), lambda _: a[n - 2])],
        "histogram": [(lambda: histogram(b, threads), lambda counts: counts @ np.arange(BINS))],
        "stencil": [(lambda: stencil(out, cube), lambda _: out[2, 3, 4])],
    }
    transport = {
        "photons": (photons_by_philox, photons_by_numbas_generator),
        "neutrons": (neutrons_by_philox, neutrons_by_numbas_generator),
    }
    for name, (by_philox, by_numbas) in transport.items():
        runs = partial(by_philox, histories // HISTORIES), partial(by_numbas, histories)
        cases[name] = [(run, lambda count: count / histories) for run in runs]
    for line in sys.stdin:
        for run, checksum in cases[line.strip()]:
            seconds = []
            for _ in range(2):
                began = time.perf_counter()
                result = run()
                seconds.append(time.perf_counter() - began)
            print(min(seconds), float(checksum(result)), end=" ")
        print(flush=True)


if __name__ == "__main__":
    main()
