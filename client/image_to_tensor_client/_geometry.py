"""A letterbox's way back, from the tensor's pixels to the frame's. Pixel (0, 0) spans 0..1, as box corners do.

The ROS client and the wheel both ship this file, so it needs only NumPy. A letterbox has the ROS message's fields.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# No mask is stretched this many times more along one side than along the other.
IMPLAUSIBLE_STRETCH = 8


def on_host(values: Any) -> NDArray[Any]:
    """PyTorch and CuPy do not let NumPy fetch a model's output from the GPU."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    elif hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
        values = values.get()
    return np.asarray(values)


def rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    """A new array whose last axis has this length."""
    array = on_host(values).astype(np.float64)
    if array.shape == (0,):
        return array.reshape(0, length)
    if array.shape[-1:] != (length,):
        raise ValueError(f"{what} must have the shape (..., {length}), not {array.shape}")
    return array


def points_to_source(xy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's."""
    matrix = np.reshape(letterbox.to_source, (2, 3))
    return np.asarray(rows_of(xy, 2, "points") @ matrix[:, :2].T + matrix[:, 2])


def boxes_to_source(xyxy: ArrayLike, letterbox: Any) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, with their corners sorted again and clipped to it."""
    boxes = rows_of(xyxy, 4, "boxes")
    corners = np.sort(points_to_source(boxes.reshape(-1, 2, 2), letterbox), axis=1)
    return np.asarray(corners.clip(0, [letterbox.source_width, letterbox.source_height]).reshape(boxes.shape))


def batch_boxes_to_source(
    xyxy: ArrayLike, letterboxes: Sequence[Any], entries: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The boxes of all a batch's entries, such as tiles, each in its whole source frame.

    They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
    """
    boxes, count = rows_of(xyxy, 4, "boxes"), len(letterboxes)
    owners = np.arange(count) if entries is None else on_host(entries)
    if boxes.shape[:-1][: owners.ndim] != owners.shape or not np.isin(owners, range(count)).all():
        raise ValueError(
            f"boxes of shape {boxes.shape} do not fit {count} entries: give them as (entries, ..., 4), "
            "or give each one's number in `entries`"
        )
    for entry, letterbox in enumerate(letterboxes):
        boxes[owners == entry] = boxes_to_source(boxes[owners == entry], letterbox)
    return boxes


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

    to_tensor = np.linalg.inv(np.reshape([*letterbox.to_source, 0, 0, 1], (3, 3)))
    columns, rows = np.arange(letterbox.source_width) + 0.5, np.arange(letterbox.source_height)[:, None] + 0.5
    x, y = (a * columns + b * rows + c for a, b, c in to_tensor[:2])
    is_seen = (letterbox.pad_left <= x) & (x < right) & (letterbox.pad_top <= y) & (y < bottom)
    height, width = masks.shape[-2:]
    x_index = (x * width / tensor_width).astype(np.intp).clip(0, width - 1)
    y_index = (y * height / tensor_height).astype(np.intp).clip(0, height - 1)
    return np.where(is_seen, masks[..., y_index, x_index], masks.dtype.type(0))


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
