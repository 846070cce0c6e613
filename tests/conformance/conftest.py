import pytest

import outboard as ob


@pytest.fixture
def many_threads():
    """Whatever the machine and its settings offer, so that threads really meet."""
    ob.set_threads(4)
    yield
    ob.set_threads(None)
