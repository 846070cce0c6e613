"""Where components, C libraries and data files are found: the user's folders first, then their McStas."""

import os
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

_NOT_COMPONENTS = ("data", "examples")


def resources() -> Path | None:
    """McStas's resources folder: $MCSTAS, else the one that belongs to the `mcstas` on PATH."""
    if named := os.environ.get("MCSTAS"):
        return Path(named).resolve() if os.path.isdir(named) else None
    if program := shutil.which("mcstas"):
        prefix = Path(program).resolve().parent.parent
        for folder in (prefix / "share" / "mcstas" / "resources", prefix):
            if (folder / "sources").is_dir():
                return folder.resolve()
    return None


def find(name: str, folders: Iterable[Path]) -> Path | None:
    return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)


def _existing(folders: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(folder for folder in dict.fromkeys(folders) if os.path.isdir(folder))


class Installation:
    """The files that one instrument can name. `folders` are its -I and SEARCH folders."""

    def __init__(self, instrument_path: str | Path, folders: Iterable[str | Path] = ()) -> None:
        self.root = resources()
        self.folders = tuple(Path(folder).absolute() for folder in folders)
        self._working = Path.cwd()
        self._beside = Path(instrument_path).absolute().parent

    @cached_property
    def library_folders(self) -> tuple[Path, ...]:
        """Where `Type.comp` and `%include` files are sought, in order."""
        stock: list[Path] = []
        if self.root is not None:
            categories = (folder for folder in self.root.iterdir() if folder.name not in _NOT_COMPONENTS)
            stock = [self.root, *sorted(categories, key=lambda f: (f.name == "obsolete", f.name == "contrib", f.name))]
        return _existing([self._working, *self.folders, self._beside, *stock])

    @cached_property
    def data_folders(self) -> tuple[Path, ...]:
        stock = [self.root / "data", self.root / "contrib"] if self.root else []
        return _existing([self._working, self._beside, *self.folders, Path(os.path.expanduser("~")), *stock])

    def component_path(self, type: str) -> Path | None:
        return find(f"{type}.comp", self.library_folders)

    def component_names(self) -> list[str]:
        return sorted({path.stem for folder in self.library_folders for path in folder.glob("*.comp")})

    def is_stock(self, path: Path) -> bool:
        """Whether McStas ships this file as part of its library. A copy beside one of its examples is not."""
        if self.root is None:
            return False
        folder = path.parent.resolve()
        return folder.is_relative_to(self.root) and not folder.is_relative_to(self.root / "examples")

    def data_file(self, name: str) -> Path | None:
        return find(name, self.data_folders)
