import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest
from diagnostics.support import (
    HOST_PLUGIN,
    OUTBOARD,
    codes,
    need,
    outboard,
    report,
    script,
    sh,
)
from launching import mpirun

from outboard.build import machine


def trace(*command, **options):
    return report("trace", "--", *command, **options)


def per_function(seen):
    return {k["name"].partition(",")[0]: (k["launches"], k["fallbacks"]) for k in seen["kernels"]}


def test_counts_agree_with_llvms_own_log(built):
    program = built("host-plugin")
    log = subprocess.run([program], env=os.environ | {"LIBOMPTARGET_INFO": "48"}, capture_output=True, text=True).stderr
    status, seen = trace(program)
    assert (status, seen["verdict"], seen["problems"]) == (0, "device", [])
    assert seen["launches"] == log.count("Launching kernel") == 4
    for key, words in (("to_device", "host to device"), ("from_device", "device to host")):
        sizes = [int(size) for size in re.findall(rf"Copying data from {words}.*Size=(\d+)", log)]
        assert (seen["copies"][key], seen["bytes"][key]) == (len(sizes), sum(sizes)) == (4, 3200)
    assert per_function(seen) == {"fill": (1, 0), "step": (3, 0)}
    assert all(kernel["seconds"] > 0 for kernel in seen["kernels"])
    assert seen["devices"] == [{"name": "Clang's host plugin", "gpu": False}]
    assert "never offered to a device: 3," in seen["notes"][0]


def test_text_report_leaves_standard_output_to_the_program(built):
    done = outboard("trace", "--", built("host-plugin"))
    assert done.stdout == "3\n"
    assert "Verdict: device" in done.stderr and "host plugin, which is no GPU" in done.stderr
    assert re.search(r"step, line \d+ +3 +0 ", done.stderr)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gcc-disabled", "no-image"), ("clang-nvidia", "image-discarded"), ("gcc-amd", None), ("clang-amd", None)],
)
def test_a_fallback_fails_the_gate_and_is_explained(built, name, cause):
    status, seen = trace(built(name))
    assert (status, seen["verdict"], seen["launches"]) == (1, "host", 0)
    assert per_function(seen) == {"fill": (0, 1), "step": (0, 3)}
    assert {"host-fallback", cause or "no-gpu"} <= codes(seen)


@pytest.mark.parametrize("variable", ["OMP_TARGET_OFFLOAD=DISABLED", "OMP_DEFAULT_DEVICE=4"])
def test_an_inherited_variable_is_named(built, variable):
    _, seen = trace(built("host-plugin"), env=dict([variable.split("=")]))
    assert seen["verdict"] == "host"
    assert any(p["code"] == "offload-disabled" and variable in p["message"] for p in seen["problems"])


def test_one_region_on_the_host_makes_it_mixed(built):
    status, seen = trace(built("host-plugin"), "mixed")
    assert (status, seen["verdict"]) == (1, "mixed")
    assert per_function(seen)["on_host"] == (0, 1)


@pytest.mark.parametrize(("name", "mode"), [("clang-plain", "steps"), ("host-plugin", "nothing")])
def test_silence_is_no_offload(built, name, mode):
    status, seen = trace(built(name), mode)
    assert (status, seen["verdict"]) == (1, "no-offload")
    assert "No launch was seen" in seen["notes"][0]


def test_a_copy_is_no_proof_of_offload(built):
    status, seen = trace(built("host-plugin"), "data")
    assert (status, seen["verdict"], codes(seen)) == (1, "no-offload", {"copies-without-launches"})


@pytest.mark.parametrize(
    ("mode", "count", "expected"),
    [("steps", 50, {"copy-per-launch"}), ("resident", 50, set()), ("resident", 5000, {"tiny-launches"})],
)
def test_slow_habits_are_pointed_out_but_pass(built, mode, count, expected):
    status, seen = trace(built("host-plugin"), mode, count)
    assert (status, codes(seen)) == (0, expected)


@pytest.mark.parametrize(
    ("arguments", "launches"), [(("threads", 2000), 2001), (("nowait",), 5), (("fork",), 6)], ids=str
)
def test_threads_tasks_and_forks_count_exactly(built, arguments, launches):
    _, seen = trace(built("host-plugin"), *arguments)
    assert (seen["verdict"], seen["launches"]) == ("device", launches)


def test_a_stripped_program_keeps_its_kernel_names(built, tmp_path):
    for name in ("host-plugin", "gcc-disabled"):
        sh(f"strip {built(name)} -o {name}", tmp_path)
    assert set(per_function(trace(tmp_path / "host-plugin")[1])) == {"fill", "step"}
    address = re.search(r"0*(\w+) t step\._omp_fn", sh(f"nm {built('gcc-disabled')}", tmp_path))[1]
    assert per_function(trace(tmp_path / "gcc-disabled")[1])[f"gcc-disabled+0x{address}"] == (0, 3)


@pytest.mark.parametrize(("mode", "ending"), [("abort", -signal.SIGABRT), ("fail", 1)])
def test_what_was_seen_survives_a_crash(built, mode, ending):
    status, seen = trace(built("host-plugin"), mode)
    assert (status, seen["verdict"], seen["launches"], seen["exit_status"]) == (1, "device", 4, ending)
    assert codes(seen) == {"program-failed"}


def test_a_crash_inside_a_region_names_it(built):
    _, seen = trace(built("host-plugin"), "fault")
    assert (seen["verdict"], seen["launches"]) == ("unknown", 4)
    assert "SIGSEGV" in seen["problems"][0]["message"] and "`fault, line" in seen["problems"][0]["message"]


def test_libraries_that_python_loads_are_traced(built):
    gcc = built("gcc-library", "gcc -fopenmp -foffload=disable -shared -fPIC regions.c")
    code = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).step()"
    _, seen = trace(sys.executable, "-c", code, built("host-plugin-library"), gcc)
    assert (seen["verdict"], seen["launches"], seen["fallbacks"]) == ("mixed", 1, 1)
    assert seen["copies"] == {"to_device": 1, "from_device": 1}


def test_fortran(tmp_path):
    (tmp_path / "a.f90").write_text(
        "integer :: i\n!$omp target map(from:i)\ni = 1\n!$omp end target\nprint *, i\nend\n"
    )
    sh("gfortran -fopenmp -foffload=disable a.f90", tmp_path)
    assert per_function(trace(tmp_path / "a.out")[1]) == {"MAIN__": (0, 1)}


def test_children_are_followed_however_they_start(built):
    code = """import os, subprocess, sys
p = sys.argv[1]
subprocess.run([p]); os.system(p); os.waitpid(os.posix_spawn(p, [p], os.environ), 0)
os.system("no-such-program-anywhere 2>/dev/null")
os.execvp(p, [p])"""
    status, seen = trace(sys.executable, "-c", code, built("host-plugin"))
    assert (status, seen["launches"], len(seen["processes"])) == (0, 16, 4)


def test_mpi_ranks_are_followed(built):
    status, seen = trace(*mpirun(2), built("host-plugin"))
    assert status == 0
    assert sorted((process["rank"], process["launches"]) for process in seen["processes"]) == [(0, 4), (1, 4)]


def test_inside_mpirun_only_rank_0_prints(built, tmp_path):
    command = [*mpirun(2), *OUTBOARD, "trace", "--json", "--chrome", "t.json", "--", built("host-plugin")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (done.returncode, json.loads(done.stdout)["launches"]) == (0, 4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.0.json", "t.1.json"]


def test_ranks_that_left_no_record_make_it_unknown(built):
    _, seen = trace("env", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=3", built("host-plugin"))
    assert seen["verdict"] == "unknown" and "2 of 3 ranks" in seen["problems"][0]["message"]


@pytest.mark.parametrize("case", ["static", "static-child", "cleared", "static-runtime", "deepbind", "background"])
def test_what_cannot_be_seen_is_unknown(built, tmp_path, case):
    good, static = built("host-plugin"), built("gcc-static", "gcc -fopenmp -foffload=disable -static regions.c")
    half = built("gcc-static-runtime", "gcc -fopenmp -foffload=disable regions.c -l:libgomp.a")
    deep = f"import ctypes, os; ctypes.CDLL('{built('host-plugin-library')}', os.RTLD_DEEPBIND).step()"
    # This one offloads, says so, and then lives until the test closes its input.
    linger = f"import ctypes, sys; ctypes.CDLL('{built('host-plugin-library')}').step(); print(flush=True); input()"
    reader, writer = os.pipe()
    starter = (
        f"import subprocess as s, sys; s.Popen([sys.executable, '-c', {linger!r}], stdin={reader}, "
        "stdout=s.PIPE, stderr=s.DEVNULL).stdout.readline()"
    )
    command = {
        # `data` starts no threads. In a static program, one that ends after main has no unwind tables, and aborts.
        "static": [static, "data"],
        "static-child": ["sh", "-c", f"{good}; {static} data"],
        "cleared": ["sh", "-c", f"{good}; env -i {good}"],
        "static-runtime": [half],
        "deepbind": [sys.executable, "-c", deep],
        "background": [sys.executable, "-c", starter],
    }[case]
    status, seen = trace(*command, pass_fds=[reader])
    os.close(reader), os.close(writer)
    assert (status, seen["verdict"], seen["exit_status"]) == (1, "unknown", 0)
    assert "not-visible" in codes(seen)


@pytest.mark.parametrize("launcher", [(), ("env",)])
def test_a_program_that_cannot_be_loaded_names_its_missing_library(tmp_path, launcher):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    sh("gcc -shared -fPIC a.c -o libgone.so", tmp_path)
    sh("gcc a.c -Wl,--no-as-needed -L. -lgone", tmp_path)
    _, seen = trace(*launcher, tmp_path / "a.out")
    assert (seen["verdict"], codes(seen)) == ("unknown", {"program-failed", "library-missing"})
    assert "libgone.so" in seen["problems"][1]["message"]


@pytest.mark.parametrize("library", ["libnvomp.so", "libcrayacc_amdgpu.so", "libOpenCL.so.1"])
def test_another_vendors_runtime_is_unknown(tmp_path, library):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    sh(f"gcc -shared -fPIC a.c -Wl,-soname,{library} -o {library}", tmp_path)
    sh(f"gcc a.c -Wl,--no-as-needed,-rpath,$ORIGIN {library}", tmp_path)
    _, seen = trace(tmp_path / "a.out")
    assert (seen["verdict"], codes(seen)) == ("unknown", {"not-visible"})


def test_the_users_own_ompt_tool_is_kept(built, tmp_path):
    (tmp_path / "tool.c").write_text('int puts(const char *); void *ompt_start_tool() { puts("mine"); return 0; }')
    sh("gcc -shared -fPIC tool.c -o tool.so", tmp_path)
    done = outboard(
        "trace", "--json", "--", built("host-plugin"), env={"OMP_TOOL_LIBRARIES": str(tmp_path / "tool.so")}
    )
    seen = json.loads(done.stdout)
    assert "mine" in done.stderr
    assert (seen["launches"], seen["copies_complete"], seen["devices"][0]["gpu"]) == (4, False, None)


@pytest.mark.parametrize(("name", "mode"), [("gcc-nvidia", "steps"), ("gcc-nvidia", "nowait"), ("gcc-acc", "")])
def test_gcc_through_its_real_plugin_agrees_with_the_driver(built, driver, tmp_path, name, mode):
    status, seen = trace(built(name), mode, env=driver | {"DRIVER_LOG": str(tmp_path / "log")})
    launches, to_device, from_device, last_grid = map(int, (tmp_path / "log").read_text().split())
    assert (status, seen["verdict"]) == (0, "device")
    assert seen["launches"] == launches == {"steps": 4, "nowait": 5, "": 3}[mode]
    assert seen["copies"] == {"to_device": to_device, "from_device": from_device} and from_device >= 3
    assert seen["devices"] == [{"name": "Stand-in GPU at 0000:01:00.0", "gpu": True}]
    assert name != "gcc-acc" or last_grid == 2 + 6  # num_gangs(argc + 6), passed on through the varargs


def test_llvm_through_its_real_cuda_plugin_counts_nothing_twice(older_cubins, driver, tmp_path):
    status, seen = trace(older_cubins, env=driver | {"DRIVER_LOG": str(tmp_path / "log")})
    launches, _, from_device, _ = map(int, (tmp_path / "log").read_text().split())
    assert (status, per_function(seen), launches) == (0, {"fill": (1, 0), "step": (3, 0)}, 4)
    assert seen["copies"] == {"to_device": 4, "from_device": from_device} and from_device == 4
    assert seen["devices"] == [{"name": "Stand-in GPU at 0000:01:00.0", "gpu": True}]


def test_gcc_with_a_device_but_no_image_is_on_the_host(built, driver):
    _, seen = trace(built("gcc-disabled"), "resident", env=driver)
    assert (seen["verdict"], seen["launches"]) == ("host", 0)
    assert {"copies-without-launches", "no-image"} <= codes(seen)


def test_openacc_and_nowait_fallbacks(built):
    done = outboard("trace", "--json", "--", built("gcc-acc"))
    seen = json.loads(done.stdout)
    assert done.stderr.startswith("21\n")
    assert (seen["verdict"], seen["fallbacks"], seen["kernels"][0]["model"]) == ("host", 3, "openacc")
    assert per_function(trace(built("gcc-disabled"), "nowait")[1])["later"] == (0, 1)


@pytest.fixture
def driver_user(built, driver):
    need("nvcc")
    include = f"{machine.find_toolkits()[0].path}/include"
    return built("driver-user", f"gcc -D_GNU_SOURCE -I{include} driver_user.c {driver['LD_LIBRARY_PATH']}/libcuda.so.1")


@pytest.mark.parametrize("mode", ["linked", "looked-up"])
def test_cuda_driver_calls(driver_user, driver, mode):
    status, seen = trace(driver_user, mode, 5, 1, env=driver)
    assert (status, per_function(seen)) == (0, {"checked": (5, 0)})
    assert seen["kernels"][0]["bytes"] == seen["bytes"] == {"to_device": 100, "from_device": 20}


def test_cuda_through_ctypes(driver):
    code = """from ctypes import *
cuda, kernel = CDLL("libcuda.so.1"), c_void_p()
cuda.cuModuleGetFunction(byref(kernel), None, b"_Z5scalePf")
assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0"""
    status, seen = trace(sys.executable, "-c", code, env=driver)
    assert (status, per_function(seen)) == (0, {"scale(float*)": (1, 0)})


def test_cuda_copies_of_every_form_have_a_direction(driver_user, driver):
    _, seen = trace(driver_user, "forms", 1, 1, env=driver)
    assert (seen["launches"], seen["copies"]) == (2, {"to_device": 2, "from_device": 3})
    assert seen["bytes"] == {"to_device": 100 + 30, "from_device": 7 + 500 + 20}


def test_captured_and_refused_launches_are_not_launches(driver_user, driver):
    assert per_function(trace(driver_user, "graph", 5, 1, env=driver)[1]) == {"(CUDA graph)": (1, 0)}
    status, seen = trace(driver_user, "refused", 5, 1, env=driver)
    assert (status, seen["launches"]) == (1, 0) and "refused 5 launches" in seen["problems"][0]["message"]


@pytest.mark.parametrize(("grid", "expected"), [(1, {"tiny-launches"}), (1000, set())])
def test_a_cuda_launch_is_tiny_by_its_grid(driver_user, driver, grid, expected):
    assert codes(trace(driver_user, "linked", 2000, grid, env=driver)[1]) == expected


@pytest.mark.parametrize(("mode", "expected"), [("linked", {"ranks-share-gpu"}), ("bound", set())])
def test_ranks_that_share_a_gpu(driver_user, driver, mode, expected):
    assert codes(trace(*mpirun(2), driver_user, mode, 1, 1, env=driver)[1]) == expected


def test_a_cuda_program_that_cannot_launch(built, driver):
    status, seen = trace(built("cuda"), env=driver)  # the real CUDA runtime loads the stand-in, and rejects it
    assert (status, seen["verdict"], codes(seen)) == (1, "unknown", {"not-visible"})
    if not machine.find_drivers():
        status, seen = trace(built("cuda"))
        assert (status, seen["verdict"], codes(seen)) == (1, "no-offload", {"no-driver"})


def test_input_arguments_and_descriptors_pass_through():
    reader, writer = os.pipe()
    body = f'cat; printf "%s|" "$@"; echo oops >&2; echo extra >/dev/fd/{writer}'
    done = outboard("trace", "--", "sh", "-c", body, "-", "--json", "a b", "--", input="in\n", pass_fds=[writer])
    assert done.stdout == "in\n--json|a b|--|" and done.stderr.startswith("oops\n")
    assert os.read(reader, 10) == b"extra\n"


WAITER = """import signal, sys, time
seen = []
for name in ("SIGTERM", "SIGINT", "SIGUSR1"): signal.signal(getattr(signal, name), lambda n, _: seen.append(n))
print("ready", flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.3)
print("got", seen, flush=True)"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_reach_the_program(number):
    command = [*OUTBOARD, "trace", "--", sys.executable, "-c", WAITER]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        output, errors = process.communicate(timeout=60)
    assert output == f"got [{int(number)}]\n" and "Verdict" in errors


def test_ctrl_c_at_a_terminal_arrives_once():
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *OUTBOARD, "trace", "--", sys.executable, "-c", WAITER]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"ready\n"
        time.sleep(0.05)
        os.write(ours, b"\x03")
        assert process.communicate(timeout=60)[0] == b"got [2]\n"


def test_the_loader_still_sees_the_real_caller(tmp_path):
    """dlopen searches the caller's RUNPATH, and RTLD_NEXT counts from the caller."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "plugin.c").write_text("int answer(void) { return 7; }")
    (tmp_path / "first.c").write_text(
        '#include <dlfcn.h>\nint value(void) { return 10 * ((int (*)(void))dlsym(RTLD_NEXT, "value"))(); }'
    )
    (tmp_path / "second.c").write_text(
        '#include <dlfcn.h>\nint value(void) { return ((int (*)(void))dlsym(dlopen("p.so", 1), "answer"))(); }'
    )
    (tmp_path / "main.c").write_text("int value(void); int main(void) { return value(); }")
    sh("gcc -shared -fPIC plugin.c -o lib/p.so", tmp_path)
    sh("gcc -D_GNU_SOURCE -shared -fPIC first.c -o first.so", tmp_path)
    sh("gcc -shared -fPIC second.c -o second.so -Wl,-rpath,$ORIGIN/lib", tmp_path)
    sh("gcc -fsanitize=address main.c -Wl,--no-as-needed ./first.so ./second.so -o sanitized", tmp_path)
    sh("gcc main.c -Wl,--no-as-needed ./first.so ./second.so", tmp_path)
    assert trace("./a.out", cwd=tmp_path)[1]["exit_status"] == 70
    env = {"LD_LIBRARY_PATH": str(tmp_path / "lib"), "ASAN_OPTIONS": "detect_leaks=0"}
    assert trace("./sanitized", cwd=tmp_path, env=env)[1]["exit_status"] == 70


def test_chrome_trace(built, tmp_path):
    path = tmp_path / "t.json"
    for _ in range(2):  # an earlier timeline may be replaced
        assert outboard("trace", "--chrome", path, "--", built("host-plugin")).returncode == 0
    events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    launches = [event for event in events if event["cat"] == "launch"]
    assert [event["name"].partition(",")[0] for event in launches] == ["fill", "step", "step", "step"]
    copies = [event for event in events if event["cat"] == "copy"]
    assert [event["args"]["bytes"] for event in copies] == [800] * 8
    assert all(any(k["ts"] <= c["ts"] and c["ts"] + c["dur"] <= k["ts"] + k["dur"] for k in launches) for c in copies)


def test_bad_input_is_refused_before_anything_runs(tmp_path):
    program = script(tmp_path / "program", f"touch {shlex.quote(str(tmp_path / 'ran'))}")
    (tmp_path / "a b").mkdir()
    for arguments, words in (
        (["--chrome", program, "--", program], "is not an earlier trace"),
        (["--chrome", tmp_path / "no/t.json", "--", program], "not a writable folder"),
        (["--scratch", tmp_path / "a b", "--", program], "no space"),
        (["--", "program"], "Did you mean ./program?"),
        (["--", ""], "empty"),
    ):
        status, said = report("trace", *arguments, cwd=tmp_path)
        assert status == 2 and words in said["error"]
    assert not (tmp_path / "ran").exists() and program.read_text().startswith("#!")


def test_the_shim_also_works_when_clang_builds_it(built, tmp_path):
    program = built("host-plugin")
    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin/gcc", f'exec {HOST_PLUGIN.split()[0]} "$@"')
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "OUTBOARD_CACHE_DIR": str(tmp_path / "a cache")}
    status, seen = trace(program, env=env)
    assert (status, seen["launches"], seen["copies"]["from_device"]) == (0, 4, 4)
