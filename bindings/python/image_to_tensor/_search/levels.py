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


@dataclass(frozen=True)
class Tiles:
    """A square grid over the part of a picture that reaches the tensor."""

    count: int
    numbers: Array
    """The number of the tile that each of the picture's pixels is in."""
    rows: Array
    columns: Array
    """The tensor's rows and columns that pass through the tiles' middles."""

    def middles(self, tensor: Array) -> Array:
        """A pixel for each tile, in the tensor's order."""
        pixels = tensor.take(self.rows, axis=0, mode="clip").take(self.columns, axis=1, mode="clip")
        return pixels.reshape(self.count, -1)


def channels_of(function: Function, rule: Rule) -> list[Channel]:
    """The levels are flat tiles, so neither the filter nor a rule that is a few pixels off changes their middles."""
    tiles = _tiles(rule, _unresized_square(function, rule))
    # A rule that turns or flips the picture changes the tiles' order.
    numbered = convert(rule.values | {"interpolation": "nearest"}, patterns.gray(tiles.numbers))
    order = tiles.middles(numbered)[:, 0].astype(int)

    table: dict[int, Array] = {}
    for first in range(0, 256, tiles.count):
        result = function.require(patterns.gray((first + tiles.numbers) % 256))
        table |= dict(zip((first + order) % 256, tiles.middles(result), strict=True))
    levels = np.array(sorted(table))
    by_channel = np.array([table[level] for level in levels]).T
    return [Channel(levels, elements, *_line(levels, elements)) for elements in by_channel]


def _tiles(rule: Rule, size: Size) -> Tiles:
    geometry = rule.geometry(size)
    assert geometry is not None
    corners = np.array([geometry.padding, np.add(geometry.padding, geometry.content)])
    matrix = np.reshape(geometry.to_source, (2, 3))
    start, end = np.sort(corners @ matrix[:, :2].T + matrix[:, 2], axis=0)
    shortest = int(min(*geometry.content, *(end - start)))
    # 16 tiles each way hold all the levels.
    across = min(max(shortest // TILE_SIDE, 1), 16)

    def tile_indices(axis: int) -> Array:
        indices = (np.arange(size[axis]) - start[axis]) * across // (end[axis] - start[axis])
        return np.asarray(indices.clip(0, across - 1), int)

    def middles(axis: int) -> Array:
        fractions = (np.arange(across) + 0.5) / across
        return np.asarray(geometry.padding[axis] + fractions * geometry.content[axis], int)

    numbers = tile_indices(1)[:, None] * across + tile_indices(0)
    return Tiles(across * across, numbers, rows=middles(1), columns=middles(0))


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
