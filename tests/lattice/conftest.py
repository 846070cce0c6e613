from pathlib import Path
from types import SimpleNamespace

import pytest
from lattice import oracle

from outboard import lattice

SHARED = Path(__file__).parents[3] / "shared" / "lattice"
collect_ignore = [] if SHARED.is_dir() else ["test_openqcd_data.py"]


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def system():
    """A small periodic field, a flavour on it, and their explicit matrix."""
    size, quark = (4, 4, 4, 6), {"kappa": 0.125, "csw": 1.4}
    links = oracle.random_links(size)
    return SimpleNamespace(
        size=size, links=links, quark=quark, gauge=lattice.Gauge(links, device="cpu"),
        matrix=oracle.Field(links).matrix(**quark), eta=oracle.noise(3, *size, 4, 3),
    )  # fmt: skip
