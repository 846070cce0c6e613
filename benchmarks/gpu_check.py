"""Everything that needs a real GPU, as one report: `make gpu-check`. Each part ends within ten minutes.

It uses only the standard library, runs the checkout under this Python, and needs no network: packages that are missing
come from the wheels in a local folder. It goes on past a failure, and writes the report after each step.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpu_steps import ROOT, TESTS, Steps
from gpu_wheels import requirements

BUDGET_SECONDS = 540  # for a part, which leaves a minute for the packages
_EXTRAS = {"cuda": "cuda", "hip": "hip"}  # by the kind of device


class Failed(Exception):
    pass


def is_installed(name):
    return any(importlib.metadata.distributions(name=name))


class Check:
    def __init__(self, options, folder):
        self.options, self.folder, self.began = options, folder, time.monotonic()
        self.rows, self.logs, self.steps = [], [], Steps(options, self.python)
        path = os.pathsep.join([str(ROOT / "src"), str(folder / "site"), os.environ.get("PYTHONPATH", "")])
        self.environment = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)}

    def python(self, *args, limit=180):
        """Standard output, if it succeeds within `limit` seconds and what is left of the part's budget."""
        limit = max(0, min(limit, BUDGET_SECONDS - (time.monotonic() - self.began)))
        command, pipes = [sys.executable, *map(str, args)], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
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

    def packages(self):
        """One at a time, so that a wheel that is absent or damaged fails only the steps that import it."""
        wanted, found, complaints = requirements(), [], {}
        if (extra := _EXTRAS.get(self.options.device.partition(":")[0])) and not importlib.util.find_spec("cupy"):
            wanted = requirements("cuda12" if any(self.options.wheels.glob("cupy_cuda12*")) else extra)
        source = "--no-index", "--find-links", self.options.wheels.absolute(), "--target", self.folder / "site"
        for name in (name for name in wanted if not is_installed(name)):
            try:
                self.python("-m", "pip", "install", "--quiet", "--no-compile", *source, wanted[name])
                found.append(name)
            except Failed as failure:
                complaints[name] = failure.args[1]
        python = "{}.{}".format(*sys.version_info)
        if complaints:
            fix = f"On a machine with a network, run `make gpu-wheels FOR_PYTHON={python}`"
            raise Failed(f"no usable wheel of {', '.join(complaints)}. {fix}", "".join(complaints.values()))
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
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--precisions", nargs="*", choices=["double", "mixed"], default=["double", "mixed"])
    options = parser.parse_args()
    options.parts = options.parts or parts
    with tempfile.TemporaryDirectory(prefix="outboard-") as folder:
        passed = Check(options, Path(folder)).run()
    print(f"The report is in {options.report}.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
