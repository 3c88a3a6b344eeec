"""The camera matrix of a tensor's entry. The ROS client and the wheel both ship this file."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._geometry import check_has_frame, on_host, to_tensor_matrix

MESSAGE_FIELDS = "width", "height", "distortion_model", "binning_x", "binning_y", "roi"


def is_camera_info(value: object) -> bool:
    return all(hasattr(value, field) for field in MESSAGE_FIELDS)


def fields_of(camera_info: Any) -> dict[str, Any]:
    """The numbers of a sensor_msgs CameraInfo, from any library."""
    # ROS 1 spells the matrices in capitals.
    names = {name: name if hasattr(camera_info, name) else name.upper() for name in "dkrp"}
    fields = {name: np.ravel(getattr(camera_info, theirs)).tolist() for name, theirs in names.items()}
    fields |= {name: getattr(camera_info, name) for name in ("width", "height", "distortion_model")}
    roi = camera_info.roi
    fields["binning"] = [camera_info.binning_x, camera_info.binning_y]
    fields["roi"] = [roi.x_offset, roi.y_offset, roi.width, roi.height]
    return fields


def camera_matrix(camera: Any, letterbox: Any, *, rectified: bool | None = None) -> NDArray[np.float64]:
    """The entry's camera matrix, as on the node's `tensor/camera_info`. Pixel (0, 0) has its centre at (0, 0).

    camera: The frame's 3x3 K or 3x4 P, which keeps its shape. Or its CameraInfo, which gives a 3x3 K.
    rectified: For a CameraInfo with distortion, whether the frame was rectified, so that P describes it and not K.
    """
    check_has_frame(letterbox)
    if is_camera_info(camera):
        camera = frame_matrix(fields_of(camera), letterbox, rectified)
    matrix = on_host(camera)
    if matrix.shape in ((9,), (12,)):
        matrix = matrix.reshape(3, -1)
    if matrix.shape not in ((3, 3), (3, 4)):
        raise ValueError(f"the camera matrix has the shape {matrix.shape}: give a 3x3 K, a 3x4 P or a CameraInfo")
    a, b, c, d, e, f = to_tensor_matrix(letterbox)
    # A letterbox counts from a pixel's corner, and a camera matrix from its centre.
    between_centres = np.array(((a, b, c + (a + b - 1) / 2), (d, e, f + (d + e - 1) / 2), (0.0, 0.0, 1.0)))
    return np.asarray(between_centres @ matrix, np.float64)


def frame_matrix(fields: dict[str, Any], letterbox: Any, rectified: bool | None) -> NDArray[np.float64]:
    """A calibration's K counts the sensor's pixels. This one counts the frame's, which may be a binned region."""
    check_has_frame(letterbox)
    if fields["k"][0] == 0:
        raise ValueError("the camera_info's K is zero, so the camera is not calibrated")
    has_distortion = any(fields["d"])
    if has_distortion and rectified is None:
        raise ValueError(
            "the lens has distortion, so the matrix depends on whether the frame was rectified: "
            "give rectified=True if the recipe or the camera's driver rectifies, or else rectified=False"
        )
    bin_x, bin_y = (max(factor, 1) for factor in fields["binning"])
    left, top, width, height = fields["roi"] if any(fields["roi"]) else (0, 0, fields["width"], fields["height"])
    if (width // bin_x, height // bin_y) != (letterbox.source_width, letterbox.source_height):
        raise ValueError(
            f"the calibration describes {width // bin_x}x{height // bin_y} frames, but this one is "
            f"{letterbox.source_width}x{letterbox.source_height}: calibrate at this size, or state the binning and ROI"
        )
    # As in image_proc, rectifying leaves a frame without distortion as it is.
    k = np.reshape(fields["p"], (3, 4))[:, :3] if rectified and has_distortion else np.reshape(fields["k"], (3, 3))
    to_frame = np.array(((1 / bin_x, 0.0, -left / bin_x), (0.0, 1 / bin_y, -top / bin_y), (0.0, 0.0, 1.0)))
    return np.asarray(to_frame @ k, np.float64)
