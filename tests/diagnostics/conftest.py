import os
import re
import shutil
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from diagnostics.support import RECIPES, need, sh
from filelock import FileLock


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
        if name in ("CC", "CXX", "FC", "LD_LIBRARY_PATH") or re.search(r"^(OMP|ACC|LIBOMPTARGET)_|VISIBLE_DEV", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(shared / "cache"))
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
    with suppress(FileExistsError):
        (shared / "driver/libcuda.so").symlink_to("libcuda.so.1")  # the name that libomptarget opens
    return {"LD_LIBRARY_PATH": str(shared / "driver")}


@pytest.fixture
def older_cubins(built, tmp_path):
    """Clang's NVIDIA build, with the ELF headers of its cubins as CUDA 12 writes them."""
    data = bytearray(built("clang-nvidia").read_bytes())
    for at in [match.start() for match in re.finditer(b"\x7fELF\x02\x01\x01\x41\x08", data)]:
        data[at + 7 : at + 9] = b"\x33\x07"
        struct.pack_into("<I", data, at + 48, 0x500500 | data[at + 49])
    (path := tmp_path / "older-cubins").write_bytes(data)
    path.chmod(0o755)
    return path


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
