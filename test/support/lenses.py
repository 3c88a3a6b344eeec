"""Calibrations, as messages and as files."""

import cv2
import numpy as np
import yaml
from sensor_msgs.msg import CameraInfo

from support.rig import header

LENSES = {
    "plumb_bob": [-0.3, 0.1, 0.002, -0.001, 0.01],
    "rational_polynomial": [0.4, -0.1, 0.001, 0.002, 0.02, 0.7, -0.05, 0.03],
    "equidistant": [-0.04, 0.02, -0.01, 0.003],
}
TILTED = [*LENSES["rational_polynomial"], 0.001, 0.0, -0.002, 0.0, 0.02, -0.03]


def camera_info(width, height, model="plumb_bob", stamp=0, frame_id="camera", **fields):
    f, x, y = width * 0.6, width / 2 + 1.3, height / 2 - 0.7
    usual = {
        "header": header(stamp, frame_id),
        "distortion_model": model,
        "d": LENSES[model],
        "k": [f, 0.0, x, 0.0, f * 1.01, y, 0.0, 0.0, 1.0],
        "r": cv2.Rodrigues(np.array([0.01, -0.02, 0.005]))[0].ravel().tolist(),
        "p": [f * 0.8, 0.0, x + 2, -30.0, 0.0, f * 0.8, y - 1, 0.0, 0.0, 0.0, 1.0, 0.0],
    }
    return CameraInfo(width=width, height=height, **usual | fields)


def as_yaml(info, **changes):
    """A change to None leaves that key out."""
    names = {
        "camera_matrix": "k",
        "rectification_matrix": "r",
        "projection_matrix": "p",
        "distortion_coefficients": "d",
    }
    fields = {name: {"data": np.asarray(getattr(info, field)).tolist()} for name, field in names.items()}
    fields |= {"image_width": info.width, "image_height": info.height, "distortion_model": info.distortion_model}
    return yaml.safe_dump({name: value for name, value in (fields | changes).items() if value is not None})


def write_calibration(file, info):
    file.write_text(as_yaml(info))
    return file
