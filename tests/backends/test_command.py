"""`outboard devices`, and what other commands do with a device that cannot run."""

import json

from backends.support import python

HIDDEN = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1", "OMP_TARGET_OFFLOAD": "disabled"}


def test_each_device_is_listed_with_what_it_runs_on(omp):
    done = python("-m", "outboard", "devices", "--json", CUDA_VISIBLE_DEVICES=str(omp._number))
    listed = {row["name"]: row for row in json.loads(done.stdout)["devices"]}
    assert done.returncode == 0 and list(listed) == ["cpu", "cuda", "hip", "omp", "cuda-emulator", "debug"]
    assert listed["omp"] == {"name": "omp", "usable": True, "description": omp.description, "reason": None}
    assert "not a GPU" in listed["cuda-emulator"]["description"]


def test_an_unusable_device_comes_with_the_reason():
    done = python("-m", "outboard", "devices", **HIDDEN, OUTBOARD_DEVICE="debug")
    lines = {line.split()[0]: line for line in done.stdout.splitlines() if line[:1].strip()}
    assert done.returncode == 0 and "unusable" in lines["cuda"] and "unset OMP_TARGET_OFFLOAD" in lines["omp"]
    assert lines["The"] == "The default is debug (from OUTBOARD_DEVICE)."


def test_a_command_fails_rather_than_fall_back():
    for name in ("cuda", "hip", "omp"):
        done = python("-m", "outboard", "qmc", "bench", "--device", name, **HIDDEN)
        assert (done.returncode, done.stdout) == (3, "") and done.stderr.startswith("error: ")
        assert "Traceback" not in done.stderr


def test_importing_outboard_loads_no_back_end():
    done = python("-c", "import sys, outboard; print([m for m in sys.modules if 'gpu' in m or 'cupy' in m])")
    assert done.stdout == "[]\n"
