"""A camera's calibration."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._geometry import rows_of

MESSAGE_FIELDS = "width", "height", "distortion_model", "binning_x", "binning_y", "roi"


class Calibration:
    """What `rectify` undistorts by, and the way back from the rectified image to the raw frame."""

    def __init__(self, camera_info: Any) -> None:
        """Checks a sensor_msgs CameraInfo, from any library."""
        if not all(hasattr(camera_info, field) for field in MESSAGE_FIELDS):
            raise TypeError(
                f"a calibration cannot be of type {type(camera_info).__name__}: give a CameraInfo message, "
                "or Calibration.load(file)"
            )
        # ROS 1 spells the matrices in capitals.
        names = {name: name if hasattr(camera_info, name) else name.upper() for name in "dkrp"}
        fields = {name: np.ravel(getattr(camera_info, theirs)).tolist() for name, theirs in names.items()}
        fields |= {name: getattr(camera_info, name) for name in ("width", "height", "distortion_model")}
        roi = camera_info.roi
        fields["binning"] = [camera_info.binning_x, camera_info.binning_y]
        fields["roi"] = [roi.x_offset, roi.y_offset, roi.width, roi.height]
        self.__setstate__(fields)

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Calibration:
        """The calibration in a file of camera_calibration's or OpenCV's, by its path or URL."""
        calibration = cls.__new__(cls)
        calibration._native = _native.Calibration.read(os.fspath(file))
        return calibration

    def points_to_raw(self, xy: ArrayLike) -> NDArray[np.float64]:
        """Points of shape (..., 2), from the rectified image's pixels to the raw frame's."""
        points = rows_of(xy, 2, "points")
        return np.frombuffer(self._native.points_to_raw(points.tobytes())).reshape(points.shape)

    def boxes_to_raw(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """For boxes of shape (..., 4) in the rectified image, the smallest boxes around them in the raw frame."""
        boxes = rows_of(xyxy, 4, "boxes")
        return np.frombuffer(self._native.boxes_to_raw(boxes.tobytes())).reshape(boxes.shape)

    def __getstate__(self) -> dict[str, Any]:
        return self._native.fields()

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._native = _native.Calibration(fields)

    def __repr__(self) -> str:
        return "<Calibration: {width}x{height}, {distortion_model}>".format(**self._native.fields())
