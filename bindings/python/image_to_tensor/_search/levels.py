"""Reads the element that the function makes of each 8-bit level, and fits a line to those."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import patterns
from .comparing import half_step
from .function import Function
from .patterns import Array, Size
from .queries import Rule, convert

TILE_SIDE = 16
# Elements that are within so many levels of a line, beyond their rounding, lie on it.
STRAIGHT = 0.01


@dataclass(frozen=True)
class Channel:
    levels: Array
    elements: Array
    gain: float
    offset: float
    """An element is about gain * level + offset."""


def channels_of(function: Function, rule: Rule) -> list[Channel]:
    """The levels are flat tiles, so neither the filter nor a rule that is a few pixels off changes their middles."""
    size = _unresized_square(function, rule)
    geometry = rule.geometry(size)
    assert geometry is not None
    corners = np.array([geometry.padding, np.add(geometry.padding, geometry.content)])
    matrix = np.reshape(geometry.to_source, (2, 3))
    start, end = np.sort(corners @ matrix[:, :2].T + matrix[:, 2], axis=0)
    # 16 tiles each way hold all the levels.
    count = min(max(int(min(*geometry.content, *(end - start))) // TILE_SIDE, 1), 16)

    # Each of the picture's pixels gets the number of its tile.
    columns, rows = (
        ((np.arange(size[i]) - start[i]) * count // (end[i] - start[i])).clip(0, count - 1) for i in (0, 1)
    )
    tiles = (rows[:, None] * count + columns).astype(int)
    middles = (np.arange(count) + 0.5) / count
    x, y = ((geometry.padding[i] + middles * geometry.content[i]).astype(int) for i in (0, 1))
    order = convert(rule.values | {"interpolation": "nearest"}, patterns.gray(tiles))[y[:, None], x, 0].astype(int)

    table: dict[int, Array] = {}
    for first in range(0, 256, count * count):
        result = function.require(patterns.gray((first + tiles) % 256))
        pixels = result.take(y, axis=0, mode="clip").take(x, axis=1, mode="clip")
        table |= dict(zip(((first + order) % 256).ravel(), pixels.reshape(count * count, -1), strict=True))
    levels = np.array(sorted(table))
    return [
        Channel(levels, elements, *_line(levels, elements)) for elements in np.array([table[it] for it in levels]).T
    ]


def _unresized_square(function: Function, rule: Rule) -> Size:
    """A float filter changes the last bits even of a flat picture, unless the picture has the right size already."""
    geometry = rule.geometry(patterns.SQUARE)
    assert geometry is not None
    is_transposed = geometry.to_source[0] == 0
    size = geometry.resized[::-1] if is_transposed else geometry.resized
    is_usable = rule.geometry(size) is not None and function(patterns.flat(size, 0)) is not None
    return size if is_usable else patterns.SQUARE


def _line(levels: Array, elements: Array) -> tuple[float, float]:
    """The gain and the offset."""
    values = elements.astype(np.float64)
    gain, offset = (float(it) for it in np.polyfit(levels.astype(np.float64), values, 1))
    if elements.dtype != np.float32:
        gain, offset = _line_within_rounding(levels, elements, gain, offset)
    line = gain * levels + offset
    if elements.dtype.kind != "f":
        line = line.clip(np.iinfo(elements.dtype).min, np.iinfo(elements.dtype).max)
    if (np.abs(line - values) <= half_step(elements) + abs(gain) * STRAIGHT).all():
        return gain, offset

    # The function bends or clips its levels. The nearest recipe is then right for as many as it can be.
    half = len(levels) // 2
    gain = float(np.median((values[half:] - values[:-half]) / (levels[half:] - levels[:-half])))
    return gain, float(np.median(values - gain * levels))


def _line_within_rounding(levels: Array, elements: Array, gain: float, offset: float) -> tuple[float, float]:
    """For a narrow type, the line that stays furthest from rounding to other elements."""
    values = elements.astype(np.float64)
    lowest, highest = values - half_step(elements), values + half_step(elements)
    if elements.dtype.kind != "f":
        limits = np.iinfo(elements.dtype)
        lowest[elements == limits.min] = -np.inf
        highest[elements == limits.max] = np.inf
    reach = 4 * abs(gain)
    # The room between the limits is concave in the gain, so an ever finer grid finds its peak.
    for _ in range(10):
        gains = gain + np.linspace(-reach, reach, 17)[:, None]
        floors, ceilings = (lowest - gains * levels).max(axis=1), (highest - gains * levels).min(axis=1)
        best = int((ceilings - floors).argmax())
        gain, reach = gains[best, 0], reach / 8
    middle = (floors[best] + ceilings[best]) / 2
    return float(gain), float(middle if np.isfinite(middle) else offset)
