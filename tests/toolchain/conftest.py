import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock
from toolchain.support import RECIPES, need, sh


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all pytest-xdist workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "toolchain"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, shared):
    for name in list(os.environ):
        if name in ("CC", "CXX", "FC", "LD_LIBRARY_PATH") or name.startswith(("OMP_", "ACC_")) or "VISIBLE_DEV" in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("OUTBOARD_CACHE", str(shared / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7777")  # the tests expect no usable GPU, also where there is one


@pytest.fixture(scope="session")
def built(shared):
    """The path of a binary from RECIPES, or from a command, built once."""

    def build(name, command=None):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                sh(f"{command or RECIPES[name]} -o {name}", shared)
        return shared / name

    return build


@pytest.fixture(scope="session")
def driver(built, shared):
    """The environment in which the stand-in is the CUDA driver."""
    (shared / "driver").mkdir(exist_ok=True)
    built("driver/libcuda.so.1", "gcc -shared -fPIC -Wl,-Bsymbolic -Wl,-soname,libcuda.so.1 driver.c")
    return {"LD_LIBRARY_PATH": str(shared / "driver")}


@pytest.fixture
def bare_gcc(tmp_path):
    """The real GCC, installed a second time without its offload compilers."""
    need("gcc-12")
    parts = Path(subprocess.check_output(["gcc-12", "-print-libgcc-file-name"], text=True).strip()).parent
    copy = tmp_path / "bare" / parts.relative_to("/usr")
    copy.mkdir(parents=True)
    for part in parts.iterdir():
        if part.name != "accel":
            (copy / part.name).symlink_to(part)
    (tmp_path / "bare/bin").mkdir()
    return Path(shutil.copy(shutil.which("gcc-12"), tmp_path / "bare/bin/gcc"))
