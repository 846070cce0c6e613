"""Blocks of each width, whatever this machine's registers are, and the paths that only large fields take."""

import numpy as np
import pytest
from lattice.oracle import Field, distance, noise, random_angles, random_links, residual, times

from outboard import lattice
from outboard.lattice.fields import field as fields
from outboard.lattice.geometry import layout

SIZE = 8, 4, 4, 4


@pytest.fixture(params=[32, 64])
def vector_bytes(request, monkeypatch):
    monkeypatch.setattr(layout, "_common_vector_bytes", lambda device: request.param)
    layout.layout_of.cache_clear()
    yield request.param
    layout.layout_of.cache_clear()


@pytest.mark.parametrize(
    "vector_bytes, cstar, lanes, streams",
    [(32, 1, (4, 8), True), (64, 0, (8, 16), False), (64, 0, (8, 16), True), (64, 2, (8, 8), False)],
    indirect=["vector_bytes"],
)
def test_each_width_applies_and_solves(vector_bytes, cstar, lanes, streams, monkeypatch):
    if streams:
        monkeypatch.setattr(fields, "_CACHED_BYTES", 0)
    boundaries = {"boundary": "open", "cstar": cstar}
    quark = {"kappa": 0.11, "csw": 1.3, "mu": 0.1, "charge": 2, "u1csw": 1.0, "cf": 0.9}
    given = random_links(SIZE, "open"), random_angles(SIZE)
    field, gauge = Field(*given, **boundaries), lattice.Gauge(*given, **boundaries, device="cpu")
    matrix, eta = field.matrix(**quark), field.living(noise(3, *field.size, 4, 3))
    for precision, count, rounding in (("double", lanes[0], 1e-14), ("single", lanes[1], 1e-6)):
        dirac = lattice.Dirac(gauge, **quark, precision=precision)
        assert dirac.operator.stencil.layout.lanes == count
        assert dirac.operator.field(1).is_streamed == streams
        assert distance(dirac.apply(eta), times(matrix, eta)) < rounding
    assert residual(matrix, dirac.solve(eta, tolerance=1e-12).psi, eta) <= 1e-12


@pytest.mark.parametrize("size", [(4, 4, 4, 4), (12, 4, 20, 8), (8, 4, 4, 6), (6, 6, 6, 6)])
@pytest.mark.parametrize("precision", ["double", "single"])
def test_every_site_has_one_place_and_its_neighbours_are_a_block(vector_bytes, size, precision):
    gauge = lattice.Gauge.unit(size, device="cpu")
    blocks = layout.layout_of(gauge.device, gauge.lattice, precision)
    assert blocks.wide == (16 if vector_bytes == 64 and 6 not in size else 8)
    assert sorted(blocks.numbers) == list(range(np.prod(size)))
    sites, (beside, keys) = blocks.sites.reshape(4, -1, blocks.lanes), blocks.steps
    for hop, (mu, length) in enumerate(layout.HOPS):
        expected = sites.copy()
        expected[mu] = (expected[mu] + length) % size[mu]
        assert (sites[:, beside[:, hop, None], np.arange(blocks.lanes) ^ keys[:, hop, None]] == expected).all()
