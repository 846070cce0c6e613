"""Kernels called from several Python threads."""

from pathlib import Path

import pytest
from runtime.support import python

RACING = Path(__file__).with_name("racing.py")


def test_first_calls_and_the_profiler(tmp_path):
    done = python(RACING, "cpu", "debug", "cuda-emulator", OUTBOARD_CACHE_DIR=tmp_path, OUTBOARD_NVRTC_ARCHS=None)
    assert (done.stdout, done.stderr) == ("done\n", "")


@pytest.mark.thorough
@pytest.mark.parametrize("attempt", range(10))
def test_first_calls_with_a_warm_cache(device, attempt):
    done = python(RACING, device.name)
    assert (done.stdout, done.stderr) == ("done\n", "")
