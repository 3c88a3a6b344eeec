"""Maps a network's results back to the frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _geometry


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
        return _geometry.points_to_source(xy, self)

    def boxes_to_source(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """Boxes of shape (..., 4) in the frame, with their corners sorted again and clipped to it."""
        return _geometry.boxes_to_source(xyxy, self)

    def mask_to_source(self, mask: ArrayLike) -> NDArray[Any]:
        """A mask or label map of shape (..., height, width), resampled by nearest neighbour to the frame.

        The mask covers the whole tensor, padding included, at any resolution. What the network did not see becomes 0.
        """
        return _geometry.mask_to_source(mask, self, (self.tensor_width, self.tensor_height))
