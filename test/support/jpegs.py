"""JPEG files of each kind that cameras send."""

import cv2
import numpy as np

from support import recordings

END = b"\xff\xd9"
PLAIN = "-p", "resize_mode:=none", "-p", "layout:=nhwc", "-p", "color_order:=bgr", "-p", "dtype:=uint8"
KINDS = {
    "420": [],
    "422": [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422],
    "444": [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444],
    "gray": [],
    "optimised": [cv2.IMWRITE_JPEG_OPTIMIZE, 1],
    "restarts": [cv2.IMWRITE_JPEG_RST_INTERVAL, 7],
    "progressive": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1],
    "progressive with restarts": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1, cv2.IMWRITE_JPEG_RST_INTERVAL, 3],
}


def encode(rgb, kind="420"):
    return cv2.imencode(".jpg", rgb[..., 1] if kind == "gray" else rgb[..., ::-1], KINDS[kind])[1].tobytes()


def decode(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def small(name):
    return cv2.resize(recordings.photographs()[name], (203, 131), interpolation=cv2.INTER_AREA)


def without_tables(data):
    while (start := data.find(b"\xff\xc4")) > 0:
        data = data[:start] + data[start + 2 + int.from_bytes(data[start + 2 : start + 4], "big") :]
    return data
