"""Measures what the function does to flat pictures and ramps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._errors import NoEqualRecipeError
from . import patterns
from .function import Function
from .patterns import RAMP_SPAN, RAMP_START, SQUARE, Array, Size
from .queries import Rule, Values, choices, combinations


@dataclass(frozen=True)
class Measurement:
    """Where the function put a picture of one size."""

    source: Size
    tensor: Size
    content: Size
    padding: Size
    """The columns and rows before the content."""
    resized: tuple[float, float]
    """An estimate of the size before any crop, from the slopes of the ramps."""
    uncertainty: tuple[float, float]
    """How many pixels that estimate may be off."""
    pad_elements: Array | None
    """A pixel of the padding, if there is any."""


@dataclass(frozen=True)
class Survey:
    gains: Array
    """How much each channel's element grows for one level."""
    form: Values
    """The colour order, the layout and the type."""
    swaps_colors: bool
    """Whether it takes red for blue, in its channels' order or in the weights of its grey."""
    orientation: Values
    measurements: list[Measurement]
    """The first is of the square."""

    @property
    def is_padded(self) -> bool:
        return any(it.content != it.tensor for it in self.measurements)

    @property
    def seems_cropped(self) -> bool:
        return any(
            it.resized[axis] - it.content[axis] > it.uncertainty[axis] for it in self.measurements for axis in (0, 1)
        )


def survey_of(function: Function) -> Survey:
    black = function.require(patterns.flat(SQUARE, 0))
    ramps = [function.require(patterns.ramp(SQUARE, axis)) for axis in (0, 1)]
    content = _content(black, ramps)
    gains = _gains(function, content)
    slopes = np.array([_slopes(ramp[content], gains) for ramp in ramps])
    is_transposed = bool(abs(slopes[0, 1]) > abs(slopes[0, 0]))

    found = (_measure(function, size, gains, is_transposed) for size in patterns.SURVEY_SIZES)
    measurements = [it for it in found if it is not None]
    if len(measurements) < len(patterns.SURVEY_SIZES) / 2:
        raise function.failure_error()
    assert function.form is not None
    layout, dtype, _ = function.form
    # This is how many levels each channel gains when grey gets more red and as much less blue.
    tint = (_middle_pixel(function, (160, 128, 96), content) - _middle_pixel(function, 128, content)) / gains
    color_order = _color_order(tint)
    # Grey gains 6 levels with the usual weights, none with equal ones, and loses 6 if the usual ones are swapped.
    swaps_colors = bool(tint[0] < -3) if color_order == "gray" else color_order == "bgr"
    form = {"color_order": color_order, "layout": layout, "dtype": dtype}
    return Survey(gains, form, swaps_colors, _orientation(slopes), measurements)


def _content(black: Array, ramps: list[Array]) -> tuple[slice, slice]:
    """The rows and columns that depend on the picture. The rest is padding."""
    if any(ramp.shape != black.shape for ramp in ramps):
        raise NoEqualRecipeError("the shape of the function's result depends on what the picture shows")
    changed = (black != ramps[0]) | (black != ramps[1])
    rows, columns = np.flatnonzero(changed.any(axis=(1, 2))), np.flatnonzero(changed.any(axis=0).any(axis=1))
    if len(rows) == 0:
        raise NoEqualRecipeError("the function gives the same result for a black picture as for a grey one")
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def _middle_pixel(function: Function, color: int | tuple[int, int, int], content: tuple[slice, slice]) -> Array:
    result = function.require(patterns.flat(SQUARE, color))
    row, column = (min((it.start + it.stop) // 2, side - 1) for it, side in zip(content, result.shape, strict=False))
    return np.asarray(result[row, column], np.float64)


def _gains(function: Function, content: tuple[slice, slice]) -> Array:
    # The steps are uneven, so that an integer type's rounding errors average out.
    levels = [RAMP_START + step for step in (0, 7, 18, 29, 99, 110, 121, RAMP_SPAN)]
    elements = np.array([_middle_pixel(function, level, content) for level in levels])
    gains = np.asarray(np.polyfit(levels, elements, 1)[0])
    if (elements[-1] <= elements[0]).any() or (gains <= 0).any():
        raise NoEqualRecipeError(
            "a channel of the function's result is no higher for a bright picture than for a dark one. "
            "No recipe inverts, makes other colours than RGB or grey, or adapts to each picture"
        )
    return gains


def _color_order(tint: Array) -> str:
    if len(tint) == 1:
        return "gray"
    return "rgb" if tint[0] >= tint[2] else "bgr"


def _slopes(content: Array, gains: Array) -> tuple[float, float]:
    """The levels that a ramp gains for each of the tensor's columns, and for each of its rows."""
    height, width, _ = content.shape
    across, down = content[height // 2], content[:, width // 2]
    return _slope((across / gains).mean(axis=1)), _slope((down / gains).mean(axis=1))


def _slope(levels: Array) -> float:
    # Filters bend a ramp at its ends.
    margin = len(levels) // 8
    inner = levels[margin : len(levels) - margin]
    return float(np.polyfit(np.arange(len(inner)), inner, 1)[0]) if len(inner) > 1 else 0.0


def _orientation(slopes: Array) -> Values:
    """`slopes` is, but for its scale, the matrix from the tensor's axes to the frame's."""

    def agreement(values: Values) -> float:
        rule = Rule.of(values | {"resize_mode": "none"})
        geometry = rule.geometry((1, 1)) if rule else None
        assert geometry is not None
        return float((np.reshape(geometry.to_source, (2, 3))[:, :2] * slopes).sum())

    # Of two ways to say the same, the first wins, which is the one without a flip or else without a turn.
    unflipped = combinations(rotate=[0, 90, 180, 270], flip=["none"])
    return max([*unflipped, *combinations(rotate=[0, 90], flip=choices("flip"))], key=agreement)


def _measure(function: Function, size: Size, gains: Array, is_transposed: bool) -> Measurement | None:
    black = function(patterns.flat(size, 0))
    if black is None:
        return None
    ramps = [function.require(patterns.ramp(size, axis)) for axis in ((1, 0) if is_transposed else (0, 1))]
    rows, columns = _content(black, ramps)
    content = columns.stop - columns.start, rows.stop - rows.start
    x, y = (_resized(content[axis], _slopes(ramps[axis][rows, columns], gains)[axis]) for axis in (0, 1))
    tensor = black.shape[1], black.shape[0]
    padding = columns.start, rows.start
    corner = black[0, 0] if any(padding) else black[-1, -1]
    pad_elements = None if content == tensor else corner.copy()
    return Measurement(size, tensor, content, padding, (x[0], y[0]), (x[1], y[1]), pad_elements)


def _resized(content: int, slope: float) -> tuple[float, float]:
    """The length that the whole ramp would have, and its uncertainty, which grows as fewer levels are seen."""
    levels_seen = abs(slope) * content
    if content < 12 or levels_seen < 2:
        return content, math.inf
    length = max(RAMP_SPAN / abs(slope), content)
    return length, 1.5 + length * (0.01 + 1.5 / levels_seen)
