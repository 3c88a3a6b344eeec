"""Reads whatever a caller gives as frames."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _native
from ._arrays import Array, Span
from ._dlpack import SupportsDLPack
from ._worker import Worker

SAMPLE_TYPES = {1: "uint8", 2: "uint16", 4: "float32"}
GREY_ENCODINGS = {"uint8": "mono8", "uint16": "mono16", "float32": "mono32f"}
IMAGE_FIELDS = "data", "width", "height", "step", "encoding", "is_bigendian"
# An encoding's array has so many rows for every two of the picture.
ONE_PLANE, HALF_HEIGHT_CHROMA, FULL_CHROMA = 2, 3, 6
ROWS_IN_WORDS = {ONE_PLANE: "height", HALF_HEIGHT_CHROMA: "height * 3 / 2", FULL_CHROMA: "height * 3"}


class Message(Protocol):
    """A sensor_msgs Image or CompressedImage, from any library."""

    @property
    def data(self) -> Any: ...


FrameLike: TypeAlias = "np.ndarray[Any, Any] | SupportsDLPack | bytes | bytearray | memoryview | Message"


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")


class Frames:
    """The checked frames of one call, and the caller's memory that they were read from."""

    def __init__(self, worker: Worker, recipe: _native.Recipe, given: object, stream: int | None) -> None:
        self._worker = worker
        self._recipe = recipe
        self._stream = stream
        self.entries: list[_native.Frame | None] = []
        self.spans: list[Span] = []
        # Those that the GPU reads where they are, perhaps after the call has returned.
        self.spans_read_later: list[Span] = []
        frames = given if isinstance(given, list | tuple) else [given]
        recipe.check_frame_count(len(frames))
        for frame in frames:
            self._add(frame)

    def _add(self, frame: Any) -> None:
        if frame is None:
            self.entries.append(None)
        elif isinstance(frame, bytes | bytearray | memoryview):
            self.entries.append(_native.Frame.of_file(self._bytes(frame), ""))
        elif is_array(frame):
            self._add_array(self._worker.borrow(frame))
        elif all(hasattr(frame, field) for field in IMAGE_FIELDS):
            # Its data may have to be copied, so a size past the limit is refused first.
            _native.Format(frame.width, frame.height, "mono8", False)
            self.entries.append(_native.Frame.of_message(self._bytes(frame.data), frame))
        elif hasattr(frame, "data") and isinstance(getattr(frame, "format", None), str):
            self.entries.append(_native.Frame.of_file(self._bytes(frame.data), frame.format))
        else:
            raise TypeError(
                f"a frame cannot be of type {type(frame).__name__}: give a NumPy array, a DLPack tensor, "
                "the bytes of a JPEG or PNG, or an Image or CompressedImage message"
            )

    def _bytes(self, data: Any) -> Span:
        view = memoryview(bytes(data) if isinstance(data, list) else data)
        span = Array.of_numpy(np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)).span()
        self.spans.append(span)
        return span

    def _add_array(self, array: Array) -> None:
        if len(array.shape) not in (2, 3, 4) or 0 in array.shape:
            raise ValueError(
                f"an array of shape {array.shape} is not a frame: give (height, width), (height, width, channels) or "
                "(batch, height, width, channels), none of them 0. Give a JPEG or PNG as bytes"
            )
        if array.dtype.name not in GREY_ENCODINGS:
            raise TypeError(f"a frame cannot have elements of type {array.dtype}: use uint8, uint16 or float32")
        is_batch = len(array.shape) == 4
        self._recipe.check_frame_count(len(self.entries) + (array.shape[0] if is_batch else 1))
        span = array.span()
        is_pinned = self._worker.is_pinned(span)
        self.spans.append(span)
        if is_pinned or span.is_on_gpu:
            self.spans_read_later.append(span)
        for frame in map(array.entry, range(array.shape[0])) if is_batch else [array]:
            self.entries.append(self._frame_of(frame, is_pinned))

    def _frame_of(self, array: Array, is_pinned: bool) -> _native.Frame:
        encoding = self._recipe.input_encoding(len(self.entries)) or _grey_encoding(array)
        layout = _native.ArrayLayout(encoding)
        _check_fits(array, encoding, layout)
        rows, width = array.shape[:2]
        frame_format = _native.Format(width, rows * 2 // layout.rows_for_two, encoding, array.dtype.byteorder == ">")
        if not _has_plain_rows(array, layout.may_have_gaps):
            is_on_stream = is_pinned or array.gpu is not None
            array = self._worker.packed_copy(array, self._stream if is_on_stream else None)
            is_pinned = False
        span = array.span()
        step = array.strides[0] if rows > 1 else span.length
        return _native.Frame.of_rows(span, frame_format, step, is_pinned)


def _channels(array: Array) -> int:
    return array.shape[2] if len(array.shape) == 3 else 1


def _grey_encoding(array: Array) -> str:
    if _channels(array) != 1:
        raise ValueError(
            f'a frame of shape {array.shape} does not say what its channels are: give encoding=, such as "bgr8" for '
            "OpenCV's arrays or \"rgb8\" for Pillow's. The channels come last"
        )
    return GREY_ENCODINGS[array.dtype.name]


def _check_fits(array: Array, encoding: str, layout: _native.ArrayLayout) -> None:
    sample_type = SAMPLE_TYPES[layout.sample_bytes]
    if array.dtype.name != sample_type:
        raise TypeError(
            f"{encoding} has elements of type {sample_type}, but the frame has {array.dtype}: "
            "convert the frame, or give its own encoding"
        )
    if _channels(array) != layout.channels or array.shape[0] * 2 % layout.rows_for_two:
        last_axis = f", {layout.channels}" if layout.channels > 1 else ""
        raise ValueError(
            f"{encoding} has the shape ({ROWS_IN_WORDS[layout.rows_for_two]}, width{last_axis}), "
            f"but the frame has {array.shape}: rearrange the frame, or give its own encoding"
        )


def _has_plain_rows(array: Array, may_have_gaps: bool) -> bool:
    """Whether the engine can read the array where it lies."""
    if array.is_contiguous():
        return True
    row_bytes = array.shape[1] * _channels(array) * array.dtype.itemsize
    return may_have_gaps and array.is_contiguous(first_axis=1) and row_bytes <= array.strides[0] < 2**32
