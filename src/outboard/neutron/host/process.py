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
import selectors
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import DeviceUnavailable
from outboard.neutron.host.layout import CAPACITY, Layout

INITIALISE, TRACE, RESUME, SAVE, FINALLY, ADDRESSES, PEEK, POKE, DRAFT, SNAPSHOT, DISPLAY = range(11)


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


class Process:
    """What it prints is held back until `release`, and dropped if it is `silent`. `said` is the latest of it."""

    def __init__(
        self, program: Path, layout: Layout, arguments: Sequence[str], environment: Mapping[str, str], silent: bool
    ) -> None:
        count, buffers = len(layout.instrument.instances), (layout.most_stretches, 2, len(layout.rows) + 2, CAPACITY)
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        in_memory = hasattr(os, "memfd_create")
        with open(os.memfd_create("rays"), "r+b") if in_memory else tempfile.TemporaryFile() as memory:
            memory.truncate(8 * (1 + 3 * count + int(np.prod(buffers))))
            words = np.frombuffer(mmap.mmap(memory.fileno(), 0), np.int64)
            passed = (commands, replies, memory.fileno())
            try:
                self._child = subprocess.Popen(
                    [program, *map(str, passed), *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=passed,
                    env=environment,
                )
            except OSError as error:
                os.close(self._commands)
                os.close(self._replies)
                advice = "Point TMPDIR at a folder from which programs may run."
                raise DeviceUnavailable(f"cannot start the instrument's program: {error}. {advice}") from None
            finally:
                os.close(commands)
                os.close(replies)
        self.where, self.traffic = words[:1], words[1 : 1 + 3 * count].reshape(count, 3)
        self.buffers = words[1 + 3 * count :].reshape(buffers)
        self.said = ""
        self._silent = silent
        self._held: list[tuple[str, str]] | None = []
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._replies, selectors.EVENT_READ)
        for name in ("stdout", "stderr"):
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            self._selector.register(getattr(self._child, name), selectors.EVENT_READ, (name, decoder))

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

    def command(self, *numbers: int) -> None:
        self.send(struct.pack("=6q", *numbers, *[0] * (6 - len(numbers))))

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
        content = bytearray()
        while len(content) < size:
            if not self._pass_on([key for key, _ in self._selector.select()]):
                continue
            if not (more := os.read(self._replies, min(size - len(content), 1 << 20))):
                raise Died
            content += more
        return content

    def _pass_on(self, ready: list[selectors.SelectorKey]) -> bool:
        """Whether a reply is ready."""
        for key in ready:
            if key.data is None:
                continue
            if printed := os.read(key.fd, 1 << 16):
                text = key.data[1].decode(printed)
                self.said = (self.said + text)[-4000:]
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
        status = self._child.wait()
        self._pass_on([key for key, _ in self._selector.select(0)])
        return status

    def close(self) -> None:
        if self._selector.get_map() is None:
            return
        self._child.kill()
        with self._child:
            self._selector.close()
        os.close(self._commands)
        os.close(self._replies)
