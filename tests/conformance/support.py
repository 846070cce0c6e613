"""What the conformance tests share. They use only the public API, so that they run on any device."""

import inspect
import re

import numpy as np

# Empty, one item, and both sides of the vector widths, of a GPU's warp and of its block.
SIZES = [0, 1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 65, 257]


def filled(device, kernel, shape, dtype, *args):
    """What `kernel(out, *args)` leaves in an array of zeros. NumPy arguments are copied to the device."""
    out = device.zeros(shape, dtype)
    kernel(out, *(device.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args))
    return out.numpy()


def place(decorated, text):
    """A pattern for "file:line" of the one line of a kernel or func that holds `text`."""
    function = decorated.__wrapped__
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + k for k, line in enumerate(lines) if text in line)
    return re.escape(f"{function.__code__.co_filename}:{number}") + r"\b"


def assert_as_python(device, kernel, *args):
    """The kernel returns, and leaves in its NumPy arguments, what its undecorated function does."""
    on_host = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    on_device = [device.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    with np.errstate(all="ignore"):
        expected = kernel.__wrapped__(*on_host)
    assert kernel(*on_device) == expected
    for got, wanted in zip(on_device, on_host, strict=True):
        if isinstance(wanted, np.ndarray):
            assert_identical(got.numpy(), wanted)


def pairs(values, dtype):
    """Every ordered pair of `values`, as two arrays."""
    x, y = np.meshgrid(*[np.array(values, dtype)] * 2)
    return x.ravel(), y.ravel()


def assert_identical(got, expected):
    """Equal values and equal signs of zero. Any NaN equals any other."""
    expected = np.asarray(expected, got.dtype)
    np.testing.assert_array_equal(got, expected)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(expected) & (expected == 0))


def ulps(got, exact):
    """The error of each result, in units of the last place. `exact` is in a wider type."""
    with np.errstate(all="ignore"):
        rounded, info = exact.astype(got.dtype), np.finfo(got.dtype)
        unit = np.spacing(np.minimum(np.abs(rounded), np.nextafter(info.max, 0, dtype=got.dtype)))
        error = np.abs(got - exact) / unit
    same = (got == rounded) | (np.isnan(got) & np.isnan(exact))
    return np.where(same, 0, np.where(np.isnan(error), np.inf, error))
