import contextlib
import gc
import os
import shutil
import signal
import subprocess
import tempfile
import traceback
from dataclasses import replace

import launching
import other_gpus
import pytest

import outboard as ob
from outboard.backends.emulator.device import Emulator
from outboard.backends.gpu.device import GpuDevice
from outboard.build import nvrtc

# Every device that the conformance suite runs on. Wrap a name in `pytest.param(..., marks=pytest.mark.gpu)` if CI
# cannot run it.
DEVICES = ["cpu", "debug", "cuda-emulator", "cuda-emulator:64", "omp"]
DEVICES += [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "hip")]
EVERYTHING = bool(os.environ.get("OUTBOARD_TEST_EVERYTHING"))
STRICT_FOLDERS = "compiler", "conformance", "backends"
CHECKED_FOLDERS = "qmc", "neutron", "lattice"  # whose kernels turn their checks off
APPLICATION_FILES = "test_qmc.py", "test_gpu_check.py"
WIDE_WARP_FOLDERS = "conformance", "backends"  # elsewhere, cuda-emulator:64 counts as thorough
# Each gives hiprtc its largest kernel.
AMD_SAMPLES = "test_devices.py", "test_qmc.py", "test_tracer.py", "test_translation.py", "test_team_linalg.py"
_ARCHS = pytest.StashKey[str]()

# Under nohup or in a shell's background these are ignored, and a child that a test signals would inherit that.
for _number, _handler in (signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, lambda *_: None):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, _handler)


def pytest_addoption(parser):
    parser.addoption("--random-kernels", type=int, default=20, help="how many random kernels to compare with debug")
    parser.addoption("--only-device", help="run only the tests on this device, and fail if it is unusable")
    parser.addoption("--host-devices", action="store_true", help="of the tests for every device, run cpu's and debug's")


def pytest_collection_modifyitems(config, items):
    if name := config.getoption("--only-device"):
        items[:] = [item for item in items if name in (_parameter(item, "device"), _parameter(item, "gpu"))]
    else:
        left_out = {item for item in items if _is_thorough(item) and not EVERYTHING}
        if config.getoption("--host-devices"):
            left_out |= {item for item in items if _parameter(item, "device") not in (None, "cpu", "debug")}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """Searching the tests, their modules and the compiled kernels for cycles would take a twentieth of the run."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 100)


def _is_thorough(item):
    mark, device = item.get_closest_marker("thorough"), _parameter(item, "device") or _parameter(item, "gpu")
    if device == "cuda-emulator:64":
        return bool(mark) or item.path.parent.name not in WIDE_WARP_FOLDERS or item.path.name in APPLICATION_FILES
    return mark is not None and (not mark.args or device in mark.args)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Verifying the IR, and a second architecture, add a third to a compilation. The compiler's own tests pay that."""
    is_strict = EVERYTHING or (item.path.parent.name in STRICT_FOLDERS and item.path.name not in APPLICATION_FILES)
    os.environ["OUTBOARD_VERIFY_IR"] = "1" if is_strict else "0"
    is_checked = item.path.parent.name in CHECKED_FOLDERS and (EVERYTHING or not item.get_closest_marker("unchecked"))
    os.environ["OUTBOARD_CHECK"] = "1" if is_checked else "0"
    if archs := item.config.stash[_ARCHS]:  # for every kernel that cuda-emulator runs
        is_each = is_strict and not _is_batched(item.path)
        os.environ["OUTBOARD_NVRTC_ARCHS"] = archs if is_each else archs.split(",")[-1]


def _is_batched(path):
    """Whether a module's kernels are compiled for the further architectures at its end."""
    return not EVERYTHING and (path.parent.name == "conformance" or path.name.startswith("test_random_"))


def _parameter(item, fixture):
    return getattr(getattr(item, "callspec", None), "params", {}).get(fixture)


def pytest_configure(config):
    config.stash[_ARCHS] = ""
    for name in ("OUTBOARD_CHECK", "OUTBOARD_DEVICE", "OUTBOARD_TEAM_SIZE", "OUTBOARD_TUNE"):
        os.environ.pop(name, None)
    os.environ.update(launching.SETTINGS, OPENBLAS_NUM_THREADS="1")  # each process would start a thread for each core
    with contextlib.suppress(ob.DeviceUnavailable):  # tests/backends/test_nvrtc.py then skips, which fails CI
        nvrtc.version()
        config.stash[_ARCHS] = os.environ.get("OUTBOARD_NVRTC_ARCHS", "sm_80,sm_90")
    if not hasattr(config, "workerinput"):  # xdist's workers start later, and inherit the variable
        cache = os.environ["OUTBOARD_CACHE_DIR"] = tempfile.mkdtemp(prefix="outboard-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(scope="module", autouse=True)
def compiled_for_other_gpus(request):
    """Without hiprtc, tests/backends/test_hip.py skips, which fails CI."""
    texts, functions = {}, Emulator._functions
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Emulator, "_functions", lambda *given: texts.setdefault(given[1].text) or functions(*given))
        yield
    for arch in request.config.stash[_ARCHS].split(",")[:-1] if _is_batched(request.path) else ():
        other_gpus.compile_for_nvidia(texts, arch)
    is_whole = EVERYTHING or request.path.parent.name == "conformance"
    if texts and (is_whole or request.path.name in AMD_SAMPLES) and other_gpus.has_hiprtc():
        other_gpus.compile_for_amd(texts if is_whole else sorted(texts, key=len)[-1:])


@pytest.fixture(scope="module", autouse=True)
def applications_reach_gpus_as_shipped(request):
    """Their indices are checked on cpu and debug. So the GPUs' compilers get the text that users give them."""
    launcher = GpuDevice._launcher
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name in CHECKED_FOLDERS and not EVERYTHING:
            patch.setattr(GpuDevice, "_launcher", lambda self, call: launcher(self, replace(call, checked=False)))
        yield


@pytest.fixture(params=DEVICES)
def device(request):
    try:
        return ob.device(request.param)
    except ob.DeviceUnavailable as error:
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test skips if a tool that it starts is not on PATH. One that a shell or outboard would start takes `need`."""
    try:
        return (yield)
    except FileNotFoundError as error:
        if traceback.extract_tb(error.__traceback__)[-1].filename != subprocess.__file__ or "/" in str(error.filename):
            raise
        pytest.skip(f"{error.filename} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless the test needs a real GPU."""
    report = yield
    in_ci = os.environ.get("CI") and not item.get_closest_marker("gpu")
    if report.skipped and (in_ci or item.config.getoption("--only-device")):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr}"
    return report
