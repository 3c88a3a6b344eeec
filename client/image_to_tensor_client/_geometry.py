"""Maps points and boxes between a tensor's pixels and its frame's. Pixel (0, 0) spans 0..1, as box corners do.

The ROS client and the wheel both ship this file, and each has its own `_moving`.
A letterbox has the ROS message's fields.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._moving import move_boxes, move_boxes_of_entries, move_oriented_boxes, move_points
from ._warp import CACHED_LETTERBOXES, Bounds, Matrix


def on_host(values: Any) -> NDArray[Any]:
    """PyTorch and CuPy do not let NumPy fetch a model's output from the GPU."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    elif hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
        values = values.get()
    return np.asarray(values)


def rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    """A new array whose last axis has this many coordinates, and then perhaps further columns."""
    array = on_host(values).astype(np.float64, order="C")
    if array.ndim > 0 and array.shape[-1] >= length:
        return array
    if array.shape == (0,):
        return array.reshape(0, length)
    raise ValueError(f"{what} must have the shape (..., {length}), or further columns, not {array.shape}")


def to_source_matrix(letterbox: Any) -> Matrix:
    """A ROS message has it as an array, whose elements are slow to take one by one."""
    matrix = letterbox.to_source
    return tuple(matrix.ravel().tolist() if isinstance(matrix, np.ndarray) else matrix)


def to_tensor_matrix(letterbox: Any) -> Matrix:
    return inverse(to_source_matrix(letterbox))


def check_has_frame(letterbox: Any) -> None:
    if letterbox.source_width == 0:
        raise ValueError("this entry is all padding, so no frame maps into it: skip those whose source_width is 0")


@lru_cache(CACHED_LETTERBOXES)
def inverse(matrix: Matrix) -> Matrix:
    return tuple(np.linalg.inv(np.array((*matrix, 0.0, 0.0, 1.0)).reshape(3, 3))[:2].ravel().tolist())


def points_to_source(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's. Further columns are kept."""
    return move_points(rows_of(xy, 2, "points"), to_source_matrix(letterbox))


def points_to_tensor(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the source frame's pixels to the tensor's. Further columns are kept."""
    check_has_frame(letterbox)
    return move_points(rows_of(xy, 2, "points"), to_tensor_matrix(letterbox))


def oriented_boxes_to_source(xywhr: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Rows of (centre x, centre y, width, height, radians) in the source frame. Further columns are kept."""
    boxes = rows_of(xywhr, 5, "oriented boxes")
    return move_oriented_boxes(boxes, to_source_matrix(letterbox))


def oriented_boxes_to_tensor(xywhr: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Rows of (centre x, centre y, width, height, radians) in the tensor. Further columns are kept."""
    check_has_frame(letterbox)
    return move_oriented_boxes(rows_of(xywhr, 5, "oriented boxes"), to_tensor_matrix(letterbox))


def boxes_to_source(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, sorted again and clipped to it. Further columns are kept."""
    bounds = 0, 0, letterbox.source_width, letterbox.source_height
    return move_boxes(rows_of(xyxy, 4, "boxes"), to_source_matrix(letterbox), bounds)


def boxes_to_tensor(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the tensor, sorted again and clipped to its content. Further columns are kept."""
    check_has_frame(letterbox)
    return move_boxes(rows_of(xyxy, 4, "boxes"), to_tensor_matrix(letterbox), content_of(letterbox))


def content_of(letterbox: Any) -> Bounds:
    """The part of the tensor that shows the frame."""
    left, top = letterbox.pad_left, letterbox.pad_top
    return left, top, left + letterbox.content_width, top + letterbox.content_height


def batch_boxes_to_source(
    xyxy: ArrayLike, letterboxes: Sequence[Any], entries: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The boxes of all a batch's entries, such as tiles, each in its whole source frame.

    They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
    Further columns are kept.
    """
    boxes, count = rows_of(xyxy, 4, "boxes"), len(letterboxes)
    owners = np.arange(count) if entries is None else on_host(entries)
    if boxes.shape[:-1][: owners.ndim] != owners.shape or (entries is not None and not _are_below(owners, count)):
        raise ValueError(
            f"boxes of shape {boxes.shape} do not fit {count} entries: give them as (entries, ..., 4), "
            "or give each one's number in `entries`"
        )
    if boxes.size == 0:
        return boxes
    numbers = [(to_source_matrix(it), it.source_width, it.source_height) for it in letterboxes]
    move_boxes_of_entries(boxes, numbers, None if entries is None else owners.astype(np.intp, order="C").ravel())
    return boxes


def _are_below(numbers: NDArray[Any], count: int) -> bool:
    """Whether all are whole numbers from 0 to `count` - 1."""
    if numbers.dtype.kind in "iu" and numbers.size > 0:
        return bool(numbers.min() >= 0 and numbers.max() < count)
    return bool(np.isin(numbers, range(count)).all())
