"""Builds a kernel for the CPU, and launches it."""

import ctypes
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import resources
from types import FunctionType
from typing import Any, NoReturn

from outboard.build import cache
from outboard.build.host import HostCompiler, host_compiler
from outboard.compiler.ir import nodes as ir
from outboard.compiler.printers.cpu import ENTRY_POINT, START_OF_KERNEL
from outboard.runtime import shortcuts, threads
from outboard.runtime.devices import Specialisation
from outboard.runtime.launchers import LauncherText
from outboard.runtime.shortcuts import Built

_HEADER = struct.Struct("=qqqqq")  # ob::Launch in compiler/printers/cpu_scalar.hpp
_OUT_OF_MEMORY = -1
_pool: list[int] = []  # the address of the thread pool's entry point, once it is loaded


def _load_pool(compiler: HostCompiler) -> None:
    source = resources.files(__package__).joinpath("thread_pool.cpp").read_text(encoding="utf-8")
    _pool.append(ctypes.cast(cache.library(source, compiler).outboard_run, ctypes.c_void_p).value or 0)


def explain(specialisation: Specialisation) -> tuple[str, list[str]]:
    from outboard.compiler import pipeline

    program = pipeline.for_cpu(specialisation.translate().kernel, host_compiler().instruction_set[1])
    return program.text.partition(START_OF_KERNEL)[2], list(map(str, program.loops))


def _build(specialisation: Specialisation, compiler: HostCompiler) -> tuple[Built, ctypes.CDLL, list[ir.Failure]]:
    if (built := shortcuts.find(specialisation, compiler.identity)) and (library := cache.built_library(built.library)):
        return built, library, []
    from outboard.compiler import pipeline
    from outboard.compiler.analysis.aliasing import written_parameters

    translated = specialisation.translate()
    kernel = translated.kernel
    source = pipeline.for_cpu(kernel, compiler.instruction_set[1]).text
    library = cache.library(source, compiler)
    writes = [(position, str(statement.place)) for position, statement in written_parameters(kernel).items()]
    counts = len(kernel.parameters), len(kernel.body[-1].args)
    built = Built(cache.name_of(source, compiler), *counts, writes, translated.result, translated.captures)
    if not kernel.failures:
        shortcuts.keep(specialisation, compiler.identity, built)
    return built, library, kernel.failures


def launcher(specialisation: Specialisation) -> Callable[..., Any]:
    compiler = host_compiler()
    threads.threads()
    with ThreadPoolExecutor(1) as helper:  # on a first run, the thread pool is built meanwhile
        pool = None if _pool else helper.submit(_load_pool, compiler)
        built, library, failures = _build(specialisation, compiler)
        if pool:
            pool.result()
    text = LauncherText(specialisation, built.captures)
    for position, place in built.writes:
        if position in text.numpy_arrays:
            variable, name = text.numpy_arrays[position]
            message = f"{place}: this writes to `{name}`, which is read-only; pass a copy of it"
            text.lines.append(f"if not {variable}_flags.writeable: raise ValueError({text.constant(message)})")
    finish = partial(_finish, built, library[ENTRY_POINT], failures)
    launch = finish(text)
    if not text.numpy_arrays:  # whose shape and flags may change
        vars(launch)["bind"] = partial(_bind, finish, {})
    return launch


def _finish(built: Built, entry: Any, failures: list[ir.Failure], text: LauncherText) -> Callable[..., Any]:
    # The packed bytes are new and ours alone, so the kernel may write its status and results into them.
    layout = struct.Struct(f"=qq24x{text.codes}{8 * built.results}x")
    slots = ", ".join([str(_pool[0]), f"{text.constant(threads.count)}[0]", *text.slots])
    text.lines.append(f"frame = {text.constant(layout.pack)}({slots})")
    text.lines.append(f"if {text.constant(entry)}(frame): {text.constant(partial(_raise, failures))}(frame)")
    text.result(built.result, "frame", _HEADER.size + 8 * built.parameters)
    return text.function()


def _bind(
    finish: Callable[[LauncherText], Callable[..., Any]],
    made: dict[int, tuple[Callable[..., Any], Callable[..., Any]]],
    specialise: Callable[[], Specialisation],
    leading: tuple[Any, ...],
) -> Callable[..., Any]:
    """A launcher for the arguments after `leading`, which are packed now."""
    if len(leading) not in made:
        arguments = list((whole := specialise()).arguments.items())
        parts = arguments[: len(leading)], arguments[len(leading) :]
        first, rest = (LauncherText(replace(whole, arguments=dict(part)), []) for part in parts)
        head = struct.Struct(f"={first.codes}")
        first.lines.append(f"return {first.constant(head.pack)}({', '.join(first.slots)})")
        rest.codes, rest.slots = f"{head.size}s{rest.codes}", ["head", *rest.slots]
        made[len(leading)] = first.function(), finish(rest)
    pack, launch = made[len(leading)]
    return FunctionType(launch.__code__, launch.__globals__ | {"head": pack(leading)}, argdefs=(False,))


def _raise(failures: list[ir.Failure], frame: bytes) -> NoReturn:
    _, _, status, *details = _HEADER.unpack_from(frame)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"cannot allocate {details[0]} bytes of `ob.scratch` for a team")
    raise failures[status - 1].as_error(*details)
