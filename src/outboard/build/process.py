"""Running a tool that may crash, hang or be absent, without taking us with it."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from outboard.plumbing import scratch

OUTPUT_LIMIT = 1 << 20
_POLL_SECONDS = 0.1
_PAGE = 4096
interrupted = threading.Event()  # Ctrl-C reaches only the main thread; setting this stops the tools of the others


@dataclass(frozen=True)
class Outcome:
    """How a command ended, with its standard output and error interleaved."""

    status: int
    output: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0


def describe_exit(status: int) -> str:
    """Words for a `subprocess` return code, which is negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def run(
    command: Sequence[str], *, timeout: float = 30, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Outcome:
    """Run `command` in the C locale, with `env` added. Past `timeout` seconds it is killed with all that it started."""
    # A file, not a pipe: a daemon that the tool leaves behind would hold a pipe open.
    with scratch.folder() as folder, open(folder / "log", "a+b") as log:
        try:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env={**os.environ, "LC_ALL": "C", **(env or {})},
                process_group=0,
            )
        except OSError as error:
            return Outcome(127, f"{command[0]}: {error.strerror}")
        try:
            deadline = time.monotonic() + timeout
            while child.poll() is None and time.monotonic() < deadline and not interrupted.is_set():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
        finally:
            timed_out = child.poll() is None
            if timed_out:
                os.killpg(child.pid, signal.SIGKILL)
        status = child.wait()
        log.seek(0)
        output = log.read(OUTPUT_LIMIT).decode(errors="replace")
        if status:
            scratch.check_complaints(output)
            log.write(bytes(_PAGE))  # raises if there was no room even for the complaint
        return Outcome(status, output, timed_out)
