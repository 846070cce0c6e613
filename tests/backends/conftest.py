import pytest

import outboard as ob


def opened(name):
    try:
        return ob.device(name)
    except ob.DeviceUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(
    params=[
        "cuda-emulator",
        "cuda-emulator:64",
        "omp",
        *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cuda", "hip")),
    ]
)
def gpu(request):
    """Each device with memory of its own."""
    return opened(request.param)


@pytest.fixture
def emulator():
    return opened("cuda-emulator")


@pytest.fixture
def omp():
    return opened("omp")
