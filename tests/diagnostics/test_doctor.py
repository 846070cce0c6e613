import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from diagnostics.support import OUTBOARD, PROGRAMS, RECIPES, codes, need, need_for, outboard, report, script
from markdown_it import MarkdownIt

from outboard.build import discovery, flags, machine
from outboard.build.architectures import Vendor
from outboard.build.flags import Flags, Model
from outboard.build.identity import identify
from outboard.build.probe import ProbeStage, ProbeTarget
from outboard.diagnostics.doctor import features
from outboard.diagnostics.doctor import report as rendering
from outboard.diagnostics.doctor.survey import survey

pytestmark = pytest.mark.skipif(bool(machine.find_drivers()), reason="these expect a machine with no GPU")
FEATURES = [name for group in features.GROUPS for name in group]
HOST = ProbeTarget(Model.OPENMP, Vendor.HOST, "")


def outcomes(compiler):
    return {target["name"]: (target["status"], target["code"]) for target in compiler["targets"]}


def examine(compiler, *archs, **options):
    return rendering.fields(survey([str(compiler)], archs, **options))["compilers"][0]


def playing_cray(path, otherwise):
    """A compiler with one target and one set of flags, which does `otherwise` when asked to build."""
    need("gcc")
    macros = "-D__cray__ -D__clang__ -D__cray_major__=17"
    return script(path, f'case "$1" in -E|--version) exec gcc {macros} "$@";; esac\n{otherwise}')


def test_three_real_compilers():
    for name in ("gcc-nvidia", "gcc-amd", "clang-nvidia", "cuda"):
        need_for(RECIPES[name])
    status, found = report("doctor", "--compiler", "gcc", "--compiler", "clang-19", "--compiler", "nvcc")
    gcc, clang, nvcc = found["compilers"]
    built = ("carries-image", "no-gpu")
    assert status == 0 and [c["family"] for c in found["compilers"]] == ["gcc", "clang", "nvcc"]
    assert outcomes(gcc) == dict.fromkeys(["openmp-nvidia", "openmp-amd", "openacc-nvidia", "openacc-amd"], built)
    assert outcomes(clang) == {
        "openmp-host": ("right-answer", None),
        "openmp-nvidia": ("carries-image", "image-discarded"),
        "openmp-amd": built,
    }
    assert outcomes(nvcc) == {"cuda-nvidia": built}
    assert all("device=0 right=1" in target["attempts"][0]["log"] for target in gcc["targets"])
    host, nvidia, _ = clang["targets"]
    assert not host["gpu"] and "no GPU" in host["reason"]
    assert [attempt["code"] for attempt in nvidia["attempts"]] == [
        "device-runtime-missing",
        "image-discarded",
        "jit-unsupported",
    ]
    assert not nvidia["usable"] and nvidia["build"] is None
    assert found["toolkits"][0]["version"] in nvcc["version"] and "cubin-abi-8" in str(clang["defects"])
    assert set(host["build"]) == {"shell", "make", "cmake"}


@pytest.mark.parametrize("tool", ["shell", "make", "cmake"])
def test_the_printed_flags_build_a_program_that_offloads(tmp_path, tool):
    need_for(RECIPES["host-plugin"])
    need("make", "cmake")
    compiler = identify([shutil.which("clang-19")])
    command = rendering.recipes(compiler, Model.OPENMP, flags.candidates(compiler, Model.OPENMP, Vendor.HOST)[0])[tool]
    shutil.copy(PROGRAMS / "regions.c", tmp_path / "main.c")
    (tmp_path / "Makefile").write_text("main: main.o\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(main main.c)"
    )
    command += {"shell": " -o main", "make": "", "cmake": " && cmake --build build && cp build/main ."}[tool]
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert report("trace", "--", tmp_path / "main")[1]["verdict"] == "device"


def test_a_gpu_that_computes_nothing_is_not_usable(driver, monkeypatch, tmp_path):
    """The stand-in driver runs no kernel, so the runtime reports success for regions that did nothing."""
    need("gfortran")
    need_for(RECIPES["gcc-nvidia"])
    script(tmp_path / "nvidia-smi", "echo 'NVIDIA H100, 9.0'; echo 'Driver Version: 550.54 CUDA Version: 12.4'")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    status, found = report("doctor", "--compiler", "gfortran", env=driver)
    assert found["gpus"] == [{"vendor": "nvidia", "name": "NVIDIA H100", "arch": "sm_90"}]
    assert outcomes(found["compilers"][0]) == dict.fromkeys(
        ["openmp-nvidia", "openacc-nvidia"], ("carries-image", "host-fallback")
    )
    assert not any(target["usable"] for target in found["compilers"][0]["targets"])
    assert (
        {"driver-too-old", "mpi-not-gpu-aware"} >= codes(found) >= ({"driver-too-old"} if found["toolkits"] else set())
    )


def test_the_fortran_probe_knows_its_answer():
    need("gfortran")
    need_for(RECIPES["gcc-nvidia"])
    targets = examine("gfortran", "sm_80")["targets"]
    assert ["device=0 right=1" in target["attempts"][0]["log"] for target in targets] == [True, True]


def test_ctrl_c_does_not_wait_for_a_hanging_compiler(tmp_path):
    os.mkfifo(tmp_path / "pid")
    cc = playing_cray(tmp_path / "cc", f"echo $$ >{tmp_path}/pid; exec sleep 600")
    with subprocess.Popen([*OUTBOARD, "doctor", "--compiler", cc, "--arch", "sm_80", "--timeout", "600"]) as process:
        pid = int((tmp_path / "pid").read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert not os.path.exists(f"/proc/{pid}")


def test_gcc_without_its_offload_package(bare_gcc):
    done = outboard("doctor", "--compiler", bare_gcc, "--arch", "sm_80", "--flags", "--verbose")
    assert done.returncode == 3
    assert done.stdout.count("compiles       [offload-compiler-missing]") == 2 and "gcc-12-offload-nvptx" in done.stdout


def test_hardening_flags_are_worked_around():
    need_for(RECIPES["gcc-nvidia"])
    target = examine("gcc -fstack-protector-all", "sm_80")["targets"][0]
    assert target["attempts"][0]["code"] == "device-link-failed"
    assert target["usable"] and "-fno-stack-protector" in target["flags"]


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ("kill -SEGV $$", ("fails", "compiler-crash")),
        ("echo 'x.c:1: internal compiler error: in lower_omp'; exit 1", ("fails", "compiler-crash")),
        ("printf 'error: \\377 licence\\n'; exit 1", ("fails", "build-failed")),
        ("exit 0", ("links", "build-failed")),
        ('echo "error: only a remark"; exec gcc -foffload=disable "$@"', ("links", "no-gpu")),
        ('exec gcc -foffload=disable "-Domp_is_initial_device()=0" -D_OMP_H "$@"', ("right-answer", None)),
        (
            'exec gcc -foffload=disable "-Domp_is_initial_device()=0" -D_OMP_H -Dsqrt=cbrt "$@"',
            ("runs-on-device", "wrong-answer"),
        ),
    ],
)
def test_a_bad_compiler_is_a_row(tmp_path, behaviour, expected):
    assert outcomes(examine(playing_cray(tmp_path / "cc", behaviour), "sm_80")) == {"openmp-nvidia": expected}


def test_a_hanging_compiler_is_killed_with_its_children(tmp_path):
    hang = f"sleep 600 & echo $! >>{tmp_path}/pids; wait"
    assert examine(script(tmp_path / "mute", hang), timeout=2)["problem"]["code"] == "timeout"
    assert outcomes(examine(playing_cray(tmp_path / "cc", hang), "sm_80", timeout=2)) == {
        "openmp-nvidia": ("fails", "timeout")
    }
    deadline = time.monotonic() + 30  # a killed process ends only when it next gets a core
    for pid in (tmp_path / "pids").read_text().split():
        while os.path.exists(f"/proc/{pid}/cwd"):
            assert time.monotonic() < deadline, f"process {pid} outlived its compiler"
            time.sleep(0.01)


def test_cray_is_probed_only_for_its_loaded_module(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAY_ACCEL_TARGET", "amd_gfx90a")
    assert list(outcomes(examine(playing_cray(tmp_path / "cc", "exit 1")))) == ["openmp-amd"]


def test_discovery(tmp_path, monkeypatch):
    need("gcc")
    real = os.environ["PATH"]
    for name in ("gcc-99", "mpicxx", "ftn", "gcc-ar", "clang-format", "private"):
        script(tmp_path / name, f'PATH={shlex.quote(real)} exec gcc -undef "$@"')
    (tmp_path / "cc").symlink_to("gcc-99")
    monkeypatch.setenv("PATH", f"{tmp_path}:{tmp_path}/absent:")
    monkeypatch.setenv("CXX", "private -m64")
    monkeypatch.setenv("CC", "gone")
    assert "ftn" in [Path(candidate.command[0]).name for candidate in discovery.discover([])]
    (tmp_path / "ftn").unlink()
    status, found = report("doctor", env={"OMP_TARGET_OFFLOAD": "disabled"})
    listed = [(Path(c["path"]).name, c["language"], c["problem"]["code"]) for c in found["compilers"]]
    assert listed == [
        (*pair, "no-offload-support") for pair in (("private", "c++"), ("gcc-99", "c"), ("mpicxx", "c++"))
    ]
    assert status == 0 and "$CC names 'gone'" in found["notes"][0] and codes(found) == {"offload-disabled"}


def test_bad_input(tmp_path):
    for arguments in (["--compiler", "nothing-here"], ["--compiler", "'gcc"], ["--timeout", "0"], ["--arch", "H100"]):
        status, said = report("doctor", *arguments)
        assert status == 2 and arguments[1] in said["error"]
    assert report("doctor", env={"PATH": str(tmp_path)})[0] == 3


def test_amd_and_driverless_gpus_are_read_from_sysfs(tmp_path):
    for name, text in {
        "class/kfd/kfd/topology/nodes/0/properties": "gfx_target_version 0\n",
        "class/kfd/kfd/topology/nodes/1/properties": "simd_count 440\ngfx_target_version 90010\n",
        "bus/pci/devices/0000:3b:00.0/vendor": "0x10de\n",
        "bus/pci/devices/0000:3b:00.0/class": "0x030200\n",
        "bus/pci/devices/0000:00:1f.0/vendor": "0x8086\n",
        "bus/pci/devices/0000:00:1f.0/class": "0x060100\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [(gpu.vendor, gpu.arch) for gpu in machine.find_gpus(tmp_path)] == [("amd", "gfx90a"), ("nvidia", "")]
    assert [driver.vendor for driver in machine.find_drivers(tmp_path)] == ["amd"]


@pytest.mark.parametrize(("name", "level"), [("clang-19", "-O0"), ("clang++-19", "-O2")])
def test_features_are_right_on_the_host_plugin(name, level):
    need_for(RECIPES["host-plugin"])
    compiler = identify([name])
    names = [feature for feature in FEATURES if feature != "cas-128"]
    results = features.check(
        compiler, HOST, flags.candidates(compiler, Model.OPENMP, Vendor.HOST)[0], names, level, 100
    )
    assert {name: result.stage for name, result in results.items()} == dict.fromkeys(names, ProbeStage.RIGHT_ANSWER)


def test_a_feature_that_is_wrong_or_does_not_build_stands_alone(tmp_path):
    """This compiler's compare-and-swap stores nothing and reports success, and it crashes on 16 bits."""
    lie = '"-Domp_is_initial_device()=0" -D_OMP_H "-D__atomic_compare_exchange(...)=1"'
    cc = playing_cray(
        tmp_path / "cc", f'case "$*" in *WITH_cas_16*) kill -SEGV $$;; esac\nexec gcc -foffload=disable {lie} "$@"'
    )
    results = features.check(
        identify([str(cc)]), HOST, Flags(("-fopenmp",)), ["atomic-8", "cas-8", "cas-16"], "-O2", 60
    )
    cells = {name: rendering.cell(result) for name, result in results.items()}
    assert cells == {"atomic-8": "ok", "cas-8": "wrong-answer", "cas-16": "compiler-crash"}


def test_a_feature_that_spoils_its_whole_image_stands_alone(tmp_path):
    (tmp_path / "refusal.c").write_text("__attribute__((constructor)) static void load(void) { __builtin_trap(); }")
    spoil = f'case "$*" in *WITH_atomic_8*probe.o\\ -o*) set -- "$@" {tmp_path}/refusal.c;; esac'
    cc = playing_cray(
        tmp_path / "cc", f'{spoil}\nexec gcc -foffload=disable "-Domp_is_initial_device()=0" -D_OMP_H "$@"'
    )
    results = features.check(identify([str(cc)]), HOST, Flags(("-fopenmp",)), ["atomic-8", "atomic-32"], "-O2", 60)
    assert [rendering.cell(result) for result in results.values()] == ["program-failed", "ok"]


def test_features_and_markdown_from_the_command_line(tmp_path):
    folder = tmp_path / "a|b <i>*c*"
    folder.mkdir()
    fail = "case \"$*\" in *-O0*WITH_scan*) echo 'error: ``` <b>|x'; exit 1;; esac"
    cc = playing_cray(
        folder / "cc", f'{fail}\nexec gcc -foffload=disable -Domp_is_initial_device=omp_get_cancellation "$@"'
    )
    done = outboard("doctor", "--compiler", cc, "--arch", "sm_80", "--features", "--markdown")
    page = MarkdownIt().enable("table").render(done.stdout).replace("\n", "")
    assert "a|b &lt;i&gt;*c*" in page and "<b>" not in page and "error: ``` &lt;b&gt;|x</code></pre>" in page
    for name in FEATURES:
        assert f"<td>{name}</td><td>{'build-failed' if name == 'scan' else 'ok'}</td><td>ok</td>" in page
