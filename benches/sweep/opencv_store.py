"""The plain ways to normalise, cast and transpose an image into its entry. Which is quickest depends on the row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from .row import Array, to_elements

Store = Callable[[Array], object]
Method = Callable[[Array, Array, Array], Store]
"""Prepares `out = image * gain + bias` from its out, gain and bias. The last two have a value for each channel."""

DEPTHS = {"uint8": cv2.CV_8U, "int8": cv2.CV_8S, "float16": cv2.CV_16F, "float32": cv2.CV_32F}


def is_identity(gain: Array, bias: Array) -> bool:
    return bool(np.allclose(gain, 1) and not bias.any())


def by_table(out: Array, gain: Array, bias: Array) -> Store:
    table = to_elements(np.arange(256, dtype=np.float32)[:, None, None] * gain + bias, out.dtype)
    if out.dtype == np.float16:
        table, out = table.view(np.uint16), out.view(np.uint16)
    return lambda image: cv2.LUT(image, table, out)


def by_numpy(out: Array, gain: Array, bias: Array) -> Store:
    if is_identity(gain, bias):
        return lambda image: np.copyto(out, image)
    floats, has_bias = out if out.dtype == np.float32 else _floats(out.shape), bias.any()
    # NumPy is slow to broadcast along a short last axis, so each channel's value is repeated for a whole row.
    gain, bias = (np.tile(it, (out.shape[1], 1)) if len(it) > 1 else it[0] for it in (gain, bias))

    def store(image: Array) -> None:
        np.multiply(image, gain, floats)
        if has_bias:
            np.add(floats, bias, floats)
        if floats is not out:
            np.copyto(out, floats)

    return store


def by_opencv(out: Array, gain: Array, bias: Array) -> Store:
    depth = DEPTHS[out.dtype.name]
    if np.ptp(gain) == 0 and np.ptp(bias) == 0:
        alpha, gamma = float(gain[0]), float(bias[0])
        return lambda image: cv2.addWeighted(image, alpha, image, 0, gamma, out, depth)
    floats = _floats(out.shape)
    normalise = by_numpy(floats, gain, bias)
    return lambda image: (normalise(image), cv2.addWeighted(floats, 1, floats, 0, 0, out, depth))


def methods(samples: np.dtype[Any], elements: np.dtype[Any]) -> list[Method]:
    """Those that can make such elements of such samples."""
    can_make_halves = int(cv2.__version__.split(".")[0]) >= 5
    usable: dict[Method, bool] = {
        by_table: samples == np.uint8,
        by_numpy: elements.kind == "f",
        by_opencv: elements != np.float16 or can_make_halves,
    }
    return [method for method, is_usable in usable.items() if is_usable]


_SCRATCH = np.empty(3840 * 2160 * 3, np.float32)


def _floats(shape: tuple[int, ...]) -> Array:
    """All the entries share it, so that it stays in the cache."""
    return _SCRATCH[: np.prod(shape)].reshape(shape)
