"""Writes test/vectors.json from OpenCV alone. Every language's way back, from tensor to camera, is held to that file.

Each vector comes from a frame whose pixels hold their own coordinates. OpenCV and NumPy process that frame, and each
pixel of the result then says where it came from. Pixel (0, 0) spans 0..1, as box corners do.

Usage, in test/: ../scripts/env python -m support.make_vectors
"""

import json

import cv2
import numpy as np
from sensor_msgs.msg import RegionOfInterest

from support import REPOSITORY, oracle
from support.lenses import LENSES, TILTED, camera_info

POLYNOMIAL = ["plumb_bob", "rational_polynomial", "radtan", "radial_tangential", "Brown-Conrady"]
FISHEYE = ["equidistant", "fisheye", "equi", "Kannala Brandt", "kannala_brandt4"]


def coordinates(width, height):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5


def pairs(given, expected):
    return [[np.asarray(a).tolist(), np.round(b, 6).tolist()] for a, b in zip(given, expected, strict=True)]


def around(points, size):
    """The smallest box around these points, within a frame."""
    inside = np.clip(points, 0, size)
    return [*inside.min(0), *inside.max(0)]


def letterbox(recipe, size, resized, offset=(0, 0), crop=None, rotate=0, flip="none"):
    """`recipe` should resize the frame to `resized`, and put its top left corner at `offset` in the tensor."""
    pixels = coordinates(*size)
    if crop:
        x, y, width, height = crop
        pixels = pixels[y : y + height, x : x + width]
        recipe += f" crop:=[{x},{y},{width},{height}]"
    pixels = np.rot90(pixels, -rotate // 90)
    pixels = {"none": pixels, "horizontal": pixels[:, ::-1], "vertical": pixels[::-1]}[flip]
    pixels = cv2.resize(np.ascontiguousarray(pixels), resized)

    # An enlarged picture repeats its border, so that is left out of the fit.
    interior = np.s_[4:-4, 4:-4]
    places = (coordinates(*resized) + offset)[interior].reshape(-1, 2)
    matrix = np.linalg.lstsq(np.c_[places, np.ones(len(places))], pixels[interior].reshape(-1, 2), rcond=None)[0].T

    def to_source(points):
        return cv2.transform(np.reshape(points, (1, -1, 2)).astype(float), matrix)[0]

    # The first box is ordinary, the second has its corners swapped, and the others reach or lie outside the frame.
    boxes = [[30.25, 22, 50, 47.5], [50, 47.5, 30.25, 22], [-99, 40, 999, 999], [-90, -90, -80, -80]]
    points = [[0, 0], [41.25, 37.5], [-20, 999]]
    return {
        "recipe": f"{recipe} rotate:={rotate} flip:={flip}",
        "source_size": size,
        "to_source": matrix.ravel().round(9).tolist(),
        "points": pairs(points, to_source(points)),
        "boxes": pairs(boxes, [around(to_source(box), size) for box in boxes]),
    }


def lens(names, info):
    """`names` are the spellings of the distortion model."""
    width = (info.roi.width or info.width) // max(info.binning_x, 1)
    height = (info.roi.height or info.height) // max(info.binning_y, 1)
    centres = coordinates(width, height)
    raw = oracle.raw_positions(info, width, height) + 0.5 if np.any(info.d) else centres

    def box_and_outline(left, top, right, bottom):
        within = raw[top : bottom + 1, left : right + 1]
        outline = np.concatenate([within[0], within[-1], within[:, 0], within[:, -1]])
        return [*centres[top, left], *centres[bottom, right]], around(outline, (width, height))

    rows, columns = [0, height // 2, height - 1, 7], [0, width // 2, width - 1, width - 30]
    boxes = [
        box_and_outline(width // 10, height // 5, width * 3 // 4, height * 3 // 4),
        box_and_outline(0, 0, width - 1, height - 1),
    ]
    roi = info.roi
    return {
        "names": names,
        "size": [info.width, info.height],
        "binning": [info.binning_x, info.binning_y],
        "roi": [roi.x_offset, roi.y_offset, roi.width, roi.height],
        **{name: list(getattr(info, name)) for name in "dkrp"},
        "points": pairs(centres[rows, columns], raw[rows, columns]),
        "boxes": pairs(*zip(*boxes, strict=True)),
    }


def letterboxes():
    square = "width:=80 height:=80"
    centred = f"{square} placement:=center"
    # As in YOLOX, the width is int(1241 * (80 / 1241)), which is 79.
    yield letterbox(square, (1241, 376), (79, 24))
    yield letterbox(centred, (1280, 720), (80, 45), (0, 17))
    yield letterbox(f"{centred} allow_upscale:=false", (50, 30), (50, 30), (15, 25))
    yield letterbox("width:=96 height:=64 resize_mode:=stretch", (333, 701), (96, 64))
    yield letterbox("resize_mode:=none", (100, 60), (100, 60), rotate=180)
    cropping = "width:=64 height:=64 resize_mode:=shortest_edge shortest_edge:=72 center_crop:=true"
    yield letterbox(cropping, (400, 300), (96, 72), (-16, -4))
    for rotate in 0, 90, 180, 270:
        resized, offset = ((40, 80), (20, 0)) if rotate % 180 else ((80, 40), (0, 20))
        for flip in "none", "horizontal", "vertical":
            yield letterbox(centred, (60, 30), resized, offset, (10, 4, 40, 20), rotate, flip)


def lenses():
    region = RegionOfInterest(x_offset=41, y_offset=30, width=400, height=300)
    for sensor in {}, {"binning_x": 2, "binning_y": 3, "roi": region}:
        for d in LENSES["plumb_bob"], LENSES["rational_polynomial"], TILTED, [0.0] * 5:
            yield lens(POLYNOMIAL, camera_info(640, 480, d=d, **sensor))
        yield lens(FISHEYE, camera_info(640, 480, "equidistant", **sensor))


def as_lines(cases):
    return ",\n".join(f"    {json.dumps(case)}" for case in cases)


if __name__ == "__main__":
    text = f'{{\n  "letterboxes": [\n{as_lines(letterboxes())}\n  ],\n  "lenses": [\n{as_lines(lenses())}\n  ]\n}}\n'
    (REPOSITORY / "test/vectors.json").write_text(text)
