"""Random kernels give the same results on `cpu` as on `debug`. `pytest --random-kernels=500` tries more of them."""

import os

from compiler.support import compare_with_debug


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("random_kernels")))


def test_cpu_agrees_with_debug(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CXXFLAGS", os.environ.get("OUTBOARD_CXXFLAGS", "") + " -ffp-contract=off")
    compare_with_debug(seed, tmp_path)
