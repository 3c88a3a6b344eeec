"""Resamples masks. The ROS client, which has no Rust, does the same with NumPy."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Resampler
from ._warp import CACHED_LETTERBOXES, Warp, resample_each_pixel


def resample(masks: NDArray[Any], warp: Warp, is_linear: bool, fill: float) -> NDArray[Any]:
    """A new array of the same type. Pixels that the masks do not cover are `fill`."""
    _, b, _, d, _, _ = warp.matrix
    dtype = masks.dtype
    if b != 0 or d != 0:
        return _resample_turned(masks, warp, is_linear, fill)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        return resample_each_pixel(masks, warp, is_linear, fill)
    if is_linear and (dtype.itemsize == 2 or not dtype.isnative or not masks.flags.aligned):
        floats = masks.astype(np.float64 if dtype.itemsize == 8 else np.float32)
        return resample(floats, warp, is_linear, fill).astype(dtype)
    result = np.empty((*masks.shape[:-2], warp.height, warp.width), dtype)
    resampler = _resampler(warp, is_linear, dtype.itemsize)
    resampler.run(np.ascontiguousarray(masks), np.array(fill, dtype).tobytes(), result)
    return result


def _resample_turned(masks: NDArray[Any], warp: Warp, is_linear: bool, fill: float) -> NDArray[Any]:
    """Transposes the masks or the result, whichever is smaller."""
    a, b, c, d, e, f = warp.matrix
    if a != 0 or e != 0:
        return resample_each_pixel(masks, warp, is_linear, fill)
    if warp.across.mask_length * warp.down.mask_length <= warp.width * warp.height:
        upright = Warp((d, 0.0, f, 0.0, b, c), warp.width, warp.height, warp.down, warp.across)
        return resample(masks.swapaxes(-1, -2), upright, is_linear, fill)
    upright = Warp((b, 0.0, c, 0.0, d, f), warp.height, warp.width, warp.across, warp.down)
    return resample(masks, upright, is_linear, fill).swapaxes(-1, -2).copy()


@lru_cache(CACHED_LETTERBOXES)
def _resampler(warp: Warp, is_linear: bool, element_bytes: int) -> Resampler:
    a, _, c, _, e, f = warp.matrix
    return Resampler((warp.width, a, c, *warp.across), (warp.height, e, f, *warp.down), is_linear, element_bytes)
