"""A running program: its pipes, its printing and its shared memory.

A command is six 64-bit integers. A reply is a length and then items, each a tag, a length and bytes; its last item
is its kind. The shared memory holds the number of the instance at work; each instance's counts of rays that arrived,
were lost, and were lost with a weight that is not finite; and for each stretch a buffer in and a buffer out: the rows
of `Columns.state`, then `origin` and `stream`.
"""

import codecs
import contextlib
import mmap
import os
import re
import selectors
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import DeviceUnavailable
from outboard.neutron.host.layout import CAPACITY, ProgramLayout

INITIALISE, TRACE, RESUME, SAVE, FINALLY, ADDRESSES, PEEK, POKE, ADD = range(9)
HOLDINGS, FORK, REAP, CHOOSE, DRAFT, SNAPSHOT, DISPLAY = range(9, 16)
MARK = re.compile("\0([0-9]+)\0")  # after CHOOSE, what each author prints follows its number


class Died(Exception):
    pass


def _items(message: bytearray) -> list[Any]:
    items: list[Any] = []
    at = 0
    while at < len(message):
        tag, size = struct.unpack_from("=cq", message, at)
        at += 9
        if tag == b"d":
            items.append(struct.unpack_from("=d", message, at)[0])
        elif tag == b"b":
            items.append(memoryview(message)[at : at + size])
        elif tag == b"s":
            items.append(os.fsdecode(bytes(message[at : at + size])))
        else:
            items.append(np.frombuffer(message, np.float64, size // 8, at).copy() if tag == b"v" else None)
        at += size
    return items


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Each end is closed with its stack."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends


class Process(ABC):
    """What it prints is held back until `release`, and dropped if it is `silent`. `said` is the latest of it."""

    def __init__(self, layout: ProgramLayout, silent: bool) -> None:
        count, buffers = len(layout.instrument.instances), (layout.most_stretches, 2, len(layout.rows) + 2, CAPACITY)
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            commands, self._commands = _pipe(theirs, ours)
            (self._replies, replies), (out, stdout), (err, stderr) = (_pipe(ours, theirs) for _ in range(3))
            in_memory = hasattr(os, "memfd_create")
            memory = theirs.enter_context(
                open(os.memfd_create("rays"), "r+b") if in_memory else tempfile.TemporaryFile()
            )
            memory.truncate(8 * (1 + 3 * count + int(np.prod(buffers))))
            words = np.frombuffer(mmap.mmap(memory.fileno(), 0), np.int64)
            self._selector = ours.enter_context(selectors.DefaultSelector())
            self._start([commands, replies, memory.fileno(), stdout, stderr], ours)
            self._stack = ours.pop_all()
        self.where, self.traffic = words[:1], words[1 : 1 + 3 * count].reshape(count, 3)
        self.buffers = words[1 + 3 * count :].reshape(buffers)
        self.said = ""
        self._layout, self._silent = layout, silent
        self._held: list[tuple[str, str]] | None = []
        self._selector.register(self._replies, selectors.EVENT_READ)
        for name, pipe in ("stdout", out), ("stderr", err):
            self._selector.register(
                pipe, selectors.EVENT_READ, (name, codecs.getincrementaldecoder("utf-8")("replace"))
            )

    @abstractmethod
    def _start(self, files: list[int], closing: contextlib.ExitStack) -> None:
        """`files` are its commands, replies, memory, standard output and standard error."""

    @abstractmethod
    def _wait(self) -> int: ...

    def release(self) -> None:
        held, self._held = self._held or [], None
        for name, text in held:
            self._print(name, text)

    @contextlib.contextmanager
    def captured(self) -> Iterator[list[tuple[str, str]]]:
        """What it prints meanwhile is not passed on: each piece is listed, after the name of its stream."""
        before, self._held = self._held, []
        try:
            yield self._held
        finally:
            self._held = before

    def command(self, *numbers: int, content: bytes = b"") -> None:
        """If it has died, the next `receive` says so."""
        self.said = ""
        with contextlib.suppress(Died):
            self.send(struct.pack("=6q", *numbers, *[0] * (6 - len(numbers))))
            self.send(content)

    def ask(self, *numbers: int, content: bytes = b"") -> list[Any]:
        """For a command that runs none of the user's C."""
        self.command(*numbers, content=content)
        return self.receive()[1]

    def send(self, content: bytes) -> None:
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[os.write(self._commands, rest) :]
        except BrokenPipeError:
            raise Died from None

    def receive(self) -> tuple[str, list[Any]]:
        *items, kind = _items(self._read(struct.unpack("=q", self._read(8))[0]))
        return kind, items

    def _read(self, size: int) -> bytearray:
        """What it printed before replying is passed on first."""
        rest = memoryview(content := bytearray(size))
        while rest:
            if not self._pass_on([key for key, _ in self._selector.select()]):
                continue
            if not (count := os.readv(self._replies, [rest])):
                raise Died
            rest = rest[count:]
        return content

    def _pass_on(self, ready: list[selectors.SelectorKey]) -> bool:
        """Whether a reply is ready."""
        for key in ready:
            if key.data is None:
                continue
            if printed := os.read(key.fd, 1 << 16):
                text = key.data[1].decode(printed)
                self.said = MARK.sub("", self.said + text)[-4000:]
                self._print(key.data[0], text)
            else:
                self._selector.unregister(key.fileobj)
        return any(key.data is None for key in ready)

    def _print(self, name: str, text: str) -> None:
        if self._held is not None:
            self._held.append((name, text))
        elif not self._silent:
            getattr(sys, name).write(text)
            getattr(sys, name).flush()

    def status(self) -> int:
        """Of a program that has died."""
        status = self._wait()
        self._pass_on([key for key, _ in self._selector.select(0)])
        return status

    def close(self) -> None:
        self._stack.close()


class Original(Process):
    """The program, started afresh. The files of all its copies reach it through `carrier`."""

    def __init__(
        self,
        program: Path,
        layout: ProgramLayout,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        silent: bool,
    ) -> None:
        self._program, self._arguments, self._environment = program, arguments, environment
        super().__init__(layout, silent)

    def _start(self, files: list[int], closing: contextlib.ExitStack) -> None:
        self.carrier, far_end = socket.socketpair()
        closing.enter_context(self.carrier)
        with far_end:
            passed = (*files[:3], far_end.fileno())
            try:
                self._child = subprocess.Popen(
                    [self._program, *map(str, passed), *self._arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=files[3],
                    stderr=files[4],
                    pass_fds=passed,
                    env=self._environment,
                )
            except OSError as error:
                advice = "Point TMPDIR at a folder from which programs may run."
                raise DeviceUnavailable(f"cannot start the instrument's program: {error}. {advice}") from None
        closing.enter_context(self._child)
        closing.callback(self._child.kill)

    def _wait(self) -> int:
        return self._child.wait()


class Copy(Process):
    """A fork of a process that is waiting for a command. `forks.c` says what its `number` means."""

    def __init__(self, parent: "Original | Copy", number: int) -> None:
        self._parent, self._number, self._status = parent, number, list[int]()
        self.carrier: socket.socket = parent.carrier
        super().__init__(parent._layout, parent._silent)

    def _start(self, files: list[int], closing: contextlib.ExitStack) -> None:
        socket.send_fds(self.carrier, [b"\0"], files)
        if (pid := int(self._parent.ask(FORK, self._number)[0])) < 0:
            raise ChildProcessError("the system allows no more processes")
        self._pid = pid

    def _wait(self, kill: bool = False) -> int:
        try:
            self._status = self._status or [int(self._parent.ask(REAP, self._pid, kill)[0])]
        except Died:  # and took this one with it
            self._status = [-signal.SIGKILL]
        return self._status[0]

    def end(self) -> None:
        """Its parent must be waiting for a command. After only `close`, it ends with its parent."""
        self._wait(kill=True)
        self.close()
