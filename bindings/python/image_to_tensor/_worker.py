"""An engine's part in one process: its threads and its GPU."""

from __future__ import annotations

import os

from . import _native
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


class Worker:
    def __init__(self, backend: str, gpu: int, threads: int) -> None:
        self.process = os.getpid()
        self.why_not_gpu: str | None = None
        if backend != "cpu":
            try:
                self.engine = _start_on_gpu(gpu, threads)
                return
            except GpuError as error:
                if backend == "cuda":
                    raise
                self.why_not_gpu = str(error)
        self.engine = _native.Engine("cpu", gpu, threads, self.why_not_gpu)
