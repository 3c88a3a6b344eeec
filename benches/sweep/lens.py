"""A made-up wide lens, for frames of any size."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .row import Array, Row, Size


def matrices(size: Size) -> dict[str, Array]:
    width, height = size
    focal, x, y = 0.5683 * max(size), 0.5017 * width, 0.4965 * height
    return {
        "camera_matrix": np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]]),
        "distortion_coefficients": np.array([[-0.31, 0.11, 0.0006, -0.0004, -0.018]]),
        "rectification_matrix": np.eye(3),
        "projection_matrix": np.array([[0.8 * focal, 0, x, 0], [0, 0.8 * focal, y, 0], [0, 0, 1, 0]]),
    }


def maps(size: Size, kind: int) -> Any:
    k, d, r, p = matrices(size).values()
    return cv2.initUndistortRectifyMap(k, d, r, p, size, kind)


def write(size: Size, folder: Path) -> Path:
    """As camera_calibration does."""
    fields: dict[str, object] = {"image_width": size[0], "image_height": size[1], "distortion_model": "plumb_bob"}
    for name, matrix in matrices(size).items():
        fields[name] = {"rows": matrix.shape[0], "cols": matrix.shape[1], "data": matrix.ravel().tolist()}
    path = folder / "lens_{}x{}.yaml".format(*size)
    path.write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in fields.items()))
    return path


def settings(row: Row, folder: Path) -> dict[str, Any]:
    """The row's, with a calibration file if it needs one."""
    if not row.is_rectified:
        return row.settings
    return row.settings | {"rectify": True, "camera_info_url": str(write(row.size, folder))}
