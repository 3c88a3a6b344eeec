"""Maps points and boxes between a tensor's pixels and its frame's. Pixel (0, 0) spans 0..1, as box corners do.

The ROS client and the wheel both ship this file, so it needs only NumPy. A letterbox has the ROS message's fields.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A camera or a tile has the same letterbox in every frame.
CACHED_LETTERBOXES = 64
# The arrays for so many boxes stay in the processor's cache.
BOXES_AT_ONCE = 4096
# Up to these counts, the time goes into starting NumPy's loops and not into running them.
FEW_POINTS, FEW_BOXES = 128, 512
# These have an item for each coordinate of a few boxes.
OPPOSITE_CORNER = np.arange(4 * FEW_BOXES).reshape(-1, 2, 2)[:, ::-1].ravel()
IS_FIRST_CORNER = np.tile([True, True, False, False], FEW_BOXES)

# A row-major 2x3 matrix, which maps (x, y, 1) to (x, y).
Matrix = tuple[float, ...]
# Left, top, right and bottom.
Bounds = tuple[int, int, int, int]


def on_host(values: Any) -> NDArray[Any]:
    """PyTorch and CuPy do not let NumPy fetch a model's output from the GPU."""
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
    return _inverse(to_source_matrix(letterbox))


def check_has_frame(letterbox: Any) -> None:
    if letterbox.source_width == 0:
        raise ValueError("this entry is all padding, so no frame maps into it: skip those whose source_width is 0")


@lru_cache(CACHED_LETTERBOXES)
def _inverse(matrix: Matrix) -> Matrix:
    return tuple(np.linalg.inv(np.array((*matrix, 0.0, 0.0, 1.0)).reshape(3, 3))[:2].ravel().tolist())


def points_to_source(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's. Further columns are kept."""
    return _move_points(rows_of(xy, 2, "points"), to_source_matrix(letterbox))


def points_to_tensor(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the source frame's pixels to the tensor's. Further columns are kept."""
    check_has_frame(letterbox)
    return _move_points(rows_of(xy, 2, "points"), to_tensor_matrix(letterbox))


def _move_points(points: NDArray[np.float64], matrix: Matrix) -> NDArray[np.float64]:
    """Maps the first two columns in place."""
    a, b, c, d, e, f = matrix
    columns = points.shape[-1]
    if b == d == 0 and points.size <= FEW_POINTS * columns:
        scales, offsets = _column_terms(matrix, columns)
        points *= scales
        points += offsets
        return points
    rows = points.reshape(-1, columns)
    moved = rows[:, :2].dot(np.array(((a, d), (b, e)), np.float64))
    # NumPy is slow along a short last axis. As one complex number, a point has none.
    pairs = np.ndarray(len(rows), np.complex128, rows, strides=rows.strides[:1])
    np.add(moved.view(np.complex128).ravel(), complex(c, f), out=pairs)
    return points


@lru_cache(CACHED_LETTERBOXES)
def _column_terms(matrix: Matrix, columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's scale and offset, for a matrix that does not turn."""
    a, _, c, _, e, f = matrix
    further = columns - 2
    return np.array([a, e] + [1.0] * further), np.array([c, f] + [0.0] * further)


def oriented_boxes_to_source(xywhr: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Rows of (centre x, centre y, width, height, radians) in the source frame. Further columns are kept."""
    boxes = rows_of(xywhr, 5, "oriented boxes")
    return _move_oriented_boxes(boxes, to_source_matrix(letterbox))


def oriented_boxes_to_tensor(xywhr: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Rows of (centre x, centre y, width, height, radians) in the tensor. Further columns are kept."""
    check_has_frame(letterbox)
    return _move_oriented_boxes(rows_of(xywhr, 5, "oriented boxes"), to_tensor_matrix(letterbox))


def _move_oriented_boxes(boxes: NDArray[np.float64], matrix: Matrix) -> NDArray[np.float64]:
    """Maps the first five columns in place.

    Unequal scales make a parallelogram. The box that stands for it has the same centre, longer side and area.
    """
    a, b, _, d, e, _ = matrix
    determinant = a * e - b * d
    _move_points(boxes, matrix)
    rows = boxes.reshape(-1, boxes.shape[-1])
    width, height, angle = rows[:, 2], rows[:, 3], rows[:, 4]
    if determinant == 0:
        # An entry that is all padding maps everything to one point.
        width[:] = height[:] = 0.0
        return boxes

    cos, sin = np.cos(angle), np.sin(angle)
    is_wide = width >= height
    # A tall box keeps the direction of its height, so its width lies along the normal of that.
    for_tall = (e, -d, -b, a) if determinant > 0 else (-e, d, b, -a)
    terms = np.array((for_tall, (a, b, d, e))).T.take(is_wide, axis=1)
    x, y = terms[0] * cos + terms[1] * sin, terms[2] * cos + terms[3] * sin
    long_scale = np.sqrt(x * x + y * y)
    short_scale = abs(determinant) / long_scale
    width *= np.where(is_wide, long_scale, short_scale)
    height *= np.where(is_wide, short_scale, long_scale)
    np.arctan2(y, x, out=angle)
    return boxes


def boxes_to_source(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, sorted again and clipped to it. Further columns are kept."""
    bounds = 0, 0, letterbox.source_width, letterbox.source_height
    return _move_boxes(rows_of(xyxy, 4, "boxes"), to_source_matrix(letterbox), bounds)


def boxes_to_tensor(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the tensor, sorted again and clipped to its content. Further columns are kept."""
    check_has_frame(letterbox)
    return _move_boxes(rows_of(xyxy, 4, "boxes"), to_tensor_matrix(letterbox), content_of(letterbox))


def content_of(letterbox: Any) -> Bounds:
    """The part of the tensor that shows the frame."""
    left, top = letterbox.pad_left, letterbox.pad_top
    return left, top, left + letterbox.content_width, top + letterbox.content_height


def _move_boxes(boxes: NDArray[np.float64], matrix: Matrix, bounds: Bounds) -> NDArray[np.float64]:
    """Maps the first four columns, and may do so in place."""
    if boxes.shape[-1] > 4:
        boxes[..., :4] = _move_boxes(boxes[..., :4].copy(), matrix, bounds)
        return boxes
    if boxes.size <= 4 * FEW_BOXES:
        return _move_few_boxes(boxes, matrix, bounds)
    left, top, right, bottom = bounds
    numbers = np.array((*matrix[:3], left, right, *matrix[3:], top, bottom), np.float64).reshape(2, 5)
    corners = numbers[:, :2].dot(boxes.reshape(-1, 2).T)
    _shift_and_clip(corners, numbers[:, 2:3], numbers[:, 3:4], numbers[:, 4:])
    _store_sorted(corners[:, 0::2], corners[:, 1::2], boxes.reshape(-1, 4).T)
    return boxes


def _move_few_boxes(boxes: NDArray[np.float64], matrix: Matrix, bounds: Bounds) -> NDArray[np.float64]:
    """NumPy starts a loop soonest over flat arrays of one length."""
    linear, offsets, lows, highs = _repeated_terms(matrix, bounds)
    count = boxes.size
    values = boxes.reshape(-1, 2).dot(linear).ravel()
    values += offsets[:count]
    values = np.minimum(np.maximum(values, lows[:count]), highs[:count])
    opposite = values[OPPOSITE_CORNER[:count]]
    moved: NDArray[np.float64] = np.maximum(values, opposite)
    np.putmask(moved, IS_FIRST_CORNER[:count], np.fmin(values, opposite))
    return moved.reshape(boxes.shape)


@lru_cache(CACHED_LETTERBOXES)
def _repeated_terms(matrix: Matrix, bounds: Bounds) -> tuple[NDArray[np.float64], ...]:
    """The linear part, and then the offset and the two bounds for each coordinate of a few boxes."""
    a, b, c, d, e, f = matrix
    left, top, right, bottom = bounds
    pairs = np.array((complex(c, f), complex(left, top), complex(right, bottom)))
    terms = pairs.repeat(2 * FEW_BOXES).view(np.float64).reshape(3, -1)
    return np.array(((a, d), (b, e)), np.float64), terms[0], terms[1], terms[2]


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
    numbers = np.fromiter(chain.from_iterable(map(_numbers_of, letterboxes)), np.float64).reshape(count, 2, 4)
    if entries is None:
        _move_boxes_of_each(boxes.reshape(count, -1, boxes.shape[-1])[..., :4], numbers)
    else:
        corners = boxes.reshape(owners.size, -1, boxes.shape[-1])[..., :4]
        _move_mixed_boxes(corners, numbers, owners.astype(np.intp).ravel())
    return boxes


def _move_boxes_of_each(boxes: NDArray[np.float64], numbers: NDArray[np.float64]) -> None:
    """Maps boxes of shape (entries, n, 4) in place."""
    corners = numbers[..., :2] @ boxes.reshape(len(boxes), -1, 2).swapaxes(1, 2)
    _shift_and_clip(corners, numbers[..., 2:3], 0.0, numbers[..., 3:])
    corners = corners.swapaxes(0, 1)
    _store_sorted(corners[..., 0::2], corners[..., 1::2], boxes.transpose(2, 0, 1))


def _move_mixed_boxes(boxes: NDArray[np.float64], numbers: NDArray[np.float64], owners: NDArray[np.intp]) -> None:
    """Maps boxes of shape (owners, n, 4) in place."""
    for start in range(0, len(owners), BOXES_AT_ONCE):
        part = slice(start, start + BOXES_AT_ONCE)
        own = numbers.T.take(owners[part], axis=-1)[..., None]
        planes = boxes[part].transpose(2, 0, 1)
        given = planes.copy()[:, None]
        corners = given[0::2] * own[0]
        corners += given[1::2] * own[1]
        _shift_and_clip(corners, own[2], 0.0, own[3])
        _store_sorted(corners[0], corners[1], planes)


def _shift_and_clip(corners: NDArray[np.float64], offset: NDArray[np.float64], low: ArrayLike, high: ArrayLike) -> None:
    corners += offset
    np.maximum(corners, low, out=corners)
    np.minimum(corners, high, out=corners)


def _store_sorted(first: NDArray[np.float64], second: NDArray[np.float64], planes: NDArray[np.float64]) -> None:
    """Makes boxes of shape (4, ...) from their corners of shape (2, ...). As in any sort, a NaN comes last."""
    np.fmin(first, second, out=planes[:2], order="C")
    np.maximum(first, second, out=planes[2:], order="C")


def _are_below(numbers: NDArray[Any], count: int) -> bool:
    """Whether all are whole numbers from 0 to `count` - 1."""
    if numbers.dtype.kind in "iu" and numbers.size > 0:
        return bool(numbers.min() >= 0 and numbers.max() < count)
    return bool(np.isin(numbers, range(count)).all())


def _numbers_of(letterbox: Any) -> tuple[float, ...]:
    """For the source's x and then its y: that row of the matrix, and the frame's length."""
    a, b, c, d, e, f = to_source_matrix(letterbox)
    return a, b, c, letterbox.source_width, d, e, f, letterbox.source_height
