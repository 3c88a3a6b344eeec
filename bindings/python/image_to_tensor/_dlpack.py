"""Arrays from and to other libraries, by DLPack."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np

from . import _native
from ._arrays import Array, contiguous_strides

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
# NumPy's letters for DLPack's type codes 0, 1 and 2.
KINDS = "iuf"


class SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


def is_on_gpu(tensor: SupportsDLPack) -> bool:
    device_type = int(tensor.__dlpack_device__()[0])
    if device_type not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise ValueError(f"the tensor is on a device of DLPack type {device_type}: move it to the CPU or a CUDA GPU")
    return device_type in (CUDA, CUDA_MANAGED)


def borrow(tensor: SupportsDLPack, stream: int | None) -> Array:
    """`stream` is None for a tensor on the host. Otherwise its library makes that stream wait for the tensor."""
    with nullcontext() if stream is None else _on_its_gpu(tensor):
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Its library is older than DLPack 1.0.
            capsule = tensor.__dlpack__(stream=stream)
    found = _native.read_capsule(capsule)

    code, bits, lanes = found["dtype"]
    if code >= len(KINDS) or bits not in (8, 16, 32, 64) or lanes != 1:
        raise TypeError(f"the tensor has elements of DLPack type {code} with {bits} bits: use uint8 or float32")
    dtype, shape = np.dtype(f"{KINDS[code]}{bits // 8}"), tuple(found["shape"])
    strides = tuple(stride * dtype.itemsize for stride in found["strides"] or contiguous_strides(shape, 1))
    gpu = None if stream is None else found["device"][1]
    # What is written into a copy would never reach the caller.
    is_writable = found["is_writable"] and not found["is_copy"]
    return Array(found["address"], shape, strides, dtype, gpu, is_writable, capsule)


def _on_its_gpu(tensor: Any) -> AbstractContextManager[object]:
    """PyTorch and CuPy export a tensor only while its GPU is their current one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    context: AbstractContextManager[object] = nullcontext()
    if torch is not None and isinstance(tensor, torch.Tensor):
        context = torch.cuda.device(tensor.get_device())
    elif cupy is not None and isinstance(tensor, cupy.ndarray):
        context = cupy.cuda.Device(tensor.device.id)
    return context


def device_of(array: Array) -> tuple[int, int]:
    return (CPU, 0) if array.gpu is None else (CUDA, array.gpu)


def lend(array: Array, is_versioned: bool, is_copy: bool) -> Any:
    """A capsule for a contiguous array."""
    description: _native._Description = {
        "address": array.address,
        "device": device_of(array),
        "dtype": (KINDS.index(array.dtype.kind), array.dtype.itemsize * 8, 1),
        "shape": list(array.shape),
        "strides": list(contiguous_strides(array.shape, 1)),
        "is_writable": array.is_writable,
        "is_copy": is_copy,
    }
    return _native.to_capsule(description, array.owner, is_versioned)
