"""Builds a kernel for the CPU, and launches it."""

import ctypes
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import resources
from typing import Any, NoReturn

from outboard.build import cache
from outboard.build.host import HostCompiler, host_compiler
from outboard.compiler.ir.messages import MAX_DETAILS, Failure
from outboard.compiler.printers.cpu import ENTRY_POINT, START_OF_KERNEL, header
from outboard.runtime import printing, shortcuts, threads
from outboard.runtime.built import Built
from outboard.runtime.devices import Device, Specialisation
from outboard.runtime.launchers import LauncherText
from outboard.runtime.results import call_routine

_HEADER = struct.Struct(f"=qqq{MAX_DETAILS}qq")  # ob::Launch in compiler/printers/cpu_launch.hpp
_OUT_OF_MEMORY, _PYTHON_RAISED = -1, -2
_pool: list[ctypes.CDLL] = []  # once it is loaded


def pool_source() -> str:
    own = (resources.files(__package__).joinpath(name) for name in ("blocks.cpp", "thread_pool.cpp"))
    return header("types.hpp") + header("cpu_launch.hpp") + "".join(file.read_text(encoding="utf-8") for file in own)


class _Block:
    """Owns one of the pool's blocks, which a kernel has returned."""

    __slots__ = ("_address", "_give")

    def __init__(self, address: int) -> None:
        self._address, self._give = ctypes.c_void_p(address), _pool[0].outboard_give

    def __del__(self) -> None:
        self._give(self._address)


def _services() -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(_pool[0], "outboard_services"))


def explain(specialisation: Specialisation) -> tuple[str, list[str]]:
    from outboard.compiler import pipeline

    program = pipeline.for_cpu(specialisation.translate()[0].kernel, host_compiler().instruction_set[1])
    return program.text.partition(START_OF_KERNEL)[2], [*map(str, program.loops), *program.remarks]


def _build(specialisation: Specialisation, compiler: HostCompiler) -> tuple[Built, ctypes.CDLL]:
    if (built := shortcuts.find(specialisation, compiler.identity)) and (library := cache.built_library(built.program)):
        return built, library
    from outboard.compiler import pipeline

    libraries = []

    def generate(kernel: Any) -> str:
        source = pipeline.for_cpu(kernel, compiler.instruction_set[1]).text
        libraries.append(cache.library(source, compiler))
        return cache.name_of(source, compiler)

    return shortcuts.build(specialisation, compiler.identity, generate), libraries[0]


def launcher(specialisation: Specialisation) -> Callable[..., Any]:
    compiler = host_compiler()
    threads.threads()
    with ThreadPoolExecutor(1) as helper:  # on a first run, the thread pool is built meanwhile
        pool = None if _pool else helper.submit(cache.library, pool_source(), compiler)
        # Checks that are forced on a kernel multiply its code, and are there to find a fault.
        is_forced = specialisation.checked and specialisation.definition.options.checked is False
        built, library = _build(specialisation, compiler.at_level("-O1") if is_forced else compiler)
        if pool:
            _pool.append(pool.result())
    write = partial(_written, built, library[ENTRY_POINT])
    text = write(specialisation, 0)
    launch = text.function()
    if not any(array.is_numpy for array in text.arrays.values()):  # whose shape and flags may change
        vars(launch)["bind"] = partial(_bind, write, {})
    return launch


def _written(built: Built, entry: Any, specialisation: Specialisation, bound: int) -> LauncherText:
    text, printer = LauncherText(specialisation, built, bound), partial(_serve, specialisation.device, built)
    text.constant(printer)  # which keeps it alive
    # The packed bytes are new and ours alone, so the kernel may write its status and results into them.
    layout = struct.Struct(f"=qq{_HEADER.size - 24}xq{text.codes}{8 * built.results}x")
    slots = ", ".join(
        [text.constant(_services()), f"{text.constant(threads.count)}[0]", text.constant(id(printer)), *text.slots]
    )
    text.lines.append(f"frame = {text.constant(layout.pack)}({slots})")
    text.lines.append(f"if {text.constant(entry)}(frame): {text.constant(partial(_raise, built.failures))}(frame)")
    text.result(built.result, "frame", _HEADER.size + 8 * built.parameters, text.constant(_Block))
    return text


def _bind(
    write: Callable[[Specialisation, int], LauncherText],
    binders: dict[int, Callable[..., Callable[..., Any]]],
    specialise: Callable[[], Specialisation],
    leading: tuple[Any, ...],
) -> Callable[..., Any]:
    """A launcher for the arguments after `leading`, which are packed now."""
    if len(leading) not in binders:
        binders[len(leading)] = write(specialise(), len(leading)).binder()
    return binders[len(leading)](leading)


def _serve(device: Device, built: Built, line: bytes) -> None:
    number, *words = memoryview(line).cast("q")
    if number < 0:
        call_routine(device, built.failures, number, *words)
    else:
        printing.say(built.messages[number].text(words))


def _raise(failures: list[Failure], frame: bytes) -> NoReturn:
    _, _, status, *details = _HEADER.unpack_from(frame)
    if status == _PYTHON_RAISED:  # in a signal's handler, or in `print`
        ctypes.PYFUNCTYPE(None, ctypes.c_char_p)(("outboard_raise", _pool[0]))(frame)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"cannot allocate {details[0]} bytes for a temporary array, `ob.scratch` or `ob.local`")
    raise failures[status - 1].as_error(details)
