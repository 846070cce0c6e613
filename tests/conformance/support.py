"""What the conformance tests share. They use only the public API, so that they run on any device."""

import inspect
import itertools
import re
import runpy
import warnings

import numpy as np
import pytest

import outboard as ob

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


def function_from(path, parameters, lines):
    """A plain function with those lines as its body, defined in a file."""
    body = "".join(f"    {line}\n" for text in lines for line in text.splitlines())
    path.write_text(f"import numpy as np\nimport outboard as ob\ndef program({parameters}):\n{body}", encoding="utf-8")
    return runpy.run_path(str(path))["program"]


def assert_as_numpy(device, kernel, *args, notes=()):
    """Results and arguments have NumPy's shapes and types, and its values within the rounding of their sums.

    If NumPy raises, so does the kernel. `notes` say what each result is.
    """
    on_host = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    on_device = [device.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = kernel.__wrapped__(*on_host)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error), match=r"\.py:\d+: "), warnings.catch_warnings(action="ignore"):
            kernel(*on_device)
            device.synchronize()
        return
    with warnings.catch_warnings(action="ignore"):
        found = kernel(*on_device)
    found, expected = ((each if isinstance(each, tuple) else (each,)) for each in (found, expected))
    notes = itertools.chain(notes, itertools.repeat("an argument"))
    for got, wanted, note in zip((*found, *on_device), (*expected, *on_host), notes, strict=False):
        if wanted is not None:
            got, wanted = np.asarray(got.numpy() if isinstance(got, ob.Array) else got), np.asarray(wanted)
            note = f"{note}, with shapes {[np.shape(arg) for arg in args]}"
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), note
            is_inexact = wanted.dtype.kind in "fc"
            tolerance = 64 * np.finfo(wanted.dtype).eps if is_inexact else 0  # a few ulp for each of a few steps
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if is_inexact else 0
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale, err_msg=note)
