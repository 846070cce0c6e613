"""What each command of the manual must print and leave behind, besides its exit status."""

import re
from pathlib import Path

_WATER = r"-1[67]\.\d+ \+/- 0\.\d+"  # Hartree-Fock gives −16.94, and the exact energy is near −17.26
_SOLVED = r"residual \d\.\d+e-1[1-9]"
_COUNTED = r"Detector: \w+_I=[1-9][\d.e+-]* \w+_ERR=\S+ \w+_N=[1-9]"
# The first pattern that is found in a command says what must be found in its output.
PRINTED = {
    r"^export ": r"\A\Z",
    r"outboard cache": r"Limit: +1\.0 GiB\n +kind +entries +size\n.*total +[\d,]+",
    r"outboard devices": r"cpu +usable +cpu \(.*debug +usable.*The default is \w+",
    r"outboard doctor": r"openmp-host +right-answer .*-fopenmp-targets=",
    r"outboard inspect": r"kernels: 5\n.*Problem \[arch-mismatch\]: .* for sm_80, and none that runs on sm_75",
    r"outboard trace": r"Verdict: device .*total +[1-9]\d* +0 ",
    r"outboard show": r"mandelbrot\.py:\d+: ob\.parallel runs on threads, each with \d+ vector lanes.*masks: ",
    r"qmc example": r"Wrote water\.chk",
    r"qmc (vmc|optimize)": rf"VMC energy +{_WATER}",
    r"qmc dmc": rf"DMC energy +{_WATER}",
    r"qmc extrapolate": r" 0\.02 .* 0\.01 .*\n +0 +-1\d\.\d+ \+/- ",
    r"qmc plot": rf"{_WATER} hartree.*Wrote \S+\.png",
    r"qmc bench.*--check": r"Check passed",
    r"qmc bench": r"Total throughput \(.*?\) = [1-9]",
    r"lattice generate": r"Plaquette at beta [\d.]+: 0\.[5-7]\d+",
    r"lattice pion": rf"{_SOLVED}.*effective mass(\n +\d+ +\d\.\d+e[-+]\d+[^\n]*){{8}}",
    r"lattice measure": rf"{_SOLVED}.*Averages over 2 fields",
    r"lattice flow": r"Topological charge: -?\d\.\d+",
    r"lattice c-flags": r"= (\d\.\d{7})\d+, exact \1",
    r"neutron example": r"Wrote monochromator\.instr",
    r"neutron run.* -N 11": rf"Point 5: rock=0\.0\n+{_COUNTED}.*Point 10: rock=1\.0",
    r"neutron run": _COUNTED,
    r"neutron plot": r"\w+/\S+\.png",
    r"neutron view": r"Wrote \w+\.(png|html)",
    r"neutron test": r"(\d+) examples in \d+ instruments: \1 pass\n",
}


def check(command, printed):
    wanted = next((output for pattern, output in PRINTED.items() if re.search(pattern, command)), None)
    assert wanted, f"say in {__file__} what `{command}` prints"
    assert re.search(wanted, printed, re.DOTALL), f"{command}\n{printed}"
    for name in re.findall(r" (?:-o|-d|--plot) (\S+)", command):
        assert any(Path().glob(f"{name}*")), f"`{command}` wrote no {name}"
    for name in re.findall(r"[\w./-]+\.png", command + "\n" + printed):
        assert Path(name).read_bytes().startswith(b"\x89PNG")
