"""Downloads what `make gpu-check` needs, for a machine with no network and with another Python: `make gpu-wheels`."""

import argparse
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_FOR_TESTS = "pytest", "pytest-xdist", "mpmath"
_OLDEST_GLIBC, _OLDEST_PYTHON = 17, (3, 11)


def requirements(extra=None):
    """By name. An `extra` brings the device's own packages. The compiler is for `cpu`, which the steps compare with."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    tests = [each for each in extras["test"] if _name(each) in _FOR_TESTS]
    wanted = [*project["dependencies"], *tests, *extras["compiler"], *(extras[extra] if extra else ())]
    return {_name(each): each for each in wanted}


def _name(requirement):
    """Every build of CuPy is `cupy`."""
    return re.match(r"cupy|[\w.-]+", requirement)[0]


def version(text):
    if not (found := re.fullmatch(r"(\d\.\d+)(\.\d+)?", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 3.12; ask the other machine for its own")
    return found[1]


def python_version(text):
    if not text or tuple(map(int, version(text).split("."))) < _OLDEST_PYTHON:
        oldest = "{}.{}".format(*_OLDEST_PYTHON)
        raise argparse.ArgumentTypeError(f"give the other machine's Python, {oldest} or later, as in FOR_PYTHON=3.12")
    return version(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=python_version, required=True, help="`python3 --version` there")
    parser.add_argument("--glibc", type=version, default="2.28", help="`ldd --version` there, or older")
    parser.add_argument("--machine", default="x86_64", help="`uname -m` there")
    parser.add_argument("--extra", choices=["cuda", "cuda12", "hip"], help="for its GPU")
    parser.add_argument("--has", nargs="*", default=[], metavar="PACKAGE", help="those to leave out, such as cupy")
    parser.add_argument("--wheels", type=Path, default=ROOT / ".whl")
    options = parser.parse_args()
    tags = [f"manylinux_2_{minor}" for minor in range(int(options.glibc[2:]), _OLDEST_GLIBC - 1, -1)] + [
        "manylinux2014"
    ]
    target = [f"--python-version={options.python}", *(f"--platform={tag}_{options.machine}" for tag in tags)]
    wanted = [each for name, each in requirements(options.extra).items() if name not in options.has]
    download = sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", options.wheels
    sys.exit(subprocess.call([*download, *target, *wanted]))


if __name__ == "__main__":
    main()
