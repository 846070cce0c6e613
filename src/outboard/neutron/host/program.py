"""An instrument's C, built once and started afresh for each run."""

import contextlib
import os
import struct
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

import outboard
from outboard.collective import summed
from outboard.errors import InputError
from outboard.neutron.beam import trails
from outboard.neutron.beam.exchange import Argument, Columns, Settings, Setup
from outboard.neutron.beam.memory import KEPT, PASSING, Room
from outboard.neutron.host import build, data, dependencies, diagnosis, display, process, routes, scatter, sharing
from outboard.neutron.host.crew import Crew, Demand
from outboard.neutron.host.generate import generate
from outboard.neutron.host.layout import ProgramLayout
from outboard.neutron.host.memory import ProgramMemory
from outboard.neutron.host.reading import Reading
from outboard.neutron.host.text import Text
from outboard.neutron.parse import read_component
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Code, ComponentType, ParsedInstrument
from outboard.neutron.results import Monitor, Numbers
from outboard.plumbing import scratch

_IN_THE_CHILD = 6  # numbers for each bin of a monitor: its own, and those of its message
_SUMMED_FOR_A_BIN = 24  # numbers that are handed over in the time that one bin is drafted


class Program:
    """`stretches` are the runs of instances that are C. `constants` are evaluated once, for the native side.

    Only a program that `draws` can `display`. The instances that are `movable` may be left out of a run.
    """

    def __init__(
        self,
        instrument: ParsedInstrument,
        installation: Installation,
        types: Mapping[str, ComponentType],
        stretches: Sequence[range],
        constants: Sequence[Code],
        allow_shell: bool = False,
        draws: bool = False,
        movable: Iterable[int] = (),
    ) -> None:
        self.layout = ProgramLayout(
            instrument, types, sorted(stretches, key=lambda stretch: stretch.start), draws, frozenset(movable)
        )
        self.installation = installation
        self._constants, self._allow_shell = constants, allow_shell
        routes.check_jumps(instrument)
        if outboard.ranks().size > 1:
            sharing.check(self.layout, {})
        self.built, self.text = self._build()

    def _text(self, types: Mapping[str, ComponentType]) -> Text:
        """The program with the SHARE sections of these types."""
        instrument, installation = self.layout.instrument, self.installation
        users = {each.type: f"{each.place}: {each.name} ({each.type})" for each in reversed(instrument.instances)}
        lines = [(f"{code.place}: the instrument", code) for code in instrument.dependencies]
        lines += [(users[name], code) for name, kind in types.items() for code in kind.dependencies]
        flags = dependencies.flags(lines, installation, self._allow_shell)
        folders = [Path(), instrument.path.absolute().parent, *installation.folders]
        folders += [kind.path.parent for kind in types.values()]
        folders += [installation.root / "share"] if installation.root and types else []
        flags += [f"-iquote{folder}" for folder in dict.fromkeys(folders)]
        flags += ["-DUSE_MPI"] if outboard.ranks().size > 1 else []
        flags += ["-O1"] if self.layout.logs else []  # compiling takes longer than its few rays
        shares = [kind.share for kind in types.values()]
        source = generate(self.layout, self._constants, str(installation.root or "."), shares)
        return Text(source, flags, bool(self.layout.stretches), bool(self.layout.movable or self.layout.hooked))

    def _build(self) -> tuple[build.Binary, Text]:
        """In McStas, any code may use what any component's SHARE brings. We add native ones' only if it is missed."""
        hosted = {name: self.layout.types[name] for name in self.layout.by_type}
        lean = (text := self._text(hosted)).entry()
        if built := lean.find():
            return built, text
        complaint = ""
        if not lean.is_lacking:
            try:
                return lean.build([build.runtime()]), text
            except build.Rejected as rejected:
                complaint = str(rejected)
        with contextlib.suppress(build.Rejected, InputError):
            if len(every := self._every_type()) > len(hosted):
                full = (longer := self._text(every)).entry()
                built = full.find() or full.build([build.runtime()])
                if complaint:
                    lean.mark_lacking()
                return built, longer
        if not complaint:
            try:
                return lean.build([build.runtime()]), text
            except build.Rejected as rejected:
                complaint = str(rejected)
        raise diagnosis.compiler_error(self.layout, complaint)

    def _every_type(self) -> dict[str, ComponentType]:
        types = {}
        for name in dict.fromkeys(instance.type for instance in self.layout.instrument.instances):
            if name in self.layout.by_type:
                types[name] = self.layout.types[name]
            elif path := self.installation.component_path(name):
                types[name] = read_component(path, self.installation)
        return types

    def start(self, settings: Settings) -> "Run":
        return Run(self, settings)


class Run:
    """A child process that has run the instrument's INITIALIZE and placed the instances."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self._layout, self._installation = program.layout, program.installation
        self.key = program.built.key
        self.text, self._ranks = program.text, outboard.ranks()
        self._rays, self._bins, self._drafted_bins = settings.rays, 0, 0
        self._options: dict[int, str] = {}
        self._directory, self._trail = settings.directory, list[Numbers]()
        self._data = data.Gathering(settings.directory)
        self._scatter, self._reading = scatter.Scatter(), Reading()
        self.needs_batches = self._layout.monitors_see_copies
        with contextlib.ExitStack() as stack:
            folder = settings.directory or stack.enter_context(scratch.folder())
            arguments = self._arguments(settings, folder)
            with program.built.file() as path:
                self._process = process.Original(
                    path, self._layout, arguments, self._environment(), silent=self._ranks.rank > 0
                )
            stack.callback(self._process.close)
            self.crew = Crew(self._process, self._layout, self._installation, self._options, self._receive)
            stack.callback(self.crew.close)
            self.setup = self._read_setup(self._receive(self._process, "INITIALIZE")[1])
            if self._ranks.size > 1:
                sharing.check(self._layout, self._options)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _arguments(self, settings: Settings, folder: Path) -> list[str]:
        """In the order that `_ob_main` reads them. Libraries seek data beside the source, and beside the "binary"."""
        instrument, values = self._layout.instrument, settings.values
        for parameter in instrument.parameters:
            if parameter.default is None and parameter.name not in values:
                raise InputError(f"{parameter.place}: `{parameter.name}` has no default. Give {parameter.name}=VALUE.")
        source = instrument.path.absolute()
        binary = (*self._installation.folders, source.parent)[0] / instrument.name
        numbers = [settings.rays, settings.seed % 2**64, settings.gravity, self._ranks.rank, self._ranks.size]
        given = [f"={values[each.name]}" if each.name in values else "default" for each in instrument.parameters]
        numbers += [settings.directory is None, settings.buffer_size]
        return [*(str(int(number)) for number in numbers), str(folder), str(source), str(binary), *given]

    def _environment(self) -> dict[str, str]:
        root = self._installation.root
        return {**os.environ, **({"MCSTAS": str(root)} if root else {})}

    def _reply(self, section: str, *command: int, content: bytes = b"") -> list[Any]:
        """What the first process answers to a command."""
        self._process.command(*command, content=content)
        while (reply := self._receive(self._process, section))[0] != "done":
            self._data.add(data.read(*reply))
        return reply[1]

    def _receive(self, child: process.Process, section: str) -> tuple[str, list[Any]]:
        """Its next reply that is the caller's business."""
        try:
            while True:
                kind, items = child.receive()
                if kind == "sum":
                    child.send(summed(items[0]).tobytes())
                elif kind == "open":
                    text = self._reading.opened(Path(items[0]), int(items[1]), self._who(int(child.where[0])))
                    child.send(struct.pack("=q", len(text)) + text)
                elif kind == "events" and section == "TRACE":
                    self._data.add(data.read(kind, items))
                elif kind == "trail":
                    self._trail.append(items[0].reshape(-1, trails.FIELDS))
                else:
                    self._reading.check()
                    return kind, items
        except process.Died:
            self._reading.check()
            status, where = child.status(), int(child.where[0])
            raise diagnosis.death(self._layout, self._installation, where, section, status, child.said) from None

    def _who(self, number: int) -> str:
        """The instance with this number, from 1, or else the instrument."""
        instance = self._layout.hosted.get(number - 1)
        return f"{instance.place}: {instance.name} ({instance.type})" if instance else str(self._layout.instrument.path)

    @property
    def data_files(self) -> list[Path]:
        return list(self._reading.paths)

    def _read_setup(self, items: list[Any]) -> Setup:
        instrument, values = self._layout.instrument, iter(items)
        parameters: dict[str, float | int | str] = {}
        for each in instrument.parameters:
            value = next(values)
            parameters[each.name] = (
                (value or "") if each.kind == "string" else int(value) if each.kind == "int" else value
            )
        positions, rotations = np.empty((len(instrument.instances), 3)), np.empty((len(instrument.instances), 3, 3))
        arguments: dict[int, dict[str, Argument]] = {}
        for instance in instrument.instances:
            if instance.index in self._layout.with_options:
                self._options[instance.index] = next(values)
            if self._layout.draws or instance.index not in self._layout.hosted:
                given = {name: next(values) for name in instance.arguments}
                arguments[instance.index] = {
                    name: tuple(value.tolist()) if isinstance(value, np.ndarray) else value
                    for name, value in given.items()
                }
            positions[instance.index], rotations[instance.index] = next(values), next(values).reshape(3, 3)
            if not np.isfinite(positions[instance.index].sum() + rotations[instance.index].sum()):
                cause = f"{instance.name}'s AT or ROTATED is not a finite number with these parameters"
                raise InputError(f"{instance.place}: {cause}. Check what INITIALIZE computes for it.")
        return Setup(parameters, positions, rotations, arguments, int(next(values)))

    def initialise(self, rays: int = 0) -> tuple[int, list[float]]:
        """Runs the C instances' INITIALIZE. Returns the job's ray count, which they may change, and the constants.

        `rays`, unless 0, first replaces the count.
        """
        self._process.release()
        high, low, *constants = self._reply("INITIALIZE", process.INITIALISE, rays)
        self._rays = int(high) << 32 | int(low)
        return self._rays, constants

    def memory(self) -> ProgramMemory:
        """Of a program that has something to translate, once it is initialised."""

        def ask(command: tuple[int, ...], content: bytes) -> list[Any]:
            return self._reply("TRACE", *command, content=content)

        assert self.text.unit
        return ProgramMemory(self.text.unit, ask)

    def trace(self, stretch: range, rays: Columns | range) -> Iterator[Columns]:
        """The survivors, in pieces. Between pieces, only later stretches may be traced."""
        return self.crew.trace(stretch, rays)

    def take_trail(self) -> list[Numbers]:
        """The entries that have come since the last call."""
        taken, self._trail = self._trail, []
        return taken

    def display(self, index: int) -> display.Display:
        """What a C instance's MCDISPLAY draws, once it is initialised."""
        with self._process.captured() as printed:
            (status,) = self._reply("MCDISPLAY", process.DISPLAY, index)
        if status and self._ranks.rank == 0:
            warnings.warn(
                f"{self._who(index + 1)} failed in its MCDISPLAY, so its picture may lack parts.", stacklevel=1
            )
        return display.read("".join(text for stream, text in printed if stream == "stdout"))

    def require_room(self, room: Room) -> None:
        """A draft before any ray tells the monitors' sizes."""
        drafted = list(self.crew.put_out("SAVE", process.DRAFT, -1)) if self._layout.has_monitors else []
        for found in (data.outline(items) for kind, items in drafted if kind == "histogram"):
            self._bins += (bins := found.columns * found.rows)
            self._drafted_bins += bins * self._sees_copies(found.author)
            kept = _IN_THE_CHILD + KEPT + scatter.NUMBERS_FOR_A_BIN * self._sees_copies(found.author)
            if shortage := room.shortage(0, kept * bins, PASSING * bins):
                raise InputError(f"{self._who(found.author)}: {shortage}")

    def share_among(self, cores: int, room: Room) -> None:
        """Lets the C use this many cores, if it can. Call it after `require_room`, and before any ray."""
        if cores > 1 and not self._layout.logs:
            spare = room.spare() // (8 * _IN_THE_CHILD * max(self._bins, 1))
            self.crew.prepare(cores, Demand(self._rays, self._bins, self.needs_batches, spare))

    def batch_ends(self, rays: int, summed: int) -> Iterable[int]:
        """For this rank's `rays`. Translated instances have `summed` numbers to hand over before each draft."""
        bins = max(self._drafted_bins, summed // _SUMMED_FOR_A_BIN)
        return scatter.batches(rays, self._ranks.size, bins) if self.needs_batches else [rays]

    def end_batch(self, traced: int, is_last: bool) -> None:
        """Notes what the monitors hold, now that this rank has traced this many source rays and all their copies."""
        batch = self._scatter.begin_draft(traced, self._data.row_counts())
        for kind, items in self.crew.put_out("SAVE", process.DRAFT, batch, is_last):
            if kind == "events":
                self._scatter.add_list(data.outline(items))
            else:
                self._scatter.add_histogram(data.read(kind, items, is_draft=True), data.outline(items).batch)

    def _sees_copies(self, author: int) -> bool:
        return self.needs_batches and (author == 0 or author - 1 in self._layout.sees_copies)

    def _puts_out_sums(self, author: int) -> bool:
        instance = self._layout.hosted.get(author - 1)
        options = self._options.get(author - 1, "")
        return instance is not None and sharing.puts_out_sums(self._layout.types[instance.type], options)

    def traffic(self) -> Mapping[int, tuple[int, int, int]]:
        """This rank's rays at each C instance: those that arrived, were lost, and were lost for their weight."""
        counts = self.crew.traffic().tolist()
        return {index: (counts[index][0], counts[index][1], counts[index][2]) for index in self._layout.hosted}

    def _gather(self, section: str, command: int) -> None:
        for kind, items in self.crew.put_out(section, command):
            self._data.add(data.read(kind, items))

    def finish(self, traced: int) -> list[Monitor]:
        """Runs SAVE and FINALLY on all ranks together. `traced` is the whole job's count of source rays."""
        self._gather("SAVE", process.SAVE)
        try:
            self._gather("FINALLY", process.FINALLY)
        except InputError as error:
            if self._ranks.size > 1:  # the others may be waiting for this one
                raise
            print(f"Warning: {error}\nThe monitors were saved before that, and are kept.", file=sys.stderr)
        self.crew.dismiss()
        return self._monitors(self._data.histograms, self._data.lists(), traced)

    def snapshot(self, traced: int) -> list[Monitor]:
        """As `finish`, but in a copy of the program and without FINALLY, so that the run can go on."""
        real, self._data = self._data, data.Gathering(self._directory)
        try:
            self._gather("SAVE", process.SNAPSHOT)
            return self._monitors(self._data.histograms, [*real.lists(), *self._data.lists()], traced)
        finally:
            self._data = real

    def _monitors(self, histograms: list[data.DataSet], lists: list[data.DataSet], traced: int) -> list[Monitor]:
        data.check_axes(self._ranks.gather([(each.monitor.component, each.monitor.axes) for each in histograms]))
        merged = data.merge(histograms, lists, self._directory)
        monitors = []
        for number, each in zip(scatter.numbered(merged), merged, strict=True):
            monitor, adds_up = each.monitor, each.sums and self._puts_out_sums(each.author)
            if each.sums and self._sees_copies(each.author):
                monitor = self._scatter.with_errors(each, number, lists, adds_up)
            elif each.sums:
                monitor = replace(monitor, honest_error=monitor.mcstas_ERR)
            is_short = adds_up and 0 < traced < self._rays
            monitors.append(data.scaled(monitor, self._rays / traced, self._directory) if is_short else monitor)
        return monitors
