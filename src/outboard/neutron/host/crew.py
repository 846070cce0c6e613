"""The processes that trace a run's C: the program itself and, once a stretch has proved long and fit, its workers.

A spare copy is made before any ray. Workers are made from it, so they share INITIALIZE's tables and start with empty
tallies; what translated instances add goes to the first process alone. Each process runs SAVE on its own tallies, and
the data sets are summed here.
"""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam.exchange import Columns
from outboard.neutron.host import classes, process, rounds, shares, sharing, trial
from outboard.neutron.host.layout import CAPACITY, ProgramLayout
from outboard.neutron.host.process import Copy, Process
from outboard.neutron.host.rounds import Rays
from outboard.neutron.host.scatter import BATCHES
from outboard.neutron.host.shares import Indivisible
from outboard.neutron.parse.installation import Installation

_TRIAL_SECONDS = 0.04  # of tracing, on the rays of a trial
_WORTH_SECONDS = 0.5  # of tracing still to come, which repay a trial
_FIRST_RAYS = 16
_WORKER_SECONDS, _BIN_SECONDS = 1e-3, 4e-8  # that each worker costs us whenever the monitors are put out
_FILES_FOR_A_WORKER = 12  # twice the descriptors that it takes
_TRIAL_WORKERS = 3
_REPORTS = {"changes": "writes a file or starts a program", "lists": "puts out a list of events"}


@dataclass(frozen=True)
class Demand:
    """`bins` are those of all C monitors, and `room` is how many more copies of them fit in memory."""

    rays: int
    bins: int
    has_batches: bool
    room: int


@dataclass
class _Pace:
    """Of a stretch that the first process traces alone. `sample` has its first rays."""

    rays: int = 0
    seconds: float = 0.0
    sample: list[Rays] = field(default_factory=list)


class Crew:
    """`one_core` is why a stretch that is long enough is not shared, or empty. `options` are as in `sharing`."""

    def __init__(
        self,
        first: process.Original,
        layout: ProgramLayout,
        installation: Installation,
        options: Mapping[int, str],
        receive: rounds.Receive,
    ) -> None:
        self._first, self._layout, self._options, self._listen = first, layout, options, receive
        self._stock = {name for name in layout.by_type if installation.is_stock(layout.types[name].path)}
        self._numbers, self._paces, self._shared = dict[range, int](), dict[range, _Pace](), set[range]()
        self._workers, self._authors = list[Copy](), set[int]()
        self._spare: Copy | None = None
        self._job, self._most, self._obstacle = Demand(0, 0, False, 0), 1, ""
        self.cores, self.one_core = 1, ""

    def prepare(self, cores: int, job: Demand) -> None:
        self._job, self._most = job, min(cores, max(os.sysconf("SC_OPEN_MAX") // _FILES_FOR_A_WORKER, 2))
        held, threads = self._first.ask(process.HOLDINGS)
        if ob.ranks().size > 1:
            self._obstacle = "there are several ranks, and each has one"
        elif held or threads > 1:
            self._obstacle = f"INITIALIZE leaves {held} open" if held else "INITIALIZE starts threads of its own"
        elif job.room < _TRIAL_WORKERS + 2:
            self._obstacle = "there is no memory for more copies of its monitors"
        elif not self._obstacle:
            try:
                self._spare = Copy(self._first, 0)
            except OSError as error:
                self._obstacle = f"no process could be started ({error})"

    def forbid(self, reason: str) -> None:
        self._obstacle = self.one_core = reason

    def explain(self, found: Indivisible) -> str:
        return f"{self._who(found.author)} {found.cause}"

    def _who(self, author: int) -> str:
        instance = self._layout.hosted.get(author - 1)
        return f"{instance.name} ({instance.type})" if instance else "the instrument"

    def _receive(self, child: Process, section: str) -> tuple[str, list[Any]]:
        kind, items = self._listen(child, section)
        if kind in _REPORTS:
            raise Indivisible(int(child.where[0]), _REPORTS[kind])
        return kind, items

    def trace(self, stretch: range, rays: Rays) -> Iterator[Columns]:
        if stretch not in self._numbers:
            self._numbers[stretch] = len(self._numbers)
            self._paces |= {stretch: _Pace()} if self._most > 1 else {}
        done, total = 0, rounds.count(rays)
        while done < total:
            team: list[Process] = [self._first, *(self._workers if stretch in self._shared else ())]
            pace = self._paces.get(stretch)
            size = min(max(3 * pace.rays, _FIRST_RAYS), CAPACITY) if pace else CAPACITY * len(team)
            some = rounds.part(rays, done, done + size)
            jobs = list(zip(team, rounds.divided(some, len(team)), strict=True))
            seconds, begun = 0.0, time.perf_counter()
            for ready in rounds.trace(self._receive, self._numbers[stretch], stretch, jobs):
                seconds += time.perf_counter() - begun
                yield rounds.joined(list(ready.values()))
                begun = time.perf_counter()
            done += rounds.count(some)
            if pace:
                self._note(stretch, pace, some, seconds + time.perf_counter() - begun, total - done)

    def _note(self, stretch: range, pace: _Pace, rays: Rays, seconds: float, waiting: int) -> None:
        """Decides on the stretch once it is known to be long. How far the run has come shows in the rays' origins."""
        if pace.seconds <= _TRIAL_SECONDS or not pace.sample:
            room = rounds.part(rays, 0, max(CAPACITY - pace.rays, 0))
            pace.sample += [room if isinstance(room, range) else rounds.joined([room])] * bool(rounds.count(room))
        pace.rays, pace.seconds = pace.rays + rounds.count(rays), pace.seconds + seconds
        started = rays.stop if isinstance(rays, range) else int(rays.origin.max()) + 1
        coming = pace.seconds * max(self._job.rays / started - 1, waiting / pace.rays)
        cost = _WORKER_SECONDS + _BIN_SECONDS * self._job.bins
        cores = min(self._most, int(math.sqrt(coming / (cost * (BATCHES if self._job.has_batches else 2)))))
        if pace.seconds < _TRIAL_SECONDS or coming < _WORTH_SECONDS + 4 * _TRIAL_WORKERS * cost or cores < 2:
            return
        del self._paces[stretch]
        first, last = pace.sample[0], pace.sample[-1]
        columns = [each for each in pace.sample if isinstance(each, Columns)]
        sample = (
            range(first.start, last.stop)
            if isinstance(first, range) and isinstance(last, range)
            else rounds.joined(columns)
        )
        sample = rounds.part(sample, 0, min(max(int(pace.rays * _TRIAL_SECONDS / pace.seconds), _FIRST_RAYS), CAPACITY))
        try:
            reason = self._obstacle or self._share(stretch, sample, min(cores, self._job.room - 1))
        except Indivisible as found:
            reason = self.explain(found)
        except OSError as error:
            reason = f"no process could be started ({error})"
        self.one_core = self.one_core or reason

    def _share(self, stretch: range, sample: Rays, cores: int) -> str:
        """Returns why not. An instance with no TRACE, such as a logger of Union, may tally the rays of any stretch."""
        layout = self._layout
        instances = [
            each
            for each in layout.hosted.values()
            if each.index in stretch or not classes.touches_rays(layout.types[each.type], each)
        ]
        for author, cause in sharing.against_cores(layout, instances, self._options, self._stock):
            raise Indivisible(author, cause)
        authors = {0, *(each.index + 1 for each in instances if each.type != classes.PROGRESS or each.extend)}
        users = {0, *(each.index + 1 for each in layout.hosted.values() if each.type not in self._stock)}
        with contextlib.ExitStack() as stack:
            tried = [stack.enter_context(self._for_now(None)) for _ in range(_TRIAL_WORKERS)]
            try:
                if not trial.trace(self._receive, tried, self._numbers[stretch], stretch, sample):
                    first, last = (layout.hosted[index].name for index in (stretch[0], stretch[-1]))
                    return f"from {first} to {last}, a ray's fate depends on earlier rays"
                trial.finish(self._receive, tried, authors, users)
            except InputError as error:
                return f"a trial on several cores failed at {str(error).splitlines()[0].partition('. Its last')[0]}"
        while len(self._workers) + 1 < cores:
            self._workers.append(self._worker())
            self._workers[-1].release()
        self._authors |= authors
        self._shared.add(stretch)
        self.cores = len(self._workers) + 1
        self._choose(self._first, None)
        for worker in self._workers:
            self._choose(worker, self._authors)
        return ""

    def _worker(self) -> Copy:
        assert self._spare
        try:
            return Copy(self._spare, len(self._workers) + 1)
        except process.Died:
            raise ChildProcessError("the one to copy was killed") from None

    def _choose(self, child: Process, authors: set[int] | None) -> None:
        """Whose SAVE and FINALLY it runs; with None, everyone's."""
        mask = bytes(authors is None or k in authors for k in range(len(self._layout.instrument.instances) + 1))
        child.command(process.CHOOSE, len(mask), content=mask)
        self._receive(child, "TRACE")

    @contextlib.contextmanager
    def _for_now(self, authors: set[int] | None) -> Iterator[Copy]:
        worker = self._worker()
        try:
            self._choose(worker, authors)
            yield worker
        finally:
            worker.end()

    def traffic(self) -> NDArray[np.int64]:
        return sum((worker.traffic for worker in self._workers), self._first.traffic)

    def put_out(self, section: str, *command: int) -> Iterator[tuple[str, list[Any]]]:
        """The data sets of a command, for all the rays. The workers go first, so that they fail before FINALLY acts."""
        with contextlib.ExitStack() as stack:
            if self._shared and command[0] in (process.SAVE, process.FINALLY):
                stack.enter_context(self._printing_once(command[0]))
            workers = self._workers if self._shared else []
            for worker in workers:
                worker.command(*command)
            sums = shares.WorkerSums(self._authors, (self._share_of_data(worker, section) for worker in workers))
            self._first.command(*command)
            while (reply := self._receive(self._first, section))[0] != "done":
                yield reply[0], sums.added(reply[1])
            sums.check_spent()

    def _share_of_data(self, worker: Copy, section: str) -> Iterator[list[Any]]:
        try:
            yield from shares.data_sets(self._receive, worker, section)
        except InputError:  # which it might not have done with all the rays
            raise Indivisible(int(worker.where[0]), f"fails in {section} with a share of the rays") from None

    @contextlib.contextmanager
    def _printing_once(self, command: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            pieces = [stack.enter_context(child.captured()) for child in (self._first, *self._workers)]
            idle = self._printed_by_the_idle(command)
            try:
                yield
            finally:
                first, *others = map(shares.by_author, pieces)
                shares.print_once(first, others, idle, self._who)

    def _printed_by_the_idle(self, command: int) -> shares.Printed:
        """By a worker that has traced no ray, as far as it gets."""
        pieces: list[tuple[str, str]] = []
        with contextlib.suppress(InputError, Indivisible, OSError), self._for_now(self._authors) as idle:
            for each in range(process.SAVE, command + 1):
                with idle.captured() as pieces:
                    idle.command(each)
                    for _ in shares.data_sets(self._receive, idle, "SAVE"):
                        continue
        return shares.by_author(pieces)

    def dismiss(self) -> None:
        """Waits for each copy to end, so that none is left to the system."""
        for copy in [*self._workers, *filter(None, [self._spare])]:
            copy.end()

    def close(self) -> None:
        for copy in [*self._workers, *filter(None, [self._spare])]:
            copy.close()
