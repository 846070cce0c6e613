"""`outboard inspect`: what a binary offloads, read without running it."""

import math
import os
import shutil
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from outboard.cli.diagnostics import ArchFlag, say_problems
from outboard.cli.output import JsonFlag, Output

if TYPE_CHECKING:
    from outboard.diagnostics.inspect.inspection import Inspection, Runtime

KERNELS_SHOWN = 8


def inspect(
    binary: Annotated[str, typer.Argument(metavar="BINARY", help="A program, shared library or object file.")],
    arch: ArchFlag = None,
    needs: Annotated[
        list[str] | None, typer.Option(metavar="LIBRARY", help="Fail unless it loads this library, such as libquda.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every kernel and every library.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List a binary's device images and runtimes, and say why it would not run on a GPU. Never runs it."""
    from outboard.build import architectures, machine
    from outboard.build.binary import images
    from outboard.diagnostics.inspect import inspection

    for name in arch or ():
        architectures.vendor_of(name)
    gpus = [gpu for gpu in machine.find_gpus() if not arch or gpu.arch in arch]
    archs = list(dict.fromkeys(arch or (gpu.arch for gpu in gpus if gpu.arch)))
    path = binary if os.path.lexists(binary) else shutil.which(binary) or binary
    budget = math.inf if everything else images.NAME_BUDGET
    found = inspection.inspect(path, archs, needs or (), name_budget=budget, vendors={gpu.vendor for gpu in gpus})
    output = Output(as_json)
    _say_images(output, found, everything)
    _say_libraries(output, found, everything)
    for note in found.notes:
        output.say(f"Note: {note}")
    say_problems(output, found.problems)
    if not found.problems:
        output.say("No problems found.")
    output.result(_fields(found))
    raise typer.Exit(1 if found.problems else 0)


def _fields(found: "Inspection") -> dict[str, Any]:
    keys = ("model", "target", "arch", "format", "file", "kernels_complete")
    return {
        "file": found.file,
        "checked_against": list(found.archs),
        "images": [{key: getattr(i, key) for key in keys} | {"kernels": sorted(i.kernels)} for i in found.images],
        "runtimes": [asdict(runtime) for runtime in found.runtimes if runtime.kind != "system"],
        "problems": [asdict(problem) for problem in found.problems],
        "notes": found.notes,
    }


def _say_images(output: Output, found: "Inspection", everything: bool) -> None:
    from outboard.build.architectures import Vendor
    from outboard.build.binary.names import readable

    without_arch: dict[object, str] = {Vendor.HOST: "host plugin, no GPU", Vendor.INTEL: "Intel"}
    if not found.images:
        output.say(f"No device images in {found.file} or its libraries.")
    for file in dict.fromkeys(image.file for image in found.images):
        output.say(f"Device images in {file}")
        own = [image for image in found.images if image.file == file]
        for image in sorted(
            own, key=lambda image: (image.model, image.format, len(image.arch.rstrip("af")), image.arch)
        ):
            arch = image.arch or without_arch.get(image.vendor, "chosen at link time")
            count = f"{'' if image.kernels_complete else 'at least '}{len(image.kernels)}"
            output.say(f"  {image.model:<8} {arch:<10} {image.format:<11} {image.target}  kernels: {count}")
        kernels = sorted({name for image in own for name in image.kernels})
        for name in kernels if everything else kernels[:KERNELS_SHOWN]:
            text = readable(name)
            output.say(f"    {text if everything or len(text) < 110 else text[:107] + '...'}")
        if not everything and (len(kernels) > KERNELS_SHOWN or not all(image.kernels_complete for image in own)):
            output.say("    (--all lists the rest)")


def _say_libraries(output: Output, found: "Inspection", everything: bool) -> None:
    def is_routine(runtime: "Runtime") -> bool:
        """The C library, or a system library that only another library needs."""
        indirect = runtime.kind == "application" and runtime.needed_by != os.path.basename(found.file)
        return (indirect or runtime.kind == "system") and runtime.via in ("ld.so.cache", "default")

    shown = [runtime for runtime in found.runtimes if everything or not is_routine(runtime)]
    if shown:
        output.say("Libraries")
    width = max((len(runtime.name) for runtime in shown), default=0)
    for runtime in shown:
        place = f"{runtime.path} ({runtime.via})" if runtime.path else "not found"
        if runtime.path_in_empty_environment != runtime.path:
            place += f"; in an empty environment: {runtime.path_in_empty_environment or 'not found'}"
        output.say(f"  {runtime.kind:<11} {runtime.name:<{width}}  {place}")
