"""A camera's calibration."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._camera import fields_of, is_camera_info
from ._geometry import rows_of


class Calibration:
    """What `rectify` undistorts by, and the way back from the rectified image to the raw frame."""

    def __init__(self, camera_info: Any) -> None:
        """Checks a sensor_msgs CameraInfo, from any library."""
        if not is_camera_info(camera_info):
            raise TypeError(
                f"a calibration cannot be of type {type(camera_info).__name__}: give a CameraInfo message, "
                "or Calibration.load(file)"
            )
        self.__setstate__(fields_of(camera_info))

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Calibration:
        """The calibration in a file of camera_calibration's or OpenCV's, by its path or URL."""
        calibration = cls.__new__(cls)
        calibration._native = _native.Calibration.read(os.fspath(file))
        return calibration

    def points_to_raw(self, xy: ArrayLike) -> NDArray[np.float64]:
        """Points of shape (..., 2), from the rectified image's pixels to the raw frame's."""
        points = rows_of(xy, 2, "points")
        return _map_columns(points, 2, self._native.points_to_raw)

    def boxes_to_raw(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """For boxes of shape (..., 4) in the rectified image, the smallest boxes around them in the raw frame."""
        boxes = rows_of(xyxy, 4, "boxes")
        return _map_columns(boxes, 4, self._native.boxes_to_raw)

    def __getstate__(self) -> dict[str, Any]:
        return self._native.fields()

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._native = _native.Calibration(fields)

    def __repr__(self) -> str:
        return "<Calibration: {width}x{height}, {distortion_model}>".format(**self._native.fields())


def _map_columns(rows: NDArray[np.float64], count: int, mapping: Callable[[bytes], bytearray]) -> NDArray[np.float64]:
    """Maps the first so many columns in place, and keeps the others."""
    coordinates = rows[..., :count]
    coordinates[...] = np.frombuffer(mapping(coordinates.tobytes())).reshape(coordinates.shape)
    return rows
