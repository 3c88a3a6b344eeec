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
from ._calibration import Calibration
from ._geometry import rows_of
from ._pictures import check_files, has_pictures, is_undecodable, read_pictures
from ._recipe import Recipe
from ._tensor import Tensor
from ._types import FrameLike, SupportsDLPack
from ._warnings import warn
from ._worker import Worker

# One more than any call has frames, so that an endless iterator of boxes is refused.
TOO_MANY_FRAMES = 4097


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
        self._warned: set[str] = set()

    def __repr__(self) -> str:
        return f"<Engine: {self._worker_of_this_process().engine.description}>"

    @property
    def backend(self) -> Literal["cuda", "cpu"]:
        """What does the work in this process."""
        return "cuda" if self._worker_of_this_process().engine.is_on_gpu else "cpu"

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

        frames: Each is an array, a PIL image, a JPEG's or PNG's path or bytes, a ROS image, or a VideoPicture.
        encoding: What the frames hold, such as "bgr8". It replaces the recipe's `input_encoding` for this call.
        camera_info: For `rectify`, a Calibration or a CameraInfo message. A list has one for each frame.
        boxes: Makes an entry of each row (x1, y1, x2, y2). With several frames, a list has an array for each.
        out: An array on the host or the GPU to write into, with the tensor's shape and type.
        stream: A CUDA stream of PyTorch's or CuPy's, or its handle. The work takes its place in that stream, and a
            call whose result is on the GPU returns without waiting. Without one, the tensor is complete on return.
        """
        return Tensor(self._convert(recipe, frames, encoding, camera_info, boxes, out, stream, may_split=False)[0])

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
        tensors = self._convert(recipe, frames, encoding, camera_info, boxes, None, stream, may_split=True)
        return [Tensor(tensor) for tensor in tensors]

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
    ) -> list[_native.Tensor]:
        if not isinstance(recipe, Recipe):
            raise TypeError(f"the first argument is of type {type(recipe).__name__}: give a Recipe, then the frames")
        native_recipe = recipe._native if encoding is None else recipe._native_for(encoding)
        worker = self._worker_of_this_process(stacklevel=4)
        calibrations = None if camera_info is None else _calibrations(camera_info)
        if boxes is not None and recipe._is_stacked and isinstance(frames, list | tuple) and _is_one_array(boxes):
            boxes = [boxes] * len(frames)
        corners = None if boxes is None else _boxes(native_recipe, boxes, frames, recipe._is_stacked)
        handle = None if stream is None else _handle_of(stream)
        try:
            return worker.engine.convert(native_recipe, frames, calibrations, corners, out, handle, may_split)
        except TypeError:
            # Looking for paths and images only now costs the calls with arrays nothing.
            if not has_pictures(frames):
                raise
        read, warnings = read_pictures(frames, recipe, encoding)
        warn(warnings - self._warned, stacklevel=3)
        self._warned |= warnings
        try:
            return worker.engine.convert(native_recipe, read, calibrations, corners, out, handle, may_split)
        except ValueError as error:
            if is_undecodable(error):
                check_files(frames, read, recipe, calibrations, worker.engine)
            raise

    def _worker_of_this_process(self, stacklevel: int = 3) -> Worker:
        worker = self._worker
        if worker is None or worker.process != os.getpid():
            # This takes no lock, since a fork may have left one held. Threads that race each start a worker that works.
            worker = self._worker = Worker(*self._options)
            if worker.why_not_gpu:
                warn([f"using the CPU, because {worker.why_not_gpu}"], stacklevel)
        return worker


def _calibrations(given: Any) -> _native.Calibration | list[_native.Calibration | None]:
    def checked(it: Any) -> _native.Calibration:
        return (it if isinstance(it, Calibration) else Calibration(it))._native

    if isinstance(given, list | tuple):
        return [None if it is None else checked(it) for it in given]
    return checked(given)


def _boxes(recipe: _native.Recipe, given: Any, frames: Any, is_stacked: bool) -> list[bytes | None]:
    is_one_frame = not isinstance(frames, list | tuple) and len(getattr(frames, "shape", ())) != 4
    each = [given] if is_one_frame else list(islice(given, TOO_MANY_FRAMES))
    if len(each) == TOO_MANY_FRAMES:
        raise ValueError("`boxes` has more items than a batch has frames: give an array for each frame, or None")
    counts = list(map(_box_count, each))
    # The cameras of a stack share each entry.
    recipe.check_box_count(max(counts, default=0) if is_stacked else sum(counts))
    return [None if it is None else _corners(it) for it in each]


def _is_one_array(boxes: Any) -> bool:
    """Whether its items are boxes, and not an array of those for each frame."""
    if hasattr(boxes, "shape"):
        return len(boxes.shape) == 2 or tuple(boxes.shape) == (0,)
    first = boxes[0] if isinstance(boxes, list | tuple) and boxes else None
    return np.shape(first) == (4,) if isinstance(first, list | tuple | np.ndarray) else boxes in ([], ())


def _corners(boxes: Any) -> bytes:
    array = rows_of(boxes, 4, "boxes")
    if array.shape[1:] != (4,):
        raise ValueError("`boxes` must be an array of shape (boxes, 4), or for a batch a list with one for each frame")
    return array.tobytes()


def _box_count(boxes: Any) -> int:
    """It is found without a copy, so that too many are refused at once."""
    if hasattr(boxes, "shape"):
        return int(math.prod(boxes.shape) // 4)
    return len(boxes) if isinstance(boxes, list | tuple) else 0


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0:
        raise TypeError(f"`stream` is {stream!r}: give a CUDA stream of PyTorch's or CuPy's, or its handle")
    return handle
