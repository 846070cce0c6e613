"""MCPL_output: an MCPL file of the rays that arrive, as they are, in the order of their source rays."""

import itertools
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam import events
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.recording import Recording, Slate
from outboard.neutron.beam.taps import Tap
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import VS2E
from outboard.neutron.output import mcpl_files
from outboard.neutron.output.keys import spelling

_POSITION, _VELOCITY, _TIME, _WEIGHT, _SPIN = 0, 3, 6, 7, 8  # the flag is last


@ob.struct
class Recorder:
    slate: Slate
    has_spin: bool
    flag: int  # the row of one of the USERVARS, or -1

    def trace(self, ray: Ray) -> Ray:
        if self.slate.is_open & (not ray.absorbed):
            for axis in range(3):
                self.slate.put(ray, _POSITION + axis, ray.position[axis])
                self.slate.put(ray, _VELOCITY + axis, ray.velocity[axis])
                if self.has_spin:
                    self.slate.put(ray, _SPIN + axis, ray.spin[axis])
            self.slate.put(ray, _TIME, ray.time)
            self.slate.put(ray, _WEIGHT, ray.p)
            if self.flag >= 0:
                self.slate.put(ray, _SPIN + 3 if self.has_spin else _SPIN, ray.variable(self.flag))
            self.slate.keep(ray)
        return ray.scatter()


class _Writing(Tap):
    """`flag_kind` is the C type of the flag, or empty. With `counts_rays`, weights are those of one source ray."""

    def __init__(self, site: Site, path: Path | None, header: mcpl_files.Header, flag_kind: str, counts_rays: bool):
        self._site, self._path, self._header = site, path, header
        self._flag_kind, self._counts_rays = flag_kind, counts_rays
        columns = _SPIN + 3 * header.has_spin + bool(flag_kind)
        self.recording = Recording(site.device, site._common, columns, site._is_split)
        if path is None:
            self.recording.close()

    def collect(self, slots: int) -> None:
        self.recording.collect(slots)

    def finish(self, scale: float, traced: range) -> None:
        """The monitors are worth saving even if this fails."""
        if self._path is None:
            return
        rays = sum(ob.ranks().gather(len(traced)))
        header = replace(self._header, rays=rays) if self._counts_rays else self._header
        pieces = events.gathered(rows for _, rows in self.recording.earliest(len(self.recording)))
        try:
            if ob.ranks().rank == 0:
                mcpl_files.write(self._path, header, self._particles(pieces, scale * rays if header.rays else scale))
        except InputError as error:
            warnings.warn(f"{self._site.error(str(error))} The monitors are kept.", stacklevel=1)
        for _ in pieces:
            continue
        self.recording.clear()

    def _particles(self, pieces: Iterator[np.ndarray], factor: float) -> Iterator[np.ndarray]:
        for rows in pieces:
            made, velocity = np.zeros(len(rows), mcpl_files.PARTICLE), rows[:, _VELOCITY:_TIME]
            squares = np.einsum("ij,ij->i", velocity, velocity)
            made["position"], made["ekin"] = rows[:, _POSITION:_VELOCITY] * 100, squares * (VS2E / 1e9)
            made["direction"] = velocity / np.sqrt(np.where(squares, squares, 1.0))[:, None]
            made["direction"][squares == 0] = 0, 0, 1
            made["time"], made["weight"] = rows[:, _TIME] * 1e3, rows[:, _WEIGHT] * factor
            if self._header.has_spin:
                made["polarisation"] = rows[:, _SPIN : _SPIN + 3]
            if self._flag_kind == "float":
                made["userflags"] = rows[:, -1].astype(np.float32).view(np.uint32)
            elif self._flag_kind:
                made["userflags"] = np.fmod(np.nan_to_num(rows[:, -1]), 2.0**32).astype(np.int64)
            yield made


def _path(site: Site, name: str) -> Path | None:
    """A bare name is in the run's folder. One that another instance has taken gets a number."""
    folder, taken = site._common.folder, site._common.files
    if folder is None:
        return None
    stem = mcpl_files.stem_of(name if "/" in name else str(folder / name))
    paths = (Path(f"{stem}_{k}.mcpl.gz" if k else f"{stem}.mcpl.gz") for k in itertools.count())
    taken.add(path := next(path for path in paths if path not in taken))
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise site.error(f"cannot write in {path.parent}. Make that folder, or give a filename with no folder.")
    return path


def setup(
    site: Site,
    filename: str = "",
    weight_mode: int = -1,
    verbose: int = 0,
    polarisationuse: int = 0,
    doubleprec: int = 0,
    userflag: str = "",
    userflagcomment: str = "",
    buffermax: float = 0,
) -> Recorder:
    if weight_mode not in (-1, 1, 2):
        raise site.error(f"weight_mode cannot be {weight_mode}. Give 1, to record the ray count, or 2.")
    row = site.variable(userflag) if userflagcomment else None
    if userflag and userflagcomment and row is None:
        raise Unsupported("a userflag that is not one of the USERVARS")
    source, values = site._common.source, site._setup.parameters
    header = mcpl_files.Header(
        source=str(source),
        command=" ".join([source.name, *(f"{name}={spelling(value)}" for name, value in values.items())]),
        writer=f"outboard {ob.__version__} {source.stem}",
        comments=(f"Output by COMPONENT: {site.name}", *[f"userflags: {userflagcomment}"] * bool(userflagcomment)),
        has_spin=bool(polarisationuse),
        has_flags=bool(userflagcomment),
        is_double=bool(doubleprec),
    )
    kind = "" if row is None else site._common.kinds[userflag]
    site._tap = writing = _Writing(site, _path(site, filename or site.name), header, kind, weight_mode == 1)
    site.draw.rectangle(0.4, 0.4)
    return Recorder(writing.recording.slate, header.has_spin, -1 if row is None else row)
