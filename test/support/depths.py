"""Depth as cameras and image_transport send it."""

import array
import struct

import cv2
import numpy as np
import skimage.data
from sensor_msgs.msg import CompressedImage

from support.rig import header


def motorcycle():
    """A real scene: its RGB picture, and its depths in millimetres, with holes."""
    rgb, _, disparity = skimage.data.stereo_motorcycle()
    millimetres = 994.978 * 193.001 / (np.nan_to_num(disparity, nan=np.inf) + 31.086)
    return rgb[:480, :740], millimetres.astype(np.uint16)[:480, :740]


def rvl(samples):
    numbers, previous = [], 0
    flat = samples.ravel()
    runs = np.split(flat, np.flatnonzero(np.diff(flat == 0)) + 1)
    if flat[0] != 0:
        numbers.append(0)
    for run in runs:
        numbers.append(len(run))
        for depth in run[run != 0].tolist():
            numbers.append(2 * (depth - previous) if depth >= previous else 2 * (previous - depth) - 1)
            previous = depth
    if flat[-1] == 0:
        numbers.append(0)
    nibbles = ""
    for number in numbers:
        digits = f"{number:o}"[::-1]
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in digits[:-1]) + digits[-1]
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4")
    return struct.pack("<II", *samples.shape[::-1]) + words.astype("<u4").tobytes()


def compressed_depth(depths, codec="png", stamp=1.0, frame_id="camera"):
    """The message for millimetres or for float metres, and the metres that image_transport would read from it."""
    numerator, offset, label = np.float32(0), np.float32(0), "16UC1"
    samples, metres = depths, depths.astype(np.float32) * np.float32(0.001)
    if depths.dtype == np.float32:
        numerator, label = np.float32(100 * 101), "32FC1"
        offset = 1 - numerator / 10
        is_seen = (depths > 0) & (depths < 10)
        samples = np.where(is_seen, numerator / np.where(is_seen, depths, 1) + offset, 0).astype(np.uint16)
        metres = np.where(samples > 0, numerator / (samples.astype(np.float32) - offset), np.float32(0))
    picture = rvl(samples) if codec == "rvl" else cv2.imencode(".png", samples)[1].tobytes()
    data = array.array("B", struct.pack("<iff", 0, numerator, offset) + picture)
    text = f"{label}; compressedDepth {codec}".strip()
    return CompressedImage(header=header(stamp, frame_id), format=text, data=data), metres
