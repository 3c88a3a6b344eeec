"""Maps labels from a frame into its tensor, and a network's results back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _camera, _geometry, _masks
from ._calibration import Calibration


@dataclass(frozen=True)
class Letterbox:
    """Where a frame lies in a tensor: the fields of the ROS message of this name, and the tensor's size.

    Pixel (0, 0) spans 0..1, as box corners do. An entry without a frame has a source size of 0.
    Points and boxes may have further columns, such as a score and a class, which are kept.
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

    def oriented_boxes_to_source(self, xywhr: ArrayLike) -> NDArray[np.float64]:
        """Rows of (centre x, centre y, width, height, clockwise radians), from the tensor's pixels to the frame's."""
        return _geometry.oriented_boxes_to_source(xywhr, self)

    def mask_to_source(
        self, mask: ArrayLike, *, interpolation: _masks.Interpolation | None = None, fill: float | None = None
    ) -> NDArray[Any]:
        """A mask, label map or logits of shape (..., height, width), resampled to the frame.

        The mask covers the whole tensor, padding included, at any resolution.

        interpolation: By default "linear" for floats, and "nearest" for other types.
        fill: For the pixels that the network did not see. By default NaN for floats, and 0 for other types.
        """
        return _masks.mask_to_source(mask, self, (self.tensor_width, self.tensor_height), interpolation, fill)

    def points_to_tensor(self, xy: ArrayLike) -> NDArray[np.float64]:
        """Points of shape (..., 2), from the frame's pixels to the tensor's."""
        return _geometry.points_to_tensor(xy, self)

    def boxes_to_tensor(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """Boxes of shape (..., 4) in the tensor, with their corners sorted again and clipped to its content."""
        return _geometry.boxes_to_tensor(xyxy, self)

    def oriented_boxes_to_tensor(self, xywhr: ArrayLike) -> NDArray[np.float64]:
        """Rows of (centre x, centre y, width, height, clockwise radians), from the frame's pixels to the tensor's."""
        return _geometry.oriented_boxes_to_tensor(xywhr, self)

    def mask_to_tensor(
        self, mask: ArrayLike, *, interpolation: _masks.Interpolation | None = None, fill: float | None = None
    ) -> NDArray[Any]:
        """A mask of shape (..., height, width) with the frame's size, resampled to the tensor's.

        interpolation: By default "linear" for floats, and "nearest" for other types.
        fill: For the padding. By default NaN for floats, and 0 for other types.
        """
        return _masks.mask_to_tensor(mask, self, (self.tensor_width, self.tensor_height), interpolation, fill)

    def camera_matrix(self, camera: object, *, rectified: bool | None = None) -> NDArray[np.float64]:
        """The entry's camera matrix, as on the node's `tensor/camera_info`. Pixel (0, 0) has its centre at (0, 0).

        camera: The frame's 3x3 K or 3x4 P, which keeps its shape. Or its Calibration or CameraInfo, which gives a K.
        rectified: For a calibration with distortion, whether the frame was rectified, so that P describes it and not K.
        """
        if isinstance(camera, Calibration):
            camera = _camera.frame_matrix(camera._native.fields(), self, rectified)
        return _camera.camera_matrix(camera, self, rectified=rectified)
