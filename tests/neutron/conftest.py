import hashlib
import importlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import warnings
from pathlib import Path

import filelock
import pytest

from outboard.cli.main import main
from outboard.neutron import output, parse
from outboard.neutron.parse import installation

# McStas's rays for two seeds are independent only if each seed + 1 is a different prime above the ray count.
SEEDS = (1_000_000_006, 1_000_000_008, 1_000_000_020, 1_000_000_032, 1_000_000_086, 1_000_000_092)


class McStas:
    """The installed McStas, as an oracle."""

    seeds = SEEDS

    def __init__(self, root, builds):
        self.root = root
        self.prefix = root.parents[2]
        self._builds = builds
        self._environment = os.environ | {"MCSTAS": str(root), "PATH": f"{os.environ['PATH']}:{self.prefix / 'bin'}"}

    def example(self, name):
        return next((self.root / "examples").rglob(f"{name}.instr"))

    def build(self, instrument, optimise="-O1"):
        """The program for `instrument`, a Path or the text of one. It is compiled once, and kept in pytest's cache."""
        if isinstance(instrument, Path):
            path = instrument.absolute()
            near = [file for file in sorted(path.parent.iterdir()) if file.suffix in (".instr", ".comp", ".c", ".h")]
            text = str(path) + "".join(file.read_text(errors="replace") for file in near)
        else:
            text = instrument
        folder = self._builds / hashlib.sha256(f"{self.root}{optimise}{text}".encode()).hexdigest()[:20]
        folder.mkdir(exist_ok=True)
        with filelock.FileLock(folder / "lock"):
            if not (folder / "program").exists():
                if not isinstance(instrument, Path):
                    path = folder / "test.instr"
                    path.write_text(text)
                self._compile(path, folder, optimise)
        return folder / "program"

    def run(self, instrument, parameters=None, *, rays=1e5, seed=SEEDS[0], gravity=False, optimise="-O1"):
        """The `Result` that McStas gives. Parameters that are left out take their defaults."""
        program = self.build(instrument, optimise)
        values = [f"{name}={value}" for name, value in (parameters or {}).items()] or ["--yes"]
        with tempfile.TemporaryDirectory() as folder:
            flags = ["-n", str(int(rays)), "-s", str(seed), "-d", "out", *["-g"] * gravity]
            self.call([program, *flags, *values], folder)
            return output.read_folder(Path(folder, "out"))

    def _compile(self, path, folder, optimise):
        parse.refuse_shell(parse.read_instrument(path))  # McStas would run such a line while translating
        printed = self.call([self.prefix / "bin" / "mcstas", "-I", path.parent, "-o", "program.c", path], folder)
        flags = re.search(r"^CFLAGS=(.*)", printed, re.MULTILINE)[1]
        flags = re.sub(r"@(\w+)FLAGS@", lambda match: self._library_flags(match[1].lower(), folder), flags)
        command = ["cc", optimise, "-w", "-I", path.parent, "program.c", "-o", "new", *shlex.split(flags), "-lm"]
        self.call(command, folder)
        (folder / "new").rename(folder / "program")

    def _library_flags(self, name, folder):
        if name == "nexus":
            return "-DUSE_NEXUS -I/usr/include/nexus -lNeXus"
        if name == "gsl":
            return f"-I{self.prefix}/include -L{self.prefix}/lib -Wl,-rpath,{self.prefix}/lib -lgsl -lgslcblas"
        return self.call([f"{name}-config", "--show", "buildflags"], folder).strip()

    def call(self, command, folder):
        done = subprocess.run(
            command, cwd=folder, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        return done.stdout + done.stderr


@pytest.fixture(scope="session")
def mcstas(pytestconfig):
    root = installation.resources()
    if root is None:
        pytest.skip("McStas is not installed; .ci/mcstas.sh installs it")
    return McStas(root, pytestconfig.cache.mkdir("mcstas"))


@pytest.fixture
def command(monkeypatch, capsys):
    def call(line, status=0):
        monkeypatch.setattr("sys.argv", ["outboard", "neutron", *line.split()])
        monkeypatch.setattr("warnings.showwarning", warnings.showwarning)
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert ending.value.code == status, err
        return json.loads(out) if "--json" in line else err if status > 1 else out

    return call


@pytest.fixture
def mcstas_tools(mcstas, monkeypatch):
    """Imports a module of McStas's own Python."""
    monkeypatch.syspath_prepend(mcstas.root.parent / "tools" / "Python")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("os.environ", os.environ.copy())  # which its configuration changes
    return lambda name: importlib.import_module(f"mccodelib.{name}")
