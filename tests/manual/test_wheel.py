"""The wheel holds all that the package reads at run time."""

import tomllib
import zipfile

from hatchling.builders.wheel import WheelBuilder
from manual.pages import ROOT
from runtime.support import python

import outboard as ob


def test_the_wheel_holds_every_file_of_the_package_and_runs_alone(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")

    def files(folder):
        paths = (path for path in (folder / "outboard").rglob("*") if path.is_file())
        return {path.relative_to(folder) for path in paths if "__pycache__" not in path.parts}

    assert files(site) == files(ROOT / "src")
    assert python("-c", "import outboard; print(outboard.__file__)", PYTHONPATH=site).stdout.startswith(str(site))
    python("-m", "outboard", "neutron", "example", cwd=tmp_path, PYTHONPATH=site)
    assert (tmp_path / "monochromator.instr").is_file()


def test_the_version_is_the_projects():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"] == ob.__version__
    assert python("-m", "outboard", "--version").stdout == f"outboard {ob.__version__}\n"
