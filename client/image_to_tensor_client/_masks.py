"""Maps masks between a tensor's pixels and its frame's. The ROS client and the wheel both ship this file."""

from __future__ import annotations

import math
import warnings
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._geometry import check_has_frame, content_of, inverse, on_host, to_source_matrix
from ._resampling import resample
from ._warp import CACHED_LETTERBOXES, ROUNDING_ERROR, Axis, Bounds, Matrix, Warp, sees_every_pixel

# No mask is stretched this many times more along one side than along the other.
IMPLAUSIBLE_STRETCH = 8
# A warning names the line that called the package's own function, which is three calls above it.
CALLERS_STACK_LEVEL = 4
NUMBERS = int, float, np.integer, np.floating, np.bool_

Interpolation = Literal["linear", "nearest"]
Size = tuple[int, int]


def mask_to_source(
    mask: ArrayLike,
    letterbox: Any,
    tensor_size: tuple[int, int],
    interpolation: Interpolation | None,
    fill: float | None,
) -> NDArray[Any]:
    """A mask of shape (..., height, width) that covers a whole tensor of this (width, height), in the source frame."""
    masks = on_host(mask)
    _check_shape(masks.shape, *tensor_size)
    if letterbox.source_width == 0:
        return masks[..., :0, :0]
    source_size = letterbox.source_width, letterbox.source_height
    mask_size = masks.shape[-1], masks.shape[-2]
    warp = _warp_to_source(to_source_matrix(letterbox), content_of(letterbox), source_size, mask_size, *tensor_size)
    return _apply(warp, masks, interpolation, fill)


@lru_cache(CACHED_LETTERBOXES)
def _warp_to_source(
    to_source: Matrix, content: Bounds, source_size: Size, mask_size: Size, tensor_width: int, tensor_height: int
) -> Warp:
    _check_fits(content, tensor_width, tensor_height)
    left, top, right, bottom = content
    across, down = Axis(left, right, tensor_width, mask_size[0]), Axis(top, bottom, tensor_height, mask_size[1])
    return Warp(inverse(to_source), *source_size, across, down)


def mask_to_tensor(
    mask: ArrayLike,
    letterbox: Any,
    tensor_size: tuple[int, int],
    interpolation: Interpolation | None,
    fill: float | None,
) -> NDArray[Any]:
    """A mask of shape (..., height, width) with the source frame's size, in a tensor of this (width, height)."""
    check_has_frame(letterbox)
    masks = on_host(mask)
    width, height = letterbox.source_width, letterbox.source_height
    if masks.shape[-2:] != (height, width):
        has_channels_last = masks.shape[-3:-1] == (height, width)
        fix = "use np.moveaxis(mask, -1, -3)" if has_channels_last else "give the mask of this entry's whole frame"
        raise ValueError(f"the mask has the shape {masks.shape}, but the frame needs (..., {height}, {width}): {fix}")
    warp = _warp_to_tensor(to_source_matrix(letterbox), content_of(letterbox), (width, height), *tensor_size)
    return _apply(warp, masks, interpolation, fill)


@lru_cache(CACHED_LETTERBOXES)
def _warp_to_tensor(
    to_source: Matrix, content: Bounds, source_size: Size, tensor_width: int, tensor_height: int
) -> Warp:
    _check_fits(content, tensor_width, tensor_height)
    a, b, c, d, e, f = to_source
    if not (b == d == 0 or a == e == 0):
        raise ValueError("the letterbox is slanted, which no recipe makes: use cv2.warpAffine with its `to_source`")
    (left, top, right, bottom), (width, height) = content, source_size
    x1, x2 = sorted((a * left + b * top + c, a * right + b * bottom + c))
    y1, y2 = sorted((d * left + e * top + f, d * right + e * bottom + f))
    across, down = Axis(x1, x2, width, width), Axis(y1, y2, height, height)
    return Warp(_break_ties(to_source), tensor_width, tensor_height, across, down)


def _break_ties(matrix: Matrix) -> Matrix:
    """A centre between two pixels takes the later one in the tensor's order, as when a frame is flipped and resized."""
    a, b, c, d, e, f = matrix
    return a, b, c + math.copysign(ROUNDING_ERROR, a + b), d, e, f + math.copysign(ROUNDING_ERROR, d + e)


def _apply(warp: Warp, masks: NDArray[Any], interpolation: Interpolation | None, fill: float | None) -> NDArray[Any]:
    is_float = masks.dtype.kind == "f"
    if interpolation not in (None, "linear", "nearest"):
        raise ValueError(f"`interpolation` is {interpolation!r}: expected linear or nearest")
    if interpolation == "linear" and not is_float:
        raise ValueError(f"a mask of {masks.dtype} holds labels, which cannot be blended: convert it to floats first")
    if fill is not None:
        if not isinstance(fill, NUMBERS):
            raise TypeError(f"`fill` is {fill!r}: give one number")
        _check_fill_fits(fill, masks.dtype)
    elif not is_float:
        fill = 0
    else:
        fill = math.nan
        if math.prod(masks.shape[:-2]) > 1 and not sees_every_pixel(warp):
            warnings.warn(
                "the masks do not cover every pixel, so the rest are NaN, which argmax takes for class 0: "
                "find those pixels with np.isnan and give fill=np.nan, or give another `fill`",
                stacklevel=CALLERS_STACK_LEVEL,
            )
    return resample(masks, warp, is_float and interpolation != "nearest", fill)


@lru_cache(CACHED_LETTERBOXES)
def _check_fill_fits(fill: float, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biu":
        return
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (low <= fill <= high and fill == int(fill)):
        raise ValueError(f"`fill` is {fill}, which a mask of {dtype} cannot hold: give another, or convert the mask")


def _check_fits(content: Bounds, tensor_width: int, tensor_height: int) -> None:
    _, _, right, bottom = content
    if right > tensor_width or bottom > tensor_height:
        raise ValueError(
            f"the letterbox does not fit a {tensor_width}x{tensor_height} tensor: "
            "give the info of its own message, or that tensor's tensor_size=(width, height)"
        )


@lru_cache(CACHED_LETTERBOXES)
def _check_shape(shape: tuple[int, ...], tensor_width: int, tensor_height: int) -> None:
    if len(shape) < 2 or 0 in shape[-2:]:
        raise ValueError(f"a mask must have the shape (..., height, width), not {shape}")
    if _has_channels_last(shape, (tensor_width, tensor_height)):
        raise ValueError(
            f"a mask of shape {shape} seems to have its channels last, and must be (..., height, width): "
            "use np.moveaxis(mask, -1, -3)"
        )


def _has_channels_last(shape: tuple[int, ...], tensor_size: tuple[int, int]) -> bool:
    """Whether the two axes before the last have the tensor's proportions, and the last two do not."""
    tensor_width, tensor_height = tensor_size

    def has_proportions(height: int, width: int) -> bool:
        # A stride rounds each side by up to a pixel.
        return abs(width * tensor_height - height * tensor_width) <= max(tensor_size)

    if len(shape) < 3 or has_proportions(*shape[-2:]):
        return False
    is_too_narrow = shape[-1] * tensor_height * IMPLAUSIBLE_STRETCH <= shape[-2] * tensor_width
    return is_too_narrow or has_proportions(*shape[-3:-1])
