"""Turns frames into tensors."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, Span
from ._calibration import Calibration
from ._dlpack import SupportsDLPack
from ._frames import FrameLike, Frames, is_array
from ._geometry import rows_of
from ._letterbox import Letterbox
from ._recipe import Recipe
from ._tensor import GpuWork, Tensor
from ._warnings import warn
from ._worker import Worker


class Engine:
    """Does the work, on the GPU or the CPU, with the same bits on both. Make one and keep it.

    Threads may share an engine. A forked or spawned process starts its own copy when it first needs it.
    """

    def __init__(self, backend: Literal["auto", "cuda", "cpu"] = "auto", gpu: int = 0, threads: int = 0) -> None:
        """`auto` takes the GPU if it works, and warns if not. 0 threads means one, or up to four to feed a GPU."""
        if backend not in ("auto", "cuda", "cpu"):
            raise ValueError(f"`backend` is {backend!r}: expected one of auto, cuda, cpu")
        self.__setstate__((backend, gpu, threads))
        self._worker_of_this_process()

    def __getstate__(self) -> tuple[str, int, int]:
        return self._options

    def __setstate__(self, options: tuple[str, int, int]) -> None:
        self._options = options
        self._worker: Worker | None = None

    def __repr__(self) -> str:
        return f"<Engine: {self._worker_of_this_process().engine.description}>"

    @property
    def backend(self) -> Literal["cuda", "cpu"]:
        """What does the work in this process."""
        return "cpu" if self._worker_of_this_process().engine.gpu is None else "cuda"

    def convert(
        self,
        recipe: Recipe,
        frames: FrameLike | Sequence[FrameLike | None],
        *,
        encoding: str | None = None,
        camera_info: object = None,
        boxes: ArrayLike | Sequence[ArrayLike | None] | None = None,
        out: np.ndarray[Any, Any] | SupportsDLPack | None = None,
        stream: object = None,
    ) -> Tensor:
        """Makes a new tensor of a frame, a list of frames or a 4-D array. None in a list is an entry of padding.

        encoding: What the frames hold, such as "bgr8". It replaces the recipe's `input_encoding` for this call.
        camera_info: For `rectify`, a Calibration or a CameraInfo message. A list has one for each frame.
        boxes: Makes an entry of each row (x1, y1, x2, y2). With several frames, a list has an array for each.
        out: An array on the host or the GPU to write into, with the tensor's shape and type.
        stream: A CUDA stream of PyTorch's or CuPy's, or its handle. The work takes its place in that stream, and a
            call whose result is on the GPU returns without waiting. Without one, the tensor is complete on return.
        """
        return self._convert(recipe, frames, encoding, camera_info, boxes, out, stream, may_split=False)[0]

    def convert_batches(
        self,
        recipe: Recipe,
        frames: FrameLike | Sequence[FrameLike | None],
        *,
        encoding: str | None = None,
        camera_info: object = None,
        boxes: ArrayLike | Sequence[ArrayLike | None] | None = None,
        stream: object = None,
    ) -> list[Tensor]:
        """Like `convert`, for entries that the recipe's `batch_size` may split into several tensors."""
        return self._convert(recipe, frames, encoding, camera_info, boxes, None, stream, may_split=True)

    def _convert(
        self,
        recipe: Recipe,
        frames: object,
        encoding: str | None,
        camera_info: object,
        boxes: Any,
        out: object,
        stream: object,
        may_split: bool,
    ) -> list[Tensor]:
        if not isinstance(recipe, Recipe):
            raise TypeError(f"the first argument is of type {type(recipe).__name__}: give a Recipe, then the frames")
        if out is not None and not is_array(out):
            raise TypeError(f"`out` is of type {type(out).__name__}: give a NumPy array or a DLPack tensor")
        stream_handle = _handle_of(stream)
        native_recipe = recipe._native if encoding is None else recipe._native.with_input_encoding(encoding)
        worker = self._worker_of_this_process(stacklevel=4)
        worker.release_finished()
        engine = worker.engine

        given = Frames(worker, native_recipe, frames, stream_handle)
        count = len(given.entries)
        calibrations = [None if it is None else it._native for it in _calibrations(camera_info, count)]
        inputs = list(zip(given.entries, calibrations, _boxes(native_recipe, boxes, frames, count), strict=True))
        planned: list[_native._Batch] = []
        results: list[Array] = []

        def provide_memory(batches: list[_native._Batch], warnings: list[str]) -> list[Span]:
            warn(warnings, stacklevel=4)
            if len(batches) > 1 and not may_split:
                raise ValueError(f"the entries make {len(batches)} tensors of `batch_size`: use convert_batches")
            planned.extend(batches)
            for batch in batches:
                shape, dtype = tuple(batch["shape"]), np.dtype(batch["dtype"])
                if out is None:
                    results.append(worker.allocate(shape, dtype))
                else:
                    results.append(_checked_out(worker.borrow(out), shape, dtype, given))
            return [result.span() for result in results]

        engine.convert(native_recipe, inputs, stream_handle, provide_memory)
        work = None
        if engine.gpu is not None and results[0].gpu is not None:
            work = GpuWork(engine.gpu, engine.gpu.mark(engine.stream))
            if stream_handle is not None:
                worker.keep_until_done([*given.spans_read_later, *results])
        return [Tensor(result, _letterboxes(batch), work) for result, batch in zip(results, planned, strict=True)]

    def _worker_of_this_process(self, stacklevel: int = 3) -> Worker:
        worker = self._worker
        if worker is None or worker.process != os.getpid():
            # This takes no lock, since a fork may have left one held. Threads that race each start a worker that works.
            worker = self._worker = Worker(*self._options)
            if worker.why_not_gpu:
                warn([f"using the CPU, because {worker.why_not_gpu}"], stacklevel)
        return worker


def _letterboxes(batch: _native._Batch) -> tuple[Letterbox, ...]:
    _, height, width = batch["entry_shape"]
    letterboxes = []
    for (sizes, scales, to_source), frame in zip(batch["letterboxes"], batch["frames"], strict=True):
        fields: tuple[Any, ...] = (*sizes, *scales, tuple(to_source), width, height, frame)
        letterboxes.append(Letterbox(*fields))
    return tuple(letterboxes)


def _calibrations(given: Any, frames: int) -> list[Calibration | None]:
    each = given if isinstance(given, list | tuple) else [given] * frames
    if len(each) != frames:
        raise ValueError(f"`camera_info` has {len(each)} items for {frames} frames: give one for each, or None")
    return [it if it is None or isinstance(it, Calibration) else Calibration(it) for it in each]


def _boxes(recipe: _native.Recipe, given: Any, frames: Any, count: int) -> list[list[list[float]] | None]:
    if given is None:
        return [None] * count
    is_one_frame = not isinstance(frames, list | tuple) and len(getattr(frames, "shape", ())) != 4
    each = [given] if is_one_frame else list(islice(given, count + 1))
    recipe.check_box_count(sum(map(_box_count, each)))
    arrays = [None if it is None else rows_of(it, 4, "boxes") for it in each]
    if len(arrays) != count or any(it is not None and it.ndim != 2 for it in arrays):
        raise ValueError(f"`boxes` must be an array of shape (boxes, 4), or a list of {count} for a list of frames")
    return [None if it is None else it.tolist() for it in arrays]


def _box_count(boxes: Any) -> int:
    """It is found without a copy, so that too many are refused at once."""
    if hasattr(boxes, "shape"):
        return int(math.prod(boxes.shape) // 4)
    return len(boxes) if isinstance(boxes, list | tuple) else 0


def _handle_of(stream: Any) -> int | None:
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0:
        raise TypeError(f"`stream` is {stream!r}: give a CUDA stream of PyTorch's or CuPy's, or its handle")
    return handle


def _checked_out(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any], frames: Frames) -> Array:
    if out.dtype != dtype:
        raise TypeError(f"`out` has elements of type {out.dtype}, but the recipe's `dtype` is {dtype}")
    if out.shape != shape:
        raise ValueError(f"`out` has the shape {out.shape}, but the tensor has {shape}")
    if not out.is_contiguous():
        raise ValueError("`out` is not contiguous: give an array in C order, sliced along its first axis at most")
    if not out.is_writable:
        raise ValueError("`out` is read-only: give an array that can be written")
    if any(map(out.span().overlaps, frames.spans)):
        raise ValueError("`out` overlaps a frame, which would be overwritten while it is read: give other memory")
    return out
