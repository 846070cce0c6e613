"""Real binaries, and the command line, for the tests of doctor, inspect and trace."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
LLVM = "/usr/lib/llvm-19/lib"
OUTBOARD = [sys.executable, "-m", "outboard"]

CLANG = f"clang-19 -O1 -fopenmp -Wl,-rpath,{LLVM}"
HOST_PLUGIN = f"{CLANG} -fopenmp-targets={os.uname().machine}-pc-linux-gnu"
CLANG_NVIDIA = f"{CLANG} --libomptarget-nvptx-bc-path={LLVM}"
GCC_NVIDIA = "-foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_80"
RECIPES = {
    "host-plugin": f"{HOST_PLUGIN} regions.c",
    "host-plugin-library": f"{HOST_PLUGIN} -shared -fPIC regions.c",
    "clang-plain": f"{CLANG} regions.c",
    "clang-nvidia": f"{CLANG_NVIDIA} --offload-arch=sm_80,sm_90 regions.c",
    "clang-jit": f"{CLANG_NVIDIA} --offload-arch=sm_80 -fopenmp-target-jit regions.c",
    "clang-amd": f"{CLANG} -O2 --offload-arch=gfx90a -nogpulib -L{LLVM} -lomptarget.devicertl regions.c",
    "gcc-disabled": "gcc -fopenmp -foffload=disable regions.c",
    "gcc-nvidia": f"gcc -O1 -fopenmp {GCC_NVIDIA} regions.c",
    "gcc-amd": "gcc -O1 -fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march=gfx906 regions.c",
    "gcc-acc": f"gcc -O1 -fopenacc {GCC_NVIDIA} acc.c",
    "cuda": "nvcc -gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90a,code=sm_90a kernels.cu",
    "hip": "clang++-19 -x hip --offload-arch=gfx90a:xnack+ --offload-arch=gfx942 -nogpulib -nogpuinc -c kernel.hip",
}


def need(*tools):
    for tool in tools:
        if not (shutil.which(tool) or os.path.exists(tool)):
            pytest.skip(f"{tool} is not installed")


def need_for(command):
    """Skip unless the tools that a compiler command uses are installed."""
    need(command.split()[0])
    if "clang" in command:
        need(f"{LLVM}/libomptarget.so", "clang-linker-wrapper-19", "ld.lld-19")
    if "clang" in command and "sm_" in command:
        need("ptxas")
    for target in ("nvptx-none", "amdgcn-amdhsa"):
        if f"-foffload={target}" in command:
            need(f"{os.uname().machine}-linux-gnu-accel-{target}-gcc-12")


def attempt(command, cwd, **env):
    """Run a shell-free command line, in which a name from the programs folder stands for that file."""
    need_for(command)
    words = [
        str(PROGRAMS / word) if (PROGRAMS / word).is_file() and word[0] != "/" else word for word in command.split()
    ]
    return subprocess.run(
        words, cwd=cwd, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
    )


def sh(command, cwd, **env):
    done = attempt(command, cwd, **env)
    assert done.returncode == 0, done.stdout
    return done.stdout


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def outboard(*arguments, env=None, **options):
    command = [*OUTBOARD, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=200, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def report(command, *arguments, **options):
    """The exit status and JSON object of a command."""
    done = outboard(command, "--json", *arguments, **options)
    return done.returncode, json.loads(done.stdout)


def codes(found):
    problems = found["problems"] if isinstance(found, dict) else [vars(item) for item in found.problems]
    return {item["code"] for item in problems}
