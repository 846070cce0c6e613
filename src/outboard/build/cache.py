"""Built libraries, kept on disk between runs. The cache needs no care: any part of it may be deleted at any time.

An entry is `kernels-v1/<key>.so`: the library followed by its own SHA-256, which the loader ignores; a `.cubin` is
alike. It appears by an atomic rename, and one whose digest does not match is built again.
"""

import contextlib
import ctypes
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from outboard.build.host import BuildFailure
from outboard.compiler.diagnostics import InternalError
from outboard.errors import DeviceUnavailable
from outboard.plumbing import files, scratch

FORMAT = "kernels-v1"
_DIGEST_BYTES = 32
_PATIENCE_SECONDS = 120  # for another process that is building the same entry; then we build it too


class Compiler(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def identity(self) -> str: ...
    def build(self, source: str, library: Path) -> None: ...


def directory() -> Path:
    return files.cache_folder(FORMAT)


def _entry(identity: str, suffix: str) -> Path:
    return directory() / (hashlib.sha256(identity.encode()).hexdigest()[:40] + suffix)


def image(identity: str, build: Callable[[], bytes]) -> bytes:
    """GPU code. `identity` is everything that decides what `build` returns."""
    entry = _entry(identity, ".cubin")
    if (content := _read(entry)) is None:
        publish(_sealed(content := build()), entry)
    return content


def name_of(source: str, compiler: Compiler) -> str:
    return _entry(f"{compiler.identity}\0{source}", ".so").name


def built_library(name: str) -> ctypes.CDLL | None:
    return _load(directory() / name)


def library(source: str, compiler: Compiler) -> ctypes.CDLL:
    entry = directory() / name_of(source, compiler)
    if found := _load(entry):
        return found
    import filelock  # slow to import, and needed only here

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # the lock only saves work
            entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            stack.enter_context(filelock.FileLock(entry.with_suffix(".lock"), timeout=_PATIENCE_SECONDS))
        return _load(entry) or _build(source, compiler, entry)


def _sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def _read(entry: Path) -> bytes | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    return stored[:-_DIGEST_BYTES] if _sealed(stored[:-_DIGEST_BYTES]) == stored else None


def _load(entry: Path) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(str(entry)) if _read(entry) else None
    except OSError:
        return None


def _build(source: str, compiler: Compiler, entry: Path) -> ctypes.CDLL:
    try:
        with scratch.folder() as folder:
            try:
                compiler.build(source, built := folder / entry.name)
            except BuildFailure as failure:
                scratch.check_complaints(str(failure))
                raise
            publish(_sealed(built.read_bytes()), entry)
            return _load(entry) or ctypes.CDLL(str(built))
    except BuildFailure as failure:
        if "<stdin>:" in str(failure):
            raise InternalError(f"{compiler.name} refused the generated code:\n{str(failure)[:3000]}") from None
        raise DeviceUnavailable(f"{compiler.name} cannot build a library here: {failure}") from None
    except OSError as error:
        advice = "Point TMPDIR at a folder with free space, from which programs may run."
        raise DeviceUnavailable(f"cannot build and load a kernel: {error}. {advice}") from None


def publish(content: bytes, entry: Path) -> None:
    try:
        files.keep(entry, content)
    except OSError as error:
        advice = "Set OUTBOARD_CACHE_DIR to a folder that you can write, or each run will compile again."
        warnings.warn(f"cannot keep kernels in {entry.parent}: {error.strerror}. {advice}", stacklevel=1)
