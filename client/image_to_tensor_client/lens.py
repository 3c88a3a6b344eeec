"""Maps results in a rectified image back to the raw frame. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike, NDArray

from ._geometry import rows_of

if TYPE_CHECKING:
    from sensor_msgs.msg import CameraInfo

# A lens bends a box's edges, so each is followed in this many steps.
EDGE_STEPS = 32
_STEPS = np.linspace(0, 1, EDGE_STEPS + 1)
UNIT_OUTLINE = np.array([point for step in _STEPS for point in ((step, 0), (step, 1), (0, step), (1, step))])
POLYNOMIAL_MODELS = "plumb_bob", "rational_polynomial", "radtan", "radial_tangential", "brown_conrady"
FISHEYE_MODELS = "equidistant", "fisheye", "equi", "kannala_brandt", "kannala_brandt4"


def _distort(rays: NDArray[np.float64], info: CameraInfo) -> NDArray[np.float64]:
    x, y = rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2]
    r2 = x * x + y * y
    d = [*info.d, *[0.0] * 14]
    model = info.distortion_model.strip().lower().replace(" ", "_").replace("-", "_")
    if model in FISHEYE_MODELS:
        radius = np.sqrt(r2)
        angle = np.arctan(radius)
        scale = angle * polyval(angle**2, [1, *d[:4]]) / np.where(radius > 0, radius, 1)
        return np.stack([x * scale, y * scale], -1)
    if model not in POLYNOMIAL_MODELS:
        raise ValueError(f"the distortion model is {info.distortion_model!r}: the node cannot have rectified by it")
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = d[:14]
    radial = polyval(r2, [1, k1, k2, k3]) / polyval(r2, [1, k4, k5, k6])
    across = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + s1 * r2 + s2 * r2 * r2
    down = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + s3 * r2 + s4 * r2 * r2
    # The sensor may be tilted against the optical axis.
    (sin_x, sin_y), (cos_x, cos_y) = np.sin([tilt_x, tilt_y]), np.cos([tilt_x, tilt_y])
    depth = sin_y * across - cos_y * sin_x * down + cos_y * cos_x
    return np.stack([cos_x * across / depth, (cos_y * down - sin_x * sin_y * across) / depth], -1)


def _binning(info: CameraInfo) -> NDArray[np.int64]:
    return np.array([max(info.binning_x, 1), max(info.binning_y, 1)])


def points_to_raw(xy: ArrayLike, camera_info: CameraInfo) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the rectified image's pixels to the raw frame's.

    `camera_info` is the camera's own, and not the one on `tensor/camera_info`.
    """
    points = rows_of(xy, 2, "points")
    if camera_info.k[0] == 0:
        raise ValueError("the camera_info's K is zero, so the camera is not calibrated")
    if not np.any(camera_info.d):
        return points
    binning = _binning(camera_info)
    # The matrices count between the centres of the sensor's pixels.
    origin = np.array([camera_info.roi.x_offset, camera_info.roi.y_offset]) // binning - 0.5
    on_sensor = np.concatenate([(points + origin) * binning, np.ones((*points.shape[:-1], 1))], -1)
    projection = np.reshape(camera_info.p, (3, 4))[:, :3] @ np.reshape(camera_info.r, (3, 3))
    distorted = _distort(on_sensor @ np.linalg.inv(projection).T, camera_info)
    fx, _, cx, _, fy, cy = camera_info.k[:6]
    return np.asarray((distorted * [fx, fy] + [cx, cy]) / binning - origin)


def boxes_to_raw(xyxy: ArrayLike, camera_info: CameraInfo) -> NDArray[np.float64]:
    """For boxes of shape (..., 4) in the rectified image, the smallest boxes around them in the raw frame."""
    boxes = rows_of(xyxy, 4, "boxes")
    start, end = boxes[..., None, :2], boxes[..., None, 2:]
    outline = points_to_raw(start + (end - start) * UNIT_OUTLINE, camera_info)
    roi = camera_info.roi
    size = np.array([roi.width or camera_info.width, roi.height or camera_info.height]) // _binning(camera_info)
    outline = outline.clip(0, size)
    return np.concatenate([outline.min(-2), outline.max(-2)], -1)
