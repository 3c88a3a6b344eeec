"""Moves points and boxes by a matrix, with NumPy alone. Each function takes a new array of float64 in C order."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._warp import CACHED_LETTERBOXES, Bounds, Matrix

# The arrays for so many boxes stay in the processor's cache.
BOXES_AT_ONCE = 4096
# Up to these counts, the time goes into starting NumPy's loops and not into running them.
FEW_POINTS, FEW_BOXES = 128, 512
# These have an item for each coordinate of a few boxes.
OPPOSITE_CORNER = np.arange(4 * FEW_BOXES).reshape(-1, 2, 2)[:, ::-1].ravel()
IS_FIRST_CORNER = np.tile([True, True, False, False], FEW_BOXES)


def move_points(points: NDArray[np.float64], matrix: Matrix) -> NDArray[np.float64]:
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


def move_oriented_boxes(boxes: NDArray[np.float64], matrix: Matrix) -> NDArray[np.float64]:
    """Maps the first five columns in place.

    Unequal scales make a parallelogram. The box that stands for it has the same centre, longer side and area.
    """
    a, b, _, d, e, _ = matrix
    determinant = a * e - b * d
    move_points(boxes, matrix)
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


def move_boxes(boxes: NDArray[np.float64], matrix: Matrix, bounds: Bounds) -> NDArray[np.float64]:
    """Maps the first four columns, and may do so in place."""
    if boxes.shape[-1] > 4:
        boxes[..., :4] = move_boxes(boxes[..., :4].copy(), matrix, bounds)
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


def move_boxes_of_entries(
    boxes: NDArray[np.float64], frames: list[tuple[Matrix, int, int]], owners: NDArray[np.intp] | None
) -> None:
    """Maps boxes in place, each by its entry's matrix and into its width and height.

    The boxes are split evenly among the entries, or among the `owners`, which are entries' numbers.
    """
    # For the source's x and then its y: that row of the matrix, and the frame's length.
    rows = [(a, b, c, width, d, e, f, height) for (a, b, c, d, e, f), width, height in frames]
    numbers = np.array(rows, np.float64).reshape(-1, 2, 4)
    if owners is None:
        _move_boxes_of_each(boxes.reshape(len(frames), -1, boxes.shape[-1])[..., :4], numbers)
    else:
        _move_mixed_boxes(boxes.reshape(len(owners), -1, boxes.shape[-1])[..., :4], numbers, owners)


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
