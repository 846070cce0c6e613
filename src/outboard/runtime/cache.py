"""Built libraries, kept on disk between runs. The cache needs no care: any part of it may be deleted at any time.

An entry is `kernels-v1/<key>.so`: the library followed by its own SHA-256, which the loader ignores. It appears by an
atomic rename, and one whose digest does not match is built again.
"""

import contextlib
import ctypes
import hashlib
import os
import tempfile
import warnings
from pathlib import Path

import platformdirs

from outboard.compiler.diagnostics import InternalError
from outboard.errors import DeviceUnavailable
from outboard.toolchain.host import BuildFailure, HostCompiler

FORMAT = "kernels-v1"
_DIGEST_BYTES = 32
_PATIENCE_SECONDS = 120  # for another process that is building the same entry; then we build it too


def directory() -> Path:
    return Path(os.environ.get("OUTBOARD_CACHE_DIR") or platformdirs.user_cache_dir("outboard")).absolute() / FORMAT


def library(source: str, compiler: HostCompiler) -> ctypes.CDLL:
    key = hashlib.sha256(f"{compiler.identity}\0{source}".encode()).hexdigest()[:40]
    entry = directory() / f"{key}.so"
    if found := _load(entry):
        return found
    import filelock  # slow to import, and needed only here

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # the lock only saves work
            entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            stack.enter_context(filelock.FileLock(entry.with_suffix(".lock"), timeout=_PATIENCE_SECONDS))
        return _load(entry) or _build(source, compiler, entry)


def _load(entry: Path) -> ctypes.CDLL | None:
    try:
        content = entry.read_bytes()
        is_whole = hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]
        return ctypes.CDLL(str(entry)) if is_whole else None
    except OSError:
        return None


def _build(source: str, compiler: HostCompiler, entry: Path) -> ctypes.CDLL:
    try:
        with tempfile.TemporaryDirectory(prefix="outboard-") as folder:
            built = Path(folder) / entry.name
            compiler.build(source, built)
            _publish(built.read_bytes(), entry)
            return _load(entry) or ctypes.CDLL(str(built))
    except BuildFailure as failure:
        if "<stdin>:" in str(failure):
            raise InternalError(f"{compiler.name} refused the generated code:\n{str(failure)[:3000]}") from None
        raise DeviceUnavailable(f"{compiler.name} cannot build a library here: {failure}") from None
    except OSError as error:
        advice = "Point TMPDIR at a folder with free space, from which programs may run."
        raise DeviceUnavailable(f"cannot build and load a kernel: {error}. {advice}") from None


def _publish(content: bytes, entry: Path) -> None:
    partial = entry.with_suffix(f".{os.urandom(6).hex()}.partial")
    try:
        partial.write_bytes(content + hashlib.sha256(content).digest())
        partial.replace(entry)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        advice = "Set OUTBOARD_CACHE_DIR to a folder that you can write, or each run will compile again."
        warnings.warn(f"cannot keep kernels in {entry.parent}: {error.strerror}. {advice}", stacklevel=1)
