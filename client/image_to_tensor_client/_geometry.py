"""A letterbox's way back, from the tensor's pixels to the frame's. Pixel (0, 0) spans 0..1, as box corners do.

The ROS client and the wheel both ship this file, so it needs only NumPy. A letterbox has the ROS message's fields.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# No mask is stretched this many times more along one side than along the other.
IMPLAUSIBLE_STRETCH = 8
# A camera or a tile has the same letterbox in every frame. A lookup takes 8 bytes for each row and column.
CACHED_LOOKUPS = 64
# The arrays for so many boxes stay in the processor's cache.
BOXES_AT_ONCE = 4096


def on_host(values: Any) -> NDArray[Any]:
    """PyTorch and CuPy do not let NumPy fetch a model's output from the GPU."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    elif hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
        values = values.get()
    return np.asarray(values)


def rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    """A new array whose last axis has this length."""
    array = on_host(values).astype(np.float64, order="C")
    if array.shape == (0,):
        return array.reshape(0, length)
    if array.shape[-1:] != (length,):
        raise ValueError(f"{what} must have the shape (..., {length}), not {array.shape}")
    return array


def points_to_source(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's."""
    a, b, c, d, e, f = _matrix_of(letterbox)
    moved = rows_of(xy, 2, "points") @ np.array((a, b, d, e), np.float64).reshape(2, 2).T
    # NumPy is slow along a short last axis. As one complex number, a point has none.
    pairs = moved.view(np.complex128)
    pairs += complex(c, f)
    return moved


def boxes_to_source(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, with their corners sorted again and clipped to it."""
    boxes = rows_of(xyxy, 4, "boxes")
    numbers = np.array(_numbers_of(letterbox), np.float64).reshape(2, 4)
    corners = numbers[:, :2].dot(boxes.reshape(-1, 2).T)
    _shift_and_clip(corners, numbers[:, 2:3], numbers[:, 3:])
    _store_sorted(corners[:, 0::2], corners[:, 1::2], boxes.reshape(-1, 4).T)
    return boxes


def batch_boxes_to_source(
    xyxy: ArrayLike, letterboxes: Sequence[Any], entries: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The boxes of all a batch's entries, such as tiles, each in its whole source frame.

    They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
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
        _move_boxes_of_each(boxes.reshape(count, -1, 4), numbers)
    else:
        _move_mixed_boxes(boxes.reshape(owners.size, -1, 4), numbers, owners.astype(np.intp).ravel())
    return boxes


def _move_boxes_of_each(boxes: NDArray[np.float64], numbers: NDArray[np.float64]) -> None:
    """Maps boxes of shape (entries, n, 4) in place."""
    corners = numbers[..., :2] @ boxes.reshape(len(boxes), -1, 2).swapaxes(1, 2)
    _shift_and_clip(corners, numbers[..., 2:3], numbers[..., 3:])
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
        _shift_and_clip(corners, own[2], own[3])
        _store_sorted(corners[0], corners[1], planes)


def _shift_and_clip(corners: NDArray[np.float64], origin: NDArray[np.float64], size: NDArray[np.float64]) -> None:
    corners += origin
    np.maximum(corners, 0.0, out=corners)
    np.minimum(corners, size, out=corners)


def _store_sorted(first: NDArray[np.float64], second: NDArray[np.float64], planes: NDArray[np.float64]) -> None:
    """Makes boxes of shape (4, ...) from their corners of shape (2, ...). As in any sort, a NaN comes last."""
    np.fmin(first, second, out=planes[:2], order="C")
    np.maximum(first, second, out=planes[2:], order="C")


def _are_below(numbers: NDArray[Any], count: int) -> bool:
    """Whether all are whole numbers from 0 to `count` - 1."""
    if numbers.dtype.kind in "iu" and numbers.size > 0:
        return bool(numbers.min() >= 0 and numbers.max() < count)
    return bool(np.isin(numbers, range(count)).all())


def _matrix_of(letterbox: Any) -> tuple[float, ...]:
    """A ROS message has it as an array, whose elements are slow to take one by one."""
    matrix = letterbox.to_source
    return tuple(matrix.ravel().tolist() if isinstance(matrix, np.ndarray) else matrix)


def _numbers_of(letterbox: Any) -> tuple[float, ...]:
    """For the source's x and then its y: that row of the matrix, and the frame's length."""
    a, b, c, d, e, f = _matrix_of(letterbox)
    return a, b, c, letterbox.source_width, d, e, f, letterbox.source_height


def mask_to_source(mask: ArrayLike, letterbox: Any, tensor_size: tuple[int, int]) -> NDArray[Any]:
    """A mask of shape (..., height, width) that covers a whole tensor of this (width, height), in the source frame."""
    masks = on_host(mask)
    if masks.ndim < 2 or 0 in masks.shape[-2:]:
        raise ValueError(f"a mask must have the shape (..., height, width), not {masks.shape}")
    if _has_channels_last(masks.shape, tensor_size):
        raise ValueError(
            f"a mask of shape {masks.shape} seems to have its channels last, and must be (..., height, width): "
            "use np.moveaxis(mask, -1, -3)"
        )
    if letterbox.source_width == 0:
        return masks[..., :0, :0]
    tensor_width, tensor_height = tensor_size
    right, bottom = letterbox.pad_left + letterbox.content_width, letterbox.pad_top + letterbox.content_height
    if right > tensor_width or bottom > tensor_height:
        raise ValueError(
            f"the letterbox does not fit a {tensor_width}x{tensor_height} tensor: "
            "give the info of its own message, or that tensor's tensor_size=(width, height)"
        )

    height, width = masks.shape[-2:]
    across = _TensorAxis(letterbox.pad_left, right, tensor_width, width)
    down = _TensorAxis(letterbox.pad_top, bottom, tensor_height, height)
    source_shape = letterbox.source_height, letterbox.source_width
    to_source = _matrix_of(letterbox)
    lookup = _separable_lookup(to_source, source_shape, across, down)
    if lookup is None:
        return _resample_each_pixel(masks, to_source, source_shape, across, down)

    is_turned, rows, columns = lookup
    seen = _resample_turned(masks, rows, columns) if is_turned else _resample(masks, rows, columns)
    if seen.shape[-2:] == source_shape:
        return seen if seen.flags.owndata else seen.copy()
    whole = np.zeros(masks.shape[:-2] + source_shape, masks.dtype)
    whole[..., rows.seen, columns.seen] = seen
    return whole


class _TensorAxis(NamedTuple):
    content_start: int
    content_end: int
    length: int
    mask_length: int

    def is_seen(self, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        return (self.content_start <= positions) & (positions < self.content_end)

    def mask_indices(self, positions: NDArray[np.float64]) -> NDArray[np.intp]:
        indices = (positions * self.mask_length / self.length).astype(np.intp)
        return np.minimum(np.maximum(indices, 0), self.mask_length - 1)


class _Lookup(NamedTuple):
    """Where the source's rows, or its columns, lie in a mask."""

    seen: slice
    """Those that the network saw."""
    span: slice
    """The part of the mask that they lie in. If they are evenly spaced, it has exactly them."""
    indices: NDArray[np.intp] | None
    """The index of each within the span, unless they are evenly spaced."""

    def pick(self, span: NDArray[Any], axis: int) -> NDArray[Any]:
        # Every index is in range, and this mode checks that fastest.
        return span if self.indices is None else span.take(self.indices, axis, mode="wrap")


def _to_tensor(to_source: tuple[float, ...]) -> list[list[float]]:
    matrix: list[list[float]] = np.linalg.inv(np.array((*to_source, 0.0, 0.0, 1.0)).reshape(3, 3))[:2].tolist()
    return matrix


@lru_cache(CACHED_LOOKUPS)
def _separable_lookup(
    to_source: tuple[float, ...], source_shape: tuple[int, int], across: _TensorAxis, down: _TensorAxis
) -> tuple[bool, _Lookup, _Lookup] | None:
    """Whether the mask is turned by a quarter, and the lookups of rows and columns. A slanted letterbox has none."""
    (a, b, c), (d, e, f) = _to_tensor(to_source)
    height, width = source_shape
    if b == d == 0:
        return False, _lookup(height, e, f, down), _lookup(width, a, c, across)
    if a == e == 0:
        return True, _lookup(height, b, c, across), _lookup(width, d, f, down)
    return None


def _lookup(count: int, slope: float, offset: float, axis: _TensorAxis) -> _Lookup:
    positions = slope * np.arange(0.5, count) + offset
    (seen,) = axis.is_seen(positions).nonzero()
    if len(seen) == 0:
        return _Lookup(slice(0), slice(0), None)
    # The positions only rise or only fall, so those that are seen lie together.
    together = slice(seen[0], seen[-1] + 1)
    indices = axis.mask_indices(positions[together])
    first, last = int(indices[0]), int(indices[-1])
    step = int(indices[1]) - first if len(indices) > 1 else 1
    if step != 0 and last - first == step * (len(indices) - 1) and (np.diff(indices) == step).all():
        return _Lookup(together, slice(first, last + step if last + step >= 0 else None, step), None)
    low, high = sorted((first, last))
    return _Lookup(together, slice(low, high + 1), indices - low)


def _resample(masks: NDArray[Any], rows: _Lookup, columns: _Lookup) -> NDArray[Any]:
    """Rows are copied whole, but columns pixel by pixel. So the columns are picked while there are fewest rows."""
    masks = masks[..., rows.span, columns.span]
    if rows.indices is not None and len(rows.indices) > masks.shape[-2]:
        return rows.pick(columns.pick(masks, -1), -2)
    return columns.pick(rows.pick(masks, -2), -1)


def _resample_turned(masks: NDArray[Any], rows: _Lookup, columns: _Lookup) -> NDArray[Any]:
    """The source's columns are the mask's rows, so they are copied whole before the turn."""
    masks = masks[..., columns.span, rows.span]
    return rows.pick(columns.pick(masks, -2).swapaxes(-1, -2), -2)


def _resample_each_pixel(
    masks: NDArray[Any],
    to_source: tuple[float, ...],
    source_shape: tuple[int, int],
    across: _TensorAxis,
    down: _TensorAxis,
) -> NDArray[Any]:
    """For a letterbox that the caller has combined with some other rotation. No recipe makes one."""
    height, width = source_shape
    columns, rows = np.arange(0.5, width), np.arange(0.5, height)[:, None]
    x, y = (a * columns + b * rows + c for a, b, c in _to_tensor(to_source))
    values = masks[..., down.mask_indices(y), across.mask_indices(x)]
    return np.where(across.is_seen(x) & down.is_seen(y), values, masks.dtype.type(0))


def _has_channels_last(shape: tuple[int, ...], tensor_size: tuple[int, int]) -> bool:
    """Whether the two axes before the last have the tensor's proportions, and the last two do not."""
    tensor_width, tensor_height = tensor_size

    def has_proportions(height: int, width: int) -> bool:
        # A stride rounds each side by up to a pixel.
        return abs(width * tensor_height - height * tensor_width) <= max(tensor_size)

    if len(shape) < 3 or has_proportions(*shape[-2:]):
        return False
    is_too_narrow = shape[-1] * tensor_height * IMPLAUSIBLE_STRETCH <= shape[-2] * tensor_width
    return is_too_narrow or has_proportions(*shape[-3:-1])
