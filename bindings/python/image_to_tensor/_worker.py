"""An engine's part in one process: its threads, its GPU, and the memory that it borrows and allocates."""

from __future__ import annotations

import math
import os
import threading
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _native
from ._arrays import Array, Span, contiguous_strides
from ._native import GpuError

FORKED = (
    "CUDA was started before this process was forked, and does not survive a fork: "
    'use backend="cpu" in workers, or start them with multiprocessing_context="spawn"'
)
# The process that imported this package, and the one in which it started CUDA.
_importer = os.getpid()
_cuda_starter: int | None = None


def _start_on_gpu(gpu: int, threads: int) -> _native.Engine:
    global _cuda_starter
    if _cuda_starter not in (None, os.getpid()):
        raise GpuError(FORKED)
    try:
        engine = _native.Engine("cuda", gpu, threads)
    except GpuError as error:
        # This is the driver's answer when another library had started CUDA in the parent.
        if os.getpid() != _importer and "CUDA_ERROR_NOT_INITIALIZED" in str(error):
            raise GpuError(FORKED) from error
        raise
    _cuda_starter = os.getpid()
    return engine


def download(gpu: _native.Gpu, array: Array) -> NDArray[Any]:
    """A copy on the host, with the same strides. The array must be complete."""
    span = array.span()
    copy = Array.of_numpy(np.empty(span.length, np.uint8))
    gpu.download(span.address, copy.span())
    address = copy.address + array.address - span.address
    return replace(array, address=address, gpu=None, is_writable=True, owner=copy.owner).to_numpy()


class Worker:
    def __init__(self, backend: str, gpu: int, threads: int) -> None:
        self.process = os.getpid()
        self.why_not_gpu: str | None = None
        if backend == "cpu":
            self.engine = _native.Engine("cpu", gpu, threads)
        else:
            try:
                self.engine = _start_on_gpu(gpu, threads)
            except GpuError as error:
                if backend == "cuda":
                    raise
                self.engine = _native.Engine("cpu", gpu, threads)
                self.why_not_gpu = str(error)
        self._loans: list[_native.Event] = []
        self._loans_lock = threading.Lock()

    def _gpu(self) -> _native.Gpu:
        if self.engine.gpu is None:
            fix = f"because {self.why_not_gpu}" if self.why_not_gpu else 'so move it to the host or use backend="cuda"'
            raise GpuError(f"the tensor is on a GPU, but this engine runs on the CPU, {fix}")
        return self.engine.gpu

    def borrow(self, array: Any) -> Array:
        """A NumPy array or a DLPack tensor. The engine's work will come after that which makes the tensor."""
        if isinstance(array, np.ndarray):
            return Array.of_numpy(array)
        if not _dlpack.is_on_gpu(array):
            return _dlpack.borrow(array, None)
        own, other = self._gpu().index, array.__dlpack_device__()[1]
        if other != own:
            raise ValueError(f"the tensor is on GPU {other}, and the engine on GPU {own}: use Engine(gpu={other})")
        return _dlpack.borrow(array, self.engine.stream)

    def is_pinned(self, span: Span) -> bool:
        gpu = self.engine.gpu
        return gpu is not None and not span.is_on_gpu and gpu.is_pinned(span)

    def packed_copy(self, array: Array, writing_stream: int | None) -> Array:
        """A contiguous copy of a borrowed array, on the host, made after the work on that stream."""
        if writing_stream is not None:
            self._gpu().mark(writing_stream).wait()
        if array.gpu is None:
            return Array.of_numpy(array.to_numpy().copy())
        self._gpu().mark(self.engine.stream).wait()
        return Array.of_numpy(np.ascontiguousarray(download(self._gpu(), array)))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Memory where the engine works."""
        gpu = self.engine.gpu
        if gpu is None:
            return Array.of_numpy(np.empty(shape, dtype))
        memory = gpu.allocate(max(math.prod(shape), 1) * dtype.itemsize)
        return Array(memory.address, shape, contiguous_strides(shape, dtype.itemsize), dtype, gpu.index, True, memory)

    def keep_until_done(self, borrowed: object) -> None:
        """Stops another library from reusing memory that queued work still needs."""
        loan = self._gpu().mark(self.engine.stream, borrowed)
        with self._loans_lock:
            self._loans.append(loan)

    def release_finished(self) -> None:
        with self._loans_lock:
            self._loans = [loan for loan in self._loans if not loan.is_complete()]
