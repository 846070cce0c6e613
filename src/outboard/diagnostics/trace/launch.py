"""Building the preloaded library, and running a command under it."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from outboard.build.process import run
from outboard.errors import DeviceUnavailable, InputError
from outboard.plumbing import executables, scratch, store, zig

LIBRARY = "liboutboard-trace.so"
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector", "-pthread")
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


@contextmanager
def _shim(folder: Path) -> Iterator[None]:
    """Puts the library for this machine in `folder`. It is built on first use."""
    if platform.machine() not in ("x86_64", "aarch64") or platform.libc_ver()[0] != "glibc":
        raise DeviceUnavailable("trace needs Linux with glibc, on x86-64 or AArch64. `outboard inspect` works here.")
    sources = {item.name: item.read_bytes() for item in files(__package__).joinpath("shim").iterdir()}
    key = repr((sorted(sources.items()), _FLAGS, platform.machine(), platform.libc_ver()))
    if (content := store.get("trace", key)) is None:
        store.put("trace", key, content := _build(sources, folder))
    with executables.lent("trace", key, content, folder) as path:
        (folder / LIBRARY).symlink_to(path)
        yield


def _build(sources: dict[str, bytes], parent: Path) -> bytes:
    compiler = next(([found] for found in map(shutil.which, ("gcc", "clang", "cc")) if found), zig.command())
    if not compiler:
        raise DeviceUnavailable(
            f"trace builds a small library on first use. Run {zig.INSTALL}, or put gcc, clang or cc on PATH."
        )
    with scratch.folder(parent) as folder, zig.environment(compiler) as own:
        for name, text in sources.items():
            Path(folder, name).write_bytes(text)
        units = sorted(name for name in sources if name.endswith(".c"))
        outcome = run([*compiler, *_FLAGS, *units, "-o", LIBRARY, "-ldl"], timeout=120, cwd=folder, env=own)
        if not outcome.ok:
            raise DeviceUnavailable(f"{compiler[0]} could not build the tracing library:\n{outcome.output}")
        return Path(folder, LIBRARY).read_bytes()


def _environment(folder: Path, events: int) -> dict[str, str]:
    if re.search(r"[\s:$]", str(folder)):
        raise InputError(f"LD_PRELOAD cannot name {folder}. Give a --scratch folder with no space, colon or $ in it.")
    theirs = [name for name in re.findall(r"[^:\s]+", os.environ.get("LD_PRELOAD", "")) if not name.endswith(LIBRARY)]
    return {
        **os.environ,
        "LD_PRELOAD": ":".join([*theirs, str(folder / LIBRARY)]),
        "OUTBOARD_TRACE_FOLDER": str(folder),
        "OUTBOARD_TRACE_EVENTS": str(events),
        # AddressSanitizer refuses to start behind any preloaded library, though we replace nothing that it needs.
        "ASAN_OPTIONS": "verify_asan_link_order=0:" + os.environ.get("ASAN_OPTIONS", ""),
    }


def _in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run_traced(command: Sequence[str], folder: Path, events: int, output_to_stderr: bool) -> tuple[int, int]:
    """Run `command` with our descriptors and signals, recording into `folder`. Returns its process ID and status."""
    env = _environment(folder, events)
    with _shim(folder):
        return _run(command, env, output_to_stderr)


def _run(command: Sequence[str], env: dict[str, str], output_to_stderr: bool) -> tuple[int, int]:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():  # else the terminal sent it too
            child.send_signal(number)

    handled = [number for number in _FORWARDED if signal.getsignal(number) is not signal.SIG_IGN]  # as under nohup
    previous = {number: signal.signal(number, forward) for number in handled}
    try:
        child = subprocess.Popen(command, env=env, close_fds=False, stdout=sys.stderr if output_to_stderr else None)
        for number in early:
            child.send_signal(number)
        return child.pid, child.wait()
    except OSError as error:
        hint = f"Did you mean ./{command[0]}?" if "/" not in command[0] and os.path.isfile(command[0]) else ""
        raise InputError(f"cannot run {command[0]}: {error.strerror}. {hint or 'Check its path and mode.'}") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
