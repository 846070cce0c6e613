"""Runs the command line in a forked child: that is quick, and whatever happens to the child spares the tests."""

import faulthandler
import os
import resource
import signal
import sys
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

from outboard.cli.main import main

TRACEBACK = 70
CPU_SECONDS, WALL_SECONDS, SPARE_BYTES = 15, 300, 4 << 30


class Outcome(NamedTuple):
    """A negative `status` is a signal. `said` is both standard output and standard error."""

    status: int
    said: str

    @property
    def crashed(self):
        return self.status not in (0, 1, 2, 3) or "Traceback" in self.said or "Exception ignored" in self.said


def _status(line):
    with mock.patch.object(sys, "argv", ["outboard", *line.split()]), warnings.catch_warnings():
        try:
            main()
        except SystemExit as ending:
            return ending.code


def warm_up(line):
    """Runs a command in this process, so that children find its modules imported and its kernels loaded."""
    assert _status(line) in (0, 1)


def forked(line, file_bytes=None, output=None):
    """No file can grow past `file_bytes`, as on a full disk. `output` is a file that takes standard output."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
        child = os.fork()
    if not child:
        status = TRACEBACK
        try:
            os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT) if output else writing, 1)
            os.dup2(writing, 2)
            _confine(file_bytes)
            status = _status(line)
            sys.stdout.flush()
        except BaseException:
            status = TRACEBACK
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading, errors="replace") as pipe:
        said = pipe.read()
    return Outcome(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said)


def _confine(file_bytes):
    """Gives the child streams like a new process's, and turns a hang or a runaway allocation into a quick end."""
    sys.stdout = open(1, "w", closefd=False)
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.dont_write_bytecode = True  # Python would leave a cut-off file, and fail on it ever after
    sys.unraisablehook = sys.__unraisablehook__
    faulthandler.enable(sys.stderr)
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
        faulthandler.register(number, sys.stderr, chain=True)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    signal.alarm(WALL_SECONDS)
    with open("/proc/self/statm") as sizes:
        mapped = int(sizes.read().split()[0]) * resource.getpagesize()
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_AS, mapped + SPARE_BYTES)
    if file_bytes is not None:
        limit_files(file_bytes)


def limit_files(size):
    _limit(resource.RLIMIT_FSIZE, size)


def _limit(kind, most):
    resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
