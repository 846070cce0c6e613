"""Where glibc's loader would find a file's libraries, worked out without running the file or its interpreter."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outboard.build.binary.elf import Elf
from outboard.build.process import run
from outboard.errors import InputError

LIBRARY_LIMIT = 4096


@dataclass(frozen=True)
class LoaderDefaults:
    """The settings that are built into this machine's loader."""

    folders: list[str]
    hwcaps: list[str]  # the glibc-hwcaps subfolders that this CPU can use, best first
    tokens: dict[str, str]
    cached: dict[str, list[str]]


@cache
def system() -> LoaderDefaults:
    """Ask the loader that started Python. Before glibc 2.34 it does not answer, and the usual settings stand in."""
    loader = Elf("/proc/self/exe").interpreter
    said = dict(re.findall(r'^(\S+)="?(.*?)"?$', run([loader, "--list-diagnostics"]).output, re.MULTILINE))
    folders = [value.rstrip("/") for key, value in said.items() if key.startswith("path.system_dirs")]
    active = int(said.get("dl_hwcaps_subdirs_active", "0"), 16)
    hwcaps = [name for bit, name in enumerate(said.get("dl_hwcaps_subdirs", "").split(":")) if active >> bit & 1]
    cached: dict[str, list[str]] = {}
    listing = run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"]).output
    for name, path in re.findall(r"^\t(\S+) \(.*\) => (.*)$", listing, re.MULTILINE):
        if "/glibc-hwcaps/" not in path or Path(path).parent.name in hwcaps:
            cached.setdefault(name, []).append(path)
    tokens = {"LIB": said.get("dl_dst_lib", "lib64"), "PLATFORM": said.get("dl_platform", os.uname().machine)}
    return LoaderDefaults(folders or ["/lib64", "/usr/lib64", "/lib", "/usr/lib"], hwcaps, tokens, cached)


@dataclass
class NeededLibrary:
    """A name that something needs, and the file that the loader takes for it."""

    name: str
    elf: Elf | None
    via: str  # the rule that found it, or what is wrong with the file that the loader stopped at
    parent: "NeededLibrary | None" = None

    @property
    def path(self) -> str | None:
        return self.elf.path if self.elf else None


class Loader:
    """The libraries of `root` under the environment `env`, in load order, starting with `root` itself."""

    def __init__(self, root: Elf, env: Mapping[str, str], opened: dict[str, Elf] | None = None) -> None:
        self.opened = {} if opened is None else opened
        self.root = NeededLibrary(os.path.basename(root.path), root, "")
        self._machine = root.machine
        # The loader ignores the environment for a program that changes user or group.
        self._env = {} if os.stat(root.path).st_mode & (stat.S_ISUID | stat.S_ISGID) else env
        self.libraries = [self.root]
        self._known = {root.soname, os.path.realpath(root.path)}
        if root.interpreter:
            self._known.add(os.path.basename(root.interpreter))
        if root.needed:
            for name in re.findall(r"[^:\s]+", self._env.get("LD_PRELOAD", "")):
                self._add(self.find(name, self.root), optional=True)
        for library in self.libraries:  # breadth first: the list grows meanwhile
            for name in library.elf.needed if library.elf else ():
                if name not in self._known:
                    self._add(self.find(name, library))

    def _add(self, library: NeededLibrary, optional: bool = False) -> None:
        if len(self.libraries) > LIBRARY_LIMIT:
            raise InputError(f"{self.root.path} needs over {LIBRARY_LIMIT} libraries, which is the limit.")
        if library.elf:
            same_file = os.path.realpath(library.elf.path)
            if same_file not in self._known:
                self.libraries.append(library)
            self._known |= {same_file, library.elf.soname}
        elif not optional:
            self.libraries.append(library)
        self._known.add(library.name)

    def find(self, name: str, requester: NeededLibrary) -> NeededLibrary:
        """Search for `name` as if `requester` needed it or passed it to dlopen."""
        for path, via in self._places(name, requester):
            if not os.path.isfile(path) or not os.access(path, os.R_OK):
                continue
            try:
                elf = self.opened[path] = self.opened.get(path) or Elf(path)
            except InputError:
                return NeededLibrary(name, None, f"{path} is not a loadable library", requester)
            if elf.machine == self._machine:
                return NeededLibrary(name, elf, via, requester)
        return NeededLibrary(name, None, "", requester)

    def _places(self, name: str, requester: NeededLibrary) -> Iterator[tuple[str, str]]:
        assert requester.elf
        if "/" in name:
            yield self._expand(name, requester), "path"
            return
        searches: list[tuple[str, NeededLibrary, str]] = []
        ancestor: NeededLibrary | None = requester
        while requester.elf.runpath is None and ancestor and ancestor.elf:
            searches.append((ancestor.elf.rpath, ancestor, "RPATH"))
            ancestor = ancestor.parent
        searches.append((self._env.get("LD_LIBRARY_PATH", "").replace(";", ":"), self.root, "LD_LIBRARY_PATH"))
        searches.append((requester.elf.runpath or "", requester, "RUNPATH"))
        for folders, owner, via in searches:
            for folder in folders.split(":") if folders else ():
                yield from ((path, via) for path in _within(self._expand(folder, owner) or ".", name))
        defaults = system().folders
        for path in system().cached.get(name, ()):
            if not (requester.elf.skips_default_folders and path.startswith(tuple(f"{d}/" for d in defaults))):
                yield path, "ld.so.cache"
        for folder in () if requester.elf.skips_default_folders else defaults:
            yield from ((path, "default") for path in _within(folder, name))

    def _expand(self, text: str, owner: NeededLibrary) -> str:
        assert owner.elf
        # A program's origin is behind its symbolic links; a library's is the folder it was found in.
        is_program = owner is self.root and owner.elf.interpreter
        file = os.path.realpath(owner.elf.path) if is_program else os.path.join(os.getcwd(), owner.elf.path)
        tokens = {"ORIGIN": os.path.dirname(file), **system().tokens}
        return re.sub(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})", lambda m: tokens[m[1] or m[2]], text)


def _within(folder: str, name: str) -> list[str]:
    return [*(os.path.join(folder, "glibc-hwcaps", sub, name) for sub in system().hwcaps), os.path.join(folder, name)]
