"""Maps a network's results back to the frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Letterbox:
    """Where a frame lies in a tensor: the fields of the ROS message of this name, and the tensor's size.

    Pixel (0, 0) spans 0..1, as box corners do. An entry without a frame has a source size of 0.
    """

    source_width: int
    source_height: int
    content_width: int
    content_height: int
    pad_left: int
    pad_top: int
    scale_x: float
    scale_y: float
    to_source: tuple[float, ...]
    """A row-major 2x3 matrix from the tensor's (x, y, 1) to the frame's (x, y), with crop, rotation and flip."""
    tensor_width: int
    tensor_height: int
    frame: int | None = None
    """The place of the entry's frame among those that were given. Padding has none."""

    def points_to_source(self, xy: ArrayLike) -> NDArray[np.float64]:
        """Points of shape (..., 2), from the tensor's pixels to the frame's."""
        matrix = np.reshape(self.to_source, (2, 3))
        return np.asarray(rows_of(xy, 2, "points") @ matrix[:, :2].T + matrix[:, 2])

    def boxes_to_source(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """Boxes of shape (..., 4) in the frame, with their corners sorted again and clipped to it."""
        boxes = rows_of(xyxy, 4, "boxes")
        corners = np.sort(self.points_to_source(boxes.reshape(-1, 2, 2)), axis=1)
        return np.asarray(corners.clip(0, [self.source_width, self.source_height]).reshape(boxes.shape))

    def mask_to_source(self, mask: ArrayLike) -> NDArray[Any]:
        """A mask or label map of shape (..., height, width), resampled by nearest neighbour to the frame.

        The mask covers the whole tensor, padding included, at any resolution. What the network did not see becomes 0.
        """
        masks = on_host(mask)
        if masks.ndim < 2 or 0 in masks.shape[-2:]:
            raise ValueError(f"a mask must have the shape (..., height, width), not {masks.shape}")
        if self.source_width == 0:
            return masks[..., :0, :0]

        to_tensor = np.linalg.inv(np.reshape([*self.to_source, 0, 0, 1], (3, 3)))
        columns, rows = np.arange(self.source_width) + 0.5, np.arange(self.source_height)[:, None] + 0.5
        x, y = (a * columns + b * rows + c for a, b, c in to_tensor[:2])
        right, bottom = self.pad_left + self.content_width, self.pad_top + self.content_height
        is_seen = (self.pad_left <= x) & (x < right) & (self.pad_top <= y) & (y < bottom)
        height, width = masks.shape[-2:]
        x_index = (x * width / self.tensor_width).astype(np.intp).clip(0, width - 1)
        y_index = (y * height / self.tensor_height).astype(np.intp).clip(0, height - 1)
        return np.where(is_seen, masks[..., y_index, x_index], masks.dtype.type(0))


def on_host(values: Any) -> NDArray[Any]:
    """PyTorch and CuPy do not let NumPy fetch a model's output from the GPU."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    elif hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
        values = values.get()
    return np.asarray(values)


def rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    array = on_host(values).astype(np.float64)
    if array.shape == (0,):
        return array.reshape(0, length)
    if array.shape[-1:] != (length,):
        raise ValueError(f"{what} must have the shape (..., {length}), not {array.shape}")
    return array
