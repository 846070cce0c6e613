import pytest

import outboard as ob
from outboard.algorithms import operands


@pytest.fixture
def many_teams(monkeypatch):
    """Even a short vector is shared out among several teams, on every device."""
    monkeypatch.setattr(operands, "_LEAST_FOR_A_THREAD", 20)
    monkeypatch.setattr(operands, "_LEAST_FOR_A_BLOCK", 20)
    monkeypatch.setattr(type(ob.device("debug")), "concurrency", 3)
    ob.set_threads(4)
    yield
    ob.set_threads(None)
