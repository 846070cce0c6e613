"""Random kernels give the same results on cuda-emulator as on `debug`. `--random-kernels=500` tries more of them."""

import runpy

import numpy as np
from backends.random_teams import WIDTH, source
from backends.test_stages import agrees_with_debug

from outboard.backends.gpu.geometry import Limits


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("random_kernels") // 2))


def test_the_emulator_agrees_with_debug(emulator, seed, tmp_path, monkeypatch):
    # Fewer blocks than teams, so that a block's memory serves several in turn; and scratch in either memory or both.
    monkeypatch.setattr(
        emulator, "_limits", Limits(32, 96, 32, teams=2, resident_teams=2, shared_bytes=seed % 3 * 1000)
    )
    (tmp_path / "generated.py").write_text(source(seed))
    kernel, numbers = runpy.run_path(str(tmp_path / "generated.py"))["generated"], np.random.default_rng(seed)
    for n in (3, 8):
        agrees_with_debug(
            emulator, kernel, *numbers.integers(0, 99, (2, WIDTH)), numbers.integers(0, 99, (5, WIDTH)), n
        )
