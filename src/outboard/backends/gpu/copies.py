"""Copies to, from and within a device, for any strides. Only dense bytes cross the bus; a kernel does the rest."""

from typing import Any

import numpy as np

from outboard.backends.gpu.base import ON_DEVICE, GpuBase, remote_view
from outboard.compiler.ir import scalars
from outboard.compiler.language import parallel
from outboard.runtime.kernels import kernel
from outboard.runtime.layouts import HostArray

_RANK = 4  # the axes that one launch covers
_SMALL_SPAN = 1 << 16  # bytes; gaps up to this size cost less to fetch than to pack


@kernel(checked=False, wraparound=False)
def strided_copy(target: Any, source: Any, shape: Any, to: Any, out_of: Any) -> None:
    """`to` and `out_of` are four strides, then the first element's offset."""
    for i, j, k, m in parallel(shape[0], shape[1], shape[2], shape[3]):
        value = source[i * out_of[0] + j * out_of[1] + k * out_of[2] + m * out_of[3] + out_of[4]]
        target[i * to[0] + j * to[1] + k * to[2] + m * to[3] + to[4]] = value


def _dense_like(device: GpuBase, plane: HostArray) -> HostArray:
    return device.empty(plane.shape, plane.dtype)._planes[0]


def _broadcast(source: HostArray, shape: tuple[int, ...]) -> HostArray:
    """As assignment does, which also drops leading axes of length 1."""
    try:
        while source.ndim > len(shape) and len(source) == 1:
            source = source[0, ...]
        return np.broadcast_to(source, shape, subok=True)
    except ValueError:
        raise ValueError(f"could not broadcast input array from shape {source.shape} into shape {shape}") from None


def download(device: GpuBase, plane: HostArray) -> HostArray:
    if not plane.size:
        return np.empty(plane.shape, plane.dtype)
    low, high = np.lib.array_utils.byte_bounds(plane)
    if high - low > max(2 * plane.nbytes, _SMALL_SPAN):
        packed = _dense_like(device, plane)
        assign(device, packed, plane)
        return download(device, packed)
    span = device._download(low, high - low)
    return np.asarray(np.ndarray(plane.shape, plane.dtype, span, plane.ctypes.data - low, plane.strides), order="C")


def upload(device: GpuBase, plane: HostArray, host: HostArray) -> None:
    """`host` has the plane's dtype."""
    spread = _broadcast(host, plane.shape)
    is_direct = plane.flags.c_contiguous and (host.size == plane.size or plane.nbytes <= _SMALL_SPAN)
    if is_direct:
        device._upload(plane.ctypes.data, np.ascontiguousarray(spread))
    elif plane.size:
        staged = _dense_like(device, host)
        upload(device, staged, host)
        assign(device, plane, staged)


def assign(device: GpuBase, target: HostArray, source: HostArray) -> None:
    """Both are on the device, with one dtype."""
    spread = _broadcast(source, target.shape)
    if not target.size:
        return
    if np.may_share_memory(target, source):  # compares only the bounds
        apart = _dense_like(device, source)
        assign(device, apart, source)
        assign(device, target, apart)
    elif target.flags.c_contiguous and spread.flags.c_contiguous:
        device._copy(ON_DEVICE, target.ctypes.data, spread.ctypes.data, target.nbytes)
    else:
        _copy_by_kernel(device, target, spread)


def _copy_by_kernel(device: GpuBase, target: HostArray, source: HostArray) -> None:
    unit = np.dtype(f"u{target.dtype.alignment}")  # a complex number is two of these
    axes = [*zip(target.shape, target.strides, source.strides, strict=True)]
    axes.append((target.itemsize // unit.itemsize, unit.itemsize, unit.itemsize))
    axes = [(1, 0, 0)] * _RANK + [axis for axis in axes if axis[0] > 1]
    shape, *strides = zip(*axes, strict=True)
    element = scalars.from_dtype(unit)
    assert element is not None
    spans, firsts = [], []
    for plane in (target, source):
        low, high = np.lib.array_utils.byte_bounds(plane)
        spans.append(device._array_of(element, remote_view(plane, low, unit, ((high - low) // unit.itemsize,))))
        firsts.append(plane.ctypes.data - low)
    for outer in np.ndindex(shape[:-_RANK]):
        layouts = [
            tuple(n // unit.itemsize for n in (*steps[-_RANK:], first + int(np.dot(outer, steps[:-_RANK]))))
            for steps, first in zip(strides, firsts, strict=True)
        ]
        strided_copy(spans[0], spans[1], shape[-_RANK:], layouts[0], layouts[1])
