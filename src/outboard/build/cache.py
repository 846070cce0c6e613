"""Kernels' libraries and GPU images: found in the cache, or built once and put there."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from outboard.build.host import BuildFailure
from outboard.compiler.diagnostics import InternalError
from outboard.errors import DeviceUnavailable
from outboard.plumbing import executables, scratch, store

_LIBRARIES, _IMAGES = "kernels", "cubins"


class LibraryCompiler(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def identity(self) -> str: ...
    def build(self, source: str, library: Path) -> None: ...


def image(identity: str, build: Callable[[], bytes]) -> bytes:
    """GPU code. `identity` is everything that decides what `build` returns."""
    if (content := store.get(_IMAGES, identity)) is None:
        store.put(_IMAGES, identity, content := build())
    return content


def name_of(source: str, compiler: LibraryCompiler) -> str:
    return store.digest(f"{compiler.identity}\0{source}")


def built_library(name: str) -> ctypes.CDLL | None:
    return executables.load(_LIBRARIES, name)


def library(source: str, compiler: LibraryCompiler) -> ctypes.CDLL:
    if found := built_library(name := name_of(source, compiler)):
        return found
    with store.making(_LIBRARIES, name):
        return built_library(name) or _build(source, compiler, name)


def _build(source: str, compiler: LibraryCompiler, name: str) -> ctypes.CDLL:
    try:
        with scratch.folder() as folder:
            try:
                compiler.build(source, built := folder / f"{name}.so")
            except BuildFailure as failure:
                scratch.check_complaints(str(failure))
                raise
            store.put(_LIBRARIES, name, built.read_bytes())
            return built_library(name) or ctypes.CDLL(str(built))
    except BuildFailure as failure:
        if "<stdin>:" in str(failure):
            raise InternalError(f"{compiler.name} refused the generated code:\n{str(failure)[:3000]}") from None
        raise DeviceUnavailable(f"{compiler.name} cannot build a library here: {failure}") from None
    except OSError as error:
        advice = "Point TMPDIR at a folder with free space, from which programs may run."
        raise DeviceUnavailable(f"cannot build and load a kernel: {error}. {advice}") from None
