"""Every fenced block of the docs runs, in an empty folder and in its page's order, unless NOT_RUN says why it cannot.

A block is `python`, `sh`, `console` (commands after `$ `, with their output) or `text` (only output, or a format).
One in `c` is a part of a program that links with a peer.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from diagnostics.support import RECIPES, need, script, sh
from manual import outcomes, pages
from manual.pages import PAGES, ROOT, TUTORIALS
from runtime.support import environment

# test_commands_parse.py still checks their names and flags.
NOT_RUN = {
    r"pip (install|download) ": "installs or downloads packages; test_wheel.py checks what would be installed",
    r"make (demo|test|lint|gpu-wheels)\b": "installs packages; CI itself runs `make lint` and `make test`",
    r"make gpu-check": "needs a GPU; tests/backends/test_gpu_check.py rehearses it",
    r"nsys ": "needs a GPU, and NVIDIA's profiler",
    r"make bench|(\w+=\S+ +)*python benchmarks/": "measures speed for minutes, mostly beside a peer's build",
}
RUN_ELSEWHERE = ["docs/language.md", "CONTRIBUTING.md", *TUTORIALS]  # below, in test_contributing.py, and by the demo
SLOW = {"docs/qmc-bench.md": pytest.mark.thorough}  # compiles two variants of the workload that no other test needs
# What a pattern matches gives way to something that takes a second.
FEW = "--walkers 16 --blocks 8 --steps 2 --equilibration 2 --seed 1"
SMALLER = {
    r"--target-error \S+": "--target-error 10",
    r"outboard qmc optimize \S+": rf"\g<0> {FEW} --iterations 1",
    r"outboard qmc (vmc|dmc) \S+(?!\S)(?!.*--restart)": rf"\g<0> {FEW}",
    r"outboard qmc bench.*": r'\g<0> -g "1 1 1" -m 0.3 -n 1',
    r"(outboard neutron (run|view) .*)": r"\1 -n 1e4",
    r"outboard lattice generate .*": r"\g<0> --size 8x4x4x4 --sweeps 2 --seed 0",
    r"qmc\.optimize\(qmc\.EXAMPLE": r"\g<0>, walkers=16, blocks=8, steps=2, equilibration=2, iterations=1, seed=1",
    r"qmc\.dmc\(qmc\.EXAMPLE": r"\g<0>, walkers=16, blocks=8, steps=2, equilibration=2, seed=1",
}
# The files that a page takes its reader to have.
GIVEN = {
    "run1n10": "outboard lattice generate run1n10 --size 8x4x4x4 --sweeps 2 --seed 0",
    "ms4.in": r"printf '[Dirac operator]\nkappa 0.1\ncsw 1.4\n' > ms4.in",
    "monochromator.instr": "outboard neutron example",
}
# Each command that names ./app gets one that is built so, and must end with that status.
APPS = {"outboard inspect": ("gcc-nvidia", 1), "outboard trace": ("host-plugin", 0)}


def smaller(text):
    for pattern, replacement in SMALLER.items():
        text = re.sub(pattern, replacement, text)
    return text


def runnable(page):
    return [command for command in pages.commands(page) if not any(re.match(each, command) for each in NOT_RUN)]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in a folder that holds only `examples`, on a machine without McStas."""
    for name in ("bin", "work"):
        (tmp_path / name).mkdir()
    (tmp_path / "work/examples").symlink_to(ROOT / "examples")
    script(tmp_path / "bin/python", f'exec {shlex.quote(sys.executable)} "$@"')
    script(tmp_path / "bin/outboard", 'exec python -m outboard "$@"')
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("MCSTAS", str(tmp_path / "absent"))
    variables = environment(PATH=f"{tmp_path}/bin:{os.environ['PATH']}")

    def run(command, status=0):
        done = subprocess.run(["bash", "-ec", command], env=variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == status and "Traceback" not in done.stderr, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    return run


def provide(text, shell):
    for name, command in GIVEN.items():
        if name in text and not os.path.exists(name):
            shell(command)


def run_program(page, shell, tmp_path):
    provide(pages.program(page), shell)
    path = tmp_path / os.path.basename(page)
    path.write_text(smaller(pages.program(page)), encoding="utf-8")
    return runpy.run_path(str(path))


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes(page):
    assert not re.search(r"^ *(```|~~~)", pages.prose(page), re.MULTILINE)
    for block in pages.blocks(page):
        assert block.language in ("python", "sh", "console", "text", "c"), block
        if block.language == "console":
            assert block.text.startswith("$ "), block
        if block.language == "text":
            assert not any(pages.is_command(line.removeprefix("$ ")) for line in block.text.splitlines()), block


@pytest.mark.filterwarnings("ignore:the run is short")
@pytest.mark.parametrize("page", [page for page in PAGES if pages.program(page) and page not in RUN_ELSEWHERE])
def test_a_pages_python_runs(page, shell, tmp_path):
    run_program(page, shell, tmp_path)


def test_the_language_manual_runs_on_every_device(device, shell, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_DEVICE", device.name)
    assert run_program("docs/language.md", shell, tmp_path)["device"] is device


@pytest.mark.parametrize("page", [pytest.param(page, marks=SLOW.get(page, ())) for page in filter(runnable, PAGES)])
def test_a_pages_commands_give_what_it_says(page, shell):
    for command in runnable(page):
        need(*re.findall(r"(?:^|--compiler )(mpirun|mpicc|cc|gcc|clang-19) ", command + " "))
        provide(command, shell)
        recipe, status = APPS[" ".join(command.split()[:2])] if "./app" in command else (None, 0)
        if recipe:
            sh(f"{RECIPES[recipe]} -o app", ".")
        outcomes.check(command, shell(smaller(command), status))
