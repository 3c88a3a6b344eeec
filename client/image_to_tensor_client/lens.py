"""Maps results in a rectified image back to the raw frame. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._geometry import rows_of

if TYPE_CHECKING:
    from sensor_msgs.msg import CameraInfo

# A lens bends a box's edges, so each is followed in this many steps.
EDGE_STEPS = 32
_STEPS = np.linspace(0, 1, EDGE_STEPS + 1)
UNIT_OUTLINE = np.array([point for step in _STEPS for point in ((step, 0), (step, 1), (0, step), (1, step))]).T.copy()
POLYNOMIAL_MODELS = "plumb_bob", "rational_polynomial", "radtan", "radial_tangential", "brown_conrady"
FISHEYE_MODELS = "equidistant", "fisheye", "equi", "kannala_brandt", "kannala_brandt4"
# The arrays for the outlines of so many boxes stay in the processor's cache.
BOXES_AT_ONCE = 64
CACHED_CAMERAS = 64

Floats = NDArray[np.float64]


def _polynomial(x: Floats, coefficients: Sequence[float]) -> Floats:
    """1 + a x + b x^2 and so on, for the coefficients a, b and so on."""
    value = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value += coefficient
        value *= x
    value += 1.0
    return value


def _distort_fisheye(x: Floats, y: Floats, d: Sequence[float]) -> tuple[Floats, Floats]:
    radius = np.sqrt(x * x + y * y)
    angle = np.arctan(radius)
    scale = angle * _polynomial(angle * angle, d[:4]) / np.where(radius > 0.0, radius, 1.0)
    return x * scale, y * scale


def _distort_polynomial(x: Floats, y: Floats, d: Sequence[float]) -> tuple[Floats, Floats]:
    """Most calibrations have only the first five coefficients, so the others' terms are left out where they are 0."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = d[:14]
    x2, y2 = x * x, y * y
    r2 = x2 + y2
    radial = _polynomial(r2, (k1, k2, k3))
    if k4 or k5 or k6:
        radial /= _polynomial(r2, (k4, k5, k6))
    across = x * radial + 2 * p1 * x * y + p2 * (r2 + (x2 + x2))
    down = y * radial + p1 * (r2 + (y2 + y2)) + 2 * p2 * x * y
    if s1 or s2 or s3 or s4:
        across = across + s1 * r2 + s2 * r2 * r2
        down = down + s3 * r2 + s4 * r2 * r2
    if not (tilt_x or tilt_y):
        return across, down
    # The sensor is tilted against the optical axis.
    (sin_x, sin_y), (cos_x, cos_y) = np.sin([tilt_x, tilt_y]), np.cos([tilt_x, tilt_y])
    depth = sin_y * across - cos_y * sin_x * down + cos_y * cos_x
    return cos_x * across / depth, (cos_y * down - sin_x * sin_y * across) / depth


@lru_cache(CACHED_CAMERAS)
def _to_ray(p: bytes, r: bytes) -> Floats:
    """The matrix from a rectified pixel to its ray."""
    projection = np.frombuffer(p).reshape(3, 4)[:, :3] @ np.frombuffer(r).reshape(3, 3)
    return np.asarray(np.linalg.inv(projection), np.float64)


def _move_to_raw(x: Floats, y: Floats, info: CameraInfo) -> None:
    """Moves points in place. Their x and y come apart, because NumPy is slow along a short last axis."""
    fx, _, cx, _, fy, cy = np.asarray(info.k)[:6].tolist()
    if fx == 0:
        raise ValueError("the camera_info's K is zero, so the camera is not calibrated")
    if not any(info.d):
        return
    model = info.distortion_model.strip().lower().replace(" ", "_").replace("-", "_")
    if model not in FISHEYE_MODELS + POLYNOMIAL_MODELS:
        raise ValueError(f"the distortion model is {info.distortion_model!r}: the node cannot have rectified by it")
    distort = _distort_fisheye if model in FISHEYE_MODELS else _distort_polynomial
    to_ray = _to_ray(np.asarray(info.p, np.float64).tobytes(), np.asarray(info.r, np.float64).tobytes())

    bin_x, bin_y = _binning(info)
    # The matrices count between the centres of the sensor's pixels.
    left, top = info.roi.x_offset // bin_x - 0.5, info.roi.y_offset // bin_y - 0.5
    on_sensor = np.empty((*x.shape, 3))
    on_sensor[..., 0], on_sensor[..., 1], on_sensor[..., 2] = (x + left) * bin_x, (y + top) * bin_y, 1.0
    rays = on_sensor @ to_ray.T
    across, down = distort(rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2], [*info.d, *[0.0] * 14])
    np.subtract((across * fx + cx) / bin_x, left, out=x)
    np.subtract((down * fy + cy) / bin_y, top, out=y)


def _binning(info: CameraInfo) -> tuple[int, int]:
    return max(info.binning_x, 1), max(info.binning_y, 1)


def points_to_raw(xy: ArrayLike, camera_info: CameraInfo) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the rectified image's pixels to the raw frame's.

    `camera_info` is the camera's own, and not the one on `tensor/camera_info`.
    """
    points = rows_of(xy, 2, "points")
    _move_to_raw(points[..., 0], points[..., 1], camera_info)
    return points


def boxes_to_raw(xyxy: ArrayLike, camera_info: CameraInfo) -> NDArray[np.float64]:
    """For boxes of shape (..., 4) in the rectified image, the smallest boxes around them in the raw frame."""
    boxes = rows_of(xyxy, 4, "boxes")
    planes = boxes.reshape(-1, boxes.shape[-1]).T[:4]
    # The calibration is checked even if there is no box.
    for first in range(0, max(planes.shape[1], 1), BOXES_AT_ONCE):
        part = planes[:, first : first + BOXES_AT_ONCE]
        start, end = part[:2, :, None], part[2:, :, None]
        outline = np.multiply(end - start, UNIT_OUTLINE[:, None], order="C")
        outline += start
        _move_to_raw(outline[0].reshape(-1), outline[1].reshape(-1), camera_info)
        part[:2], part[2:] = outline.min(-1), outline.max(-1)
    (bin_x, bin_y), roi = _binning(camera_info), camera_info.roi
    width, height = (roi.width or camera_info.width) // bin_x, (roi.height or camera_info.height) // bin_y
    boxes[..., :4] = np.minimum(np.maximum(boxes[..., :4], 0.0), (width, height, width, height))
    return boxes
