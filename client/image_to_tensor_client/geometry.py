"""Maps a network's results back to the camera image. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from typing import Any

import numpy as np
from image_to_tensor_msgs.msg import Letterbox
from numpy.typing import ArrayLike, NDArray


def _rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.shape == (0,):
        return array.reshape(0, length)
    if array.shape[-1:] != (length,):
        raise ValueError(f"{what} must have the shape (..., {length}), not {array.shape}")
    return array


def points_to_source(xy: ArrayLike, letterbox: Letterbox) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's."""
    matrix = np.asarray(letterbox.to_source, np.float64).reshape(2, 3)
    return np.asarray(_rows_of(xy, 2, "points") @ matrix[:, :2].T + matrix[:, 2])


def boxes_to_source(xyxy: ArrayLike, letterbox: Letterbox) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, with their corners sorted again and clipped to it."""
    boxes = _rows_of(xyxy, 4, "boxes")
    corners = np.sort(points_to_source(boxes.reshape(-1, 2, 2), letterbox), axis=1)
    return np.asarray(corners.clip(0, [letterbox.source_width, letterbox.source_height]).reshape(boxes.shape))


def mask_to_source(mask: ArrayLike, letterbox: Letterbox, tensor_size: tuple[int, int] | None = None) -> NDArray[Any]:
    """A mask or label map of shape (..., height, width), resampled by nearest neighbour to the source frame.

    The mask covers the whole tensor, padding included. If it has another resolution, give the
    tensor's (width, height). What the network did not see becomes 0.
    """
    masks = np.asarray(mask)
    height, width = masks.shape[-2:]
    tensor_width, tensor_height = tensor_size or (width, height)
    right, bottom = letterbox.pad_left + letterbox.content_width, letterbox.pad_top + letterbox.content_height
    if right > tensor_width or bottom > tensor_height:
        raise ValueError(f"a {width}x{height} mask is smaller than the tensor: give tensor_size=(width, height)")
    if letterbox.source_width == 0:
        return masks[..., :0, :0]

    to_tensor = np.linalg.inv(np.append(letterbox.to_source, [0, 0, 1]).reshape(3, 3))
    columns, rows = np.arange(letterbox.source_width) + 0.5, np.arange(letterbox.source_height)[:, None] + 0.5
    x, y = (a * columns + b * rows + c for a, b, c in to_tensor[:2])
    is_seen = (letterbox.pad_left <= x) & (x < right) & (letterbox.pad_top <= y) & (y < bottom)
    x_index = (x * width / tensor_width).astype(np.intp).clip(0, width - 1)
    y_index = (y * height / tensor_height).astype(np.intp).clip(0, height - 1)
    return np.where(is_seen, masks[..., y_index, x_index], masks.dtype.type(0))
