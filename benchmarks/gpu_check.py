"""Everything that needs a real GPU, as one report: `make gpu-check`. Each part ends within ten minutes.

It uses only the standard library, runs the checkout under this Python, and needs no network: packages that are missing
or too old come from the wheels in a local folder, and go into a temporary environment. It goes on past a failure, and
writes the report after each step.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from gpu_steps import ROOT, Steps
from gpu_wheels import requirements

BUDGET_SECONDS = 540  # for a part, which leaves a minute for the packages
_EXTRAS = {"cuda": "cuda", "hip": "hip"}  # by the kind of device


class Failed(Exception):
    pass


def extend_this_python(folder):
    """Makes an environment that also has this Python's packages, and gives the folder for its own.

    A folder on PYTHONPATH would not do: NVIDIA's packages look for their libraries only under `site.PREFIXES`.
    """
    venv.create(folder, system_site_packages=True, symlinks=True)
    own, ours = next(folder.glob("lib/*/site-packages")), site.getsitepackages([sys.prefix])
    line = f"import site; site.PREFIXES.insert(0, {sys.prefix!a}); [*map(site.addsitedir, {ours!a})]\n"
    (own / "outer.pth").write_text(line, encoding="ascii")
    return own


class Check:
    def __init__(self, options, folder):
        self.options, self.folder, self.began = options, folder, time.monotonic()
        self.rows, self.logs, self.steps = [], [], Steps(options, self.python)
        self.site, self.program = extend_this_python(folder / "env"), folder / "env/bin/python"
        path = os.pathsep.join([str(ROOT / "src"), os.environ.get("PYTHONPATH", "")])
        self.environment = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)}

    def python(self, *args, limit=180):
        """Standard output, if it succeeds within `limit` seconds and what is left of the part's budget."""
        limit = max(0, min(limit, BUDGET_SECONDS - (time.monotonic() - self.began)))
        command, pipes = [self.program, *map(str, args)], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, process_group=0, **pipes
        ) as run:
            try:
                output, errors = run.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                os.killpg(run.pid, signal.SIGKILL)
                raise Failed(f"stopped after {limit:.0f} s", "".join(run.communicate())) from None
            except KeyboardInterrupt:
                os.killpg(run.pid, signal.SIGKILL)
                raise
        if run.returncode:
            raise Failed(f"exit status {run.returncode}", output + errors)
        return output

    def step(self, name, action):
        began = time.monotonic()
        try:
            verdict, details = action()
        except Failed as failure:
            verdict, details = "FAILED", failure.args[0]
            self.logs += [f"## {name}", "", *(f"    {line}" for line in failure.args[1].splitlines()[-150:]), ""]
        self.rows.append(f"| {name} | {verdict} | {time.monotonic() - began:.0f} | {details} |")
        print(self.rows[-1], flush=True)
        title = f"# outboard on {self.steps.facts.get('device', self.options.device)}"
        table = ["| Step | Verdict | Seconds | Result |", "| --- | --- | --- | --- |", *self.rows]
        self.options.report.write_text("\n".join([title, "", *table, "", *self.logs]), encoding="utf-8")

    def wanted(self):
        wheels, extra = self.options.wheels, _EXTRAS.get(self.options.device.partition(":")[0])
        wanted = requirements("cuda12" if extra == "cuda" and any(wheels.glob("cupy_cuda12*")) else extra)
        if extra and importlib.util.find_spec("cupy") and not any(wheels.glob("cupy*")):
            common = requirements()  # the machine's own CuPy may be for either CUDA, and the rest must suit that
            wanted = {name: common.get(name, name) for name in wanted if name != "cupy"}
        if shutil.which("g++") or shutil.which("clang++"):
            wanted.pop("ziglang", None)
        return wanted

    def complaint(self, *wanted):
        """What pip says, if it cannot install them."""
        source = "--no-index", "--find-links", self.options.wheels.absolute()
        try:
            self.python("-m", "pip", "install", "--quiet", "--no-compile", *source, *wanted)
        except Failed as failure:
            return "\n".join(failure.args)
        return None

    def packages(self):
        """After a failure, one at a time, so that an absent or damaged wheel fails only the steps that import it."""
        wanted, python = self.wanted(), "{}.{}".format(*sys.version_info)
        singly = wanted if self.complaint(*wanted.values()) else {}
        if complaints := {name: said for name, each in singly.items() if (said := self.complaint(each))}:
            fix = f"On a machine with a network, run `make gpu-wheels FOR_PYTHON={python}`"
            if complaints.keys() - requirements().keys():
                fix += f' with `GPU_WHEELS_FLAGS="--extra {self.options.device.partition(":")[0]}"`'
            raise Failed(f"no usable wheel of {', '.join(complaints)}. {fix}", "".join(complaints.values()))
        found = sorted(each.name for each in importlib.metadata.distributions(path=[str(self.site)]))
        return "ok", f"Python {python}; from wheels: {', '.join(found) or 'nothing'}"

    def run(self):
        self.step("Packages", self.packages)
        self.step("Device", self.steps.device)
        for part in self.options.parts:
            self.began = time.monotonic()
            for name, action in self.steps.parts()[part].items():
                self.step(name, action)
        return not any(verdict in row for row in self.rows for verdict in ("| FAILED |", "| MISSED |"))


def main():
    parts = list(Steps(argparse.Namespace(precisions=[]), None).parts())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--wheels", type=Path, default=ROOT / ".whl")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--tests", nargs="+", help="in place of those that the parts `tests` and `applications` run")
    parser.add_argument("--precisions", nargs="*", choices=["double", "mixed"], default=["double", "mixed"])
    options = parser.parse_args()
    options.parts = options.parts or parts
    with tempfile.TemporaryDirectory(prefix="outboard-") as folder:
        passed = Check(options, Path(folder)).run()
    print(f"The report is in {options.report}.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
