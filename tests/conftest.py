import contextlib
import os
import shutil
import tempfile

import pytest

import outboard as ob
from outboard.runtime.gpu import nvrtc

# Every device that the conformance suite runs on. Wrap a name in `pytest.param(..., marks=pytest.mark.gpu)` if CI
# cannot run it.
DEVICES = ["cpu", "debug", "cuda-emulator", "omp", pytest.param("cuda", marks=pytest.mark.gpu)]


def pytest_addoption(parser):
    parser.addoption("--random-kernels", type=int, default=20, help="how many random kernels to compare with debug")
    parser.addoption("--only-device", help="run only the tests on this device, and fail if it is unusable")


def pytest_collection_modifyitems(config, items):
    if name := config.getoption("--only-device"):
        items[:] = [item for item in items if name in (_parameter(item, "device"), _parameter(item, "gpu"))]


def _parameter(item, fixture):
    return getattr(getattr(item, "callspec", None), "params", {}).get(fixture)


def pytest_configure(config):
    os.environ["OUTBOARD_VERIFY_IR"] = "1"
    for name in ("OUTBOARD_CHECK", "OUTBOARD_DEVICE", "OUTBOARD_TEAM_SIZE", "OUTBOARD_TUNE"):
        os.environ.pop(name, None)
    with contextlib.suppress(ob.DeviceUnavailable):  # tests/gpu/test_nvrtc.py then skips, which fails CI
        nvrtc.version()
        os.environ.setdefault("OUTBOARD_NVRTC_ARCHS", "sm_80,sm_90")  # for every kernel that cuda-emulator runs
    if not hasattr(config, "workerinput"):  # xdist's workers start later, and inherit the variable
        cache = os.environ["OUTBOARD_CACHE_DIR"] = tempfile.mkdtemp(prefix="outboard-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(params=DEVICES)
def device(request):
    try:
        return ob.device(request.param)
    except ob.DeviceUnavailable as error:
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless the test needs a real GPU."""
    report = yield
    in_ci = os.environ.get("CI") and not item.get_closest_marker("gpu")
    if report.skipped and (in_ci or item.config.getoption("--only-device")):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr}"
    return report
