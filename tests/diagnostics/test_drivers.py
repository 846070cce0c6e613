"""With a card visible, doctor, inspect and trace name the step towards its driver that fails."""

import shutil

import pytest
from diagnostics.support import RECIPES, codes, need_for, outboard, report, script, sh

from outboard.build import drivers, machine
from outboard.build.architectures import Vendor
from outboard.diagnostics.inspect.inspection import inspect

pytestmark = pytest.mark.skipif(bool(machine.find_drivers()), reason="these expect a machine with no GPU")


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A container that was given nvidia-smi, and a folder for the driver's library."""
    answers = "--query-gpu*) echo 'NVIDIA A100-SXM4-40GB, 8.0';; *) echo 'Driver Version: 580.65.06 CUDA Version: 13.0'"
    script(tmp_path / "nvidia-smi", f'case "$1" in {answers};; esac')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    return tmp_path


def library(folder, source, name="libcuda.so.1"):
    (folder / "a.c").write_text(source)
    sh(f"gcc -shared -fPIC a.c -o {name}", folder)


def faults(path):
    return [
        item for item in inspect(str(path), ["sm_80"], vendors={Vendor.NVIDIA}).problems if item.code == "no-driver"
    ]


def test_every_command_names_an_absent_library(card, built):
    need_for(RECIPES["gcc-nvidia"])
    step = "libcuda.so.1, is not found"
    _, found = report("doctor", "--compiler", "gcc")
    assert {target["code"] for target in found["compilers"][0]["targets"]} == {"no-driver"}
    status, seen = report("inspect", built("gcc-nvidia"))
    for problems in (found["problems"], seen["problems"], report("trace", "--", built("gcc-nvidia"))[1]["problems"]):
        (absent,) = (item for item in problems if item["code"] == "no-driver")
        assert step in absent["message"] and "--gpus all" in absent["fix"] and "outboard" not in absent["fix"]
    assert status == 1 and step in faults(built("cuda"))[0].message
    assert outboard("inspect", built("gcc-nvidia"), "--arch", "sm_90").returncode == 0  # meant for another machine


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("extern int gone; int cuInit(void) { return gone; }", "no-driver", "does not load: "),
        ("int cuInit(void) { return 34; }", "no-driver", "cuInit fails with CUDA_ERROR_STUB_LIBRARY"),
        ("int cuInit(void) { return 803; }", "no-driver", "cuInit fails with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        ("int cuInit(void) { return 999; }", "no-driver", "cuInit fails with error 999"),
        ("int cuInit(void) { return 100; }", "no-gpu", "CUDA_ERROR_NO_DEVICE"),
        ("int cuInit(void) { return *(volatile int *)8; }", "no-driver", "killed by SIGSEGV"),
    ],
)
def test_a_library_that_does_not_work(card, built, source, code, words):
    library(card, source)
    (found,) = inspect(str(built("gcc-nvidia")), ["sm_80"], vendors={Vendor.NVIDIA}).problems
    for each in (found, drivers.fault(Vendor.NVIDIA)):
        assert each.code == code and words in each.message


def test_an_empty_library(card, built):
    (card / "libcuda.so.1").touch()
    assert "is not a loadable library" in faults(built("gcc-nvidia"))[0].message
    assert "does not load" in drivers.fault(Vendor.NVIDIA).message


def test_llvm_needs_the_name_without_a_version(card, built, driver, older_cubins):
    shutil.copy(f"{driver['LD_LIBRARY_PATH']}/libcuda.so.1", card)
    assert drivers.fault(Vendor.NVIDIA) is None and not faults(built("gcc-nvidia"))
    status, seen = report("trace", "--", older_cubins)
    assert (status, codes(seen)) == (1, {"host-fallback", "no-driver"}) and "ln -s" in faults(older_cubins)[0].fix
    (card / "libcuda.so").symlink_to("libcuda.so.1")
    assert not faults(older_cubins)


def test_inspect_runs_no_driver_that_the_binary_brings(card, built, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    library(card, f'int creat(); __attribute__((constructor)) void ran(void) {{ creat("{card}/ran", 0600); }}')
    program = shutil.copy(built("beside", f"{RECIPES['gcc-nvidia']} -Wl,--disable-new-dtags,-rpath,$ORIGIN"), card)
    assert not faults(program) and not (card / "ran").exists()


def test_amds_runtime(card):
    library(card, "int hsa_init(void) { return 0x1008; }", "libhsa-runtime64.so.1")
    found = drivers.fault(Vendor.AMD)
    assert "hsa_init fails with error 4104" in found.message and "/dev/kfd" in found.fix
