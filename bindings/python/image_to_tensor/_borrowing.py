"""What the native half asks of Python in order to read another library's memory."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray


def bytes_of(data: Any) -> NDArray[np.uint8]:
    """A view of a file's or a message's data, or a copy if that has gaps."""
    view = memoryview(bytes(data) if isinstance(data, list) else data)
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)


def capsule_of(tensor: Any, stream: int | None) -> object:
    """`stream` is None for a tensor on the host. Otherwise its library makes that stream wait for the tensor."""
    with nullcontext() if stream is None else _on_its_gpu(tensor):
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Its library is older than DLPack 1.0.
            return tensor.__dlpack__(stream=stream)


def _on_its_gpu(tensor: Any) -> AbstractContextManager[object]:
    """PyTorch and CuPy export a tensor only while its GPU is their current one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    context: AbstractContextManager[object] = nullcontext()
    if torch is not None and isinstance(tensor, torch.Tensor):
        context = torch.cuda.device(tensor.get_device())
    elif cupy is not None and isinstance(tensor, cupy.ndarray):
        context = cupy.cuda.Device(tensor.device.id)
    return context
