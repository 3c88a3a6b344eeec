"""Single calls of OpenCV, Pillow and NumPy, each with a buffer that it reuses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from . import encodings, lens
from .geometry import WHOLE, Placement
from .row import Array, Size

Step = Callable[[Array, Any], Array]
"""Takes an image, and where to write its result, or None for its own buffer."""
Placer = Callable[[int, int], Placement]

FILTERS = {
    "linear": cv2.INTER_LINEAR,
    "linear_float": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "nearest_float32": cv2.INTER_NEAREST,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
PILLOW_FILTERS = {
    "pillow_bilinear": Image.Resampling.BILINEAR,
    "pillow_bicubic": Image.Resampling.BICUBIC,
    "pillow_nearest": Image.Resampling.NEAREST,
}
YUV_NAMES = {"yuyv": "YUY2", "yuv422_yuy2": "YUY2", "yuv422": "UYVY"}
# Red, green and blue, from Y - 16, U - 128 and V - 128.
BT601 = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
BT601_BIAS = -BT601 @ [16, 128, 128]
ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def buffer(dtype: np.dtype[Any], channels: int, is_planar: bool = False) -> Callable[[int, int], Array]:
    """From a height and a width to such an image, always in the same memory."""
    memory = np.empty(0, dtype)

    @functools.lru_cache(1)
    def image(height: int, width: int) -> Array:
        nonlocal memory
        count = math.prod((height, width, channels))
        if len(memory) < count:
            memory = np.empty(2 * count, dtype)
        if is_planar:
            return memory[:count].reshape(channels, height, width).transpose(1, 2, 0)
        return memory[:count].reshape((height, width, channels) if channels > 1 else (height, width))

    return image


def convert_color(name: str, dtype: np.dtype[Any], channels: int, rows_for_two: int = 2) -> Step:
    code, own = getattr(cv2, f"COLOR_{name}"), buffer(dtype, channels)
    return lambda image, out: cv2.cvtColor(
        image, code, own(len(image) * 2 // rows_for_two, image.shape[1]) if out is None else out
    )


def decode_yuv(encoding: str, order: str) -> Step:
    uint8 = np.dtype(np.uint8)
    if encoding != "nv24":
        name = f"YUV2{order}_{YUV_NAMES.get(encoding, encoding.upper())}"
        return convert_color(name, uint8, 3, 3 if encoding in encodings.YUV_420 else 2)
    # OpenCV has no code for it.
    matrix = np.column_stack([BT601, BT601_BIAS])[["RGB".index(it) for it in order]]
    luma, yuv, own = buffer(uint8, 1), buffer(uint8, 3), buffer(uint8, 3)

    def step(image: Array, out: Any) -> Array:
        height, width = len(image) // 3, image.shape[1]
        planes = [np.clip(image[:height], 16, 255, out=luma(height, width)), image[height:].reshape(height, width, 2)]
        cv2.mixChannels(planes, [yuv(height, width)], [0, 0, 1, 1, 2, 2])
        return cv2.transform(yuv(height, width), matrix, own(height, width) if out is None else out)

    return step


def cast(own: Callable[[int, int], Array]) -> Step:
    """Copies into the buffer's type."""

    def step(image: Array, out: Any) -> Array:
        result: Array = own(*image.shape[:2]) if out is None else out
        np.copyto(result, image)
        return result

    return step


def clip(low: float, high: float, own: Callable[[int, int], Array]) -> Step:
    return lambda image, out: image.clip(low, high, own(*image.shape[:2]) if out is None else out)


def merge(own: Callable[[int, int], Array]) -> Step:
    return lambda image, out: cv2.merge(list(image.transpose(2, 0, 1)), own(*image.shape[:2]) if out is None else out)


def split(own: Callable[[int, int], Array]) -> Step:
    def step(image: Array, out: Any) -> Array:
        result: Array = own(*image.shape[:2]) if out is None else out
        cv2.split(image, list(result.transpose(2, 0, 1)))
        return result

    return step


def rectify(size: Size, own: Callable[[int, int], Array]) -> Step:
    whole, fraction = lens.maps(size, cv2.CV_16SC2)
    result = own(*size[::-1])
    return lambda image, out: cv2.remap(image, whole, fraction, cv2.INTER_LINEAR, result if out is None else out)


def rotate(degrees: int, own: Callable[[int, int], Array]) -> Step:
    code, axes = ROTATIONS[degrees], slice(2) if degrees == 180 else slice(1, None, -1)
    return lambda image, out: cv2.rotate(image, code, own(*image.shape[axes]) if out is None else out)


def flip(direction: str, own: Callable[[int, int], Array]) -> Step:
    code = int(direction == "horizontal")
    return lambda image, out: cv2.flip(image, code, own(*image.shape[:2]) if out is None else out)


def resize(interpolation: str, place: Placer, own: Callable[[int, int], Array], is_planar: bool) -> Step:
    code = FILTERS[interpolation]

    def step(image: Array, out: Any) -> Array:
        size, kept, _ = place(image.shape[1], len(image))
        resized: Array = own(size[1], size[0]) if out is None or kept is not WHOLE else out
        if is_planar:
            for channel in range(3):
                cv2.resize(image[..., channel], size, resized[..., channel], 0, 0, code)
        else:
            cv2.resize(image, size, resized, 0, 0, code)
        return resized if kept is WHOLE else resized[kept]

    return step


def resize_by_pillow(interpolation: str, place: Placer, own: Callable[[int, int], Array], is_planar: bool) -> Step:
    code = PILLOW_FILTERS[interpolation]

    def resized(image: Array, size: Size, box: Any) -> Array:
        if image.shape[2:] == (4,):
            # As RGBA it would be premultiplied.
            picture = Image.frombuffer("RGBX", image.shape[1::-1], np.ascontiguousarray(image), "raw", "RGBX", 0, 1)
        else:
            picture = Image.fromarray(image)
        return np.asarray(picture.resize(size, code, box))

    def step(image: Array, out: Any) -> Array:
        size, (rows, columns), _ = place(image.shape[1], len(image))
        box = None
        if rows.stop:
            x, y = image.shape[1] / size[0], len(image) / size[1]
            box = columns.start * x, rows.start * y, columns.stop * x, rows.stop * y
            size = columns.stop - columns.start, rows.stop - rows.start
        if not is_planar:
            return resized(image, size, box)
        result: Array = own(size[1], size[0]) if out is None else out
        for channel in range(3):
            result[..., channel] = resized(image[..., channel], size, box)
        return result

    return step


def pad(resize: Step, place: Placer, value: float, own: Array) -> Step:
    """Resizes into a padded canvas, for a letterbox that changes with each call."""

    def step(image: Array, out: Any) -> Array:
        canvas: Array = own if out is None else out
        canvas.fill(value)
        content = canvas[place(image.shape[1], len(image)).content]
        if (resized := resize(image, content)) is not content:
            content[...] = resized
        return canvas

    return step
