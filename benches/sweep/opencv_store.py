"""The plain ways to normalise, cast and transpose an image into its entry. Which is quickest depends on the row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from .row import Array, to_elements

Store = Callable[[Array], object]
Method = Callable[[Array, Array, Array, Array], Store]
"""Prepares `out = image * gain + bias` from out, each channel's gain and bias, and spare floats of out's shape."""

# Older versions of OpenCV have no name for float16.
DEPTHS = {"uint8": cv2.CV_8U, "int8": cv2.CV_8S, "float16": 7, "float32": cv2.CV_32F}


def is_identity(gain: Array, bias: Array) -> bool:
    return bool(np.allclose(gain, 1) and not bias.any())


def by_table(out: Array, gain: Array, bias: Array, spare: Array) -> Store:
    table = to_elements(np.arange(256, dtype=np.float32)[:, None, None] * gain + bias, out.dtype)
    if out.dtype == np.float16:
        table, out = table.view(np.uint16), out.view(np.uint16)
    return lambda image: cv2.LUT(image, table, out)


def by_numpy(out: Array, gain: Array, bias: Array, spare: Array) -> Store:
    if is_identity(gain, bias):
        return lambda image: np.copyto(out, image)
    floats, has_bias = out if out.dtype == np.float32 else spare, bias.any()
    # NumPy is slow to broadcast along a short last axis, so each channel's value is repeated for a whole row.
    gain, bias = (np.tile(it, (out.shape[1], 1)) if len(it) > 1 else it[0] for it in (gain, bias))

    def store(image: Array) -> None:
        np.multiply(image, gain, floats)
        if has_bias:
            np.add(floats, bias, floats)
        if floats is not out:
            np.copyto(out, floats)

    return store


def by_opencv(out: Array, gain: Array, bias: Array, spare: Array) -> Store:
    depth = DEPTHS[out.dtype.name]
    if np.ptp(gain) == 0 and np.ptp(bias) == 0:
        alpha, gamma = float(gain[0]), float(bias[0])
        return lambda image: cv2.addWeighted(image, alpha, image, 0, gamma, out, depth)
    normalise = by_numpy(spare, gain, bias, spare)
    return lambda image: (normalise(image), cv2.addWeighted(spare, 1, spare, 0, 0, out, depth))


def methods(samples: np.dtype[Any], elements: np.dtype[Any]) -> list[Method]:
    """Those that can make such elements of such samples."""
    can_make_halves = int(cv2.__version__.split(".")[0]) >= 5
    usable: dict[Method, bool] = {
        by_table: samples == np.uint8,
        by_numpy: elements.kind == "f",
        by_opencv: elements != np.float16 or can_make_halves,
    }
    return [method for method, is_usable in usable.items() if is_usable]
