"""Where a result's pixels lie in a mask. The ROS client and the wheel both ship this file."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# In pixels. It is more than a position's error, and less than any true distance from a pixel's edge.
ROUNDING_ERROR = 1e-9
# A camera or a tile has the same letterbox in every frame.
CACHED_LETTERBOXES = 64

# A row-major 2x3 matrix, which maps (x, y, 1) to (x, y).
Matrix = tuple[float, ...]
# Left, top, right and bottom.
Bounds = tuple[int, int, int, int]


class Axis(NamedTuple):
    """An axis of the picture that a mask covers. Only the part from `start` to `end` counts."""

    start: float
    end: float
    length: int
    mask_length: int

    def is_seen(self, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        return (self.start <= positions) & (positions < self.end)

    def nearest(self, positions: NDArray[np.float64]) -> NDArray[np.intp]:
        indices = (positions * self.mask_length / self.length).astype(np.intp)
        return np.minimum(np.maximum(indices, 0), self.mask_length - 1)

    def taps(self, positions: NDArray[np.float64]) -> list[tuple[NDArray[np.intp], NDArray[np.float64]]]:
        """The two indices beside each position, with their weights. They never reach into the padding."""
        scale = self.mask_length / self.length
        first = max(math.floor(self.start * scale + ROUNDING_ERROR), 0)
        last = min(math.ceil(self.end * scale - ROUNDING_ERROR), self.mask_length) - 1
        centres = np.clip(positions * scale - 0.5, first, last)
        # A position on a pixel's centre has that pixel twice, since a weight of 0 would turn infinity into NaN.
        before, after = np.floor(centres + 2 * ROUNDING_ERROR), np.ceil(centres - 2 * ROUNDING_ERROR)
        weights = np.where(before == after, 0.5, centres - before)
        return [(before.astype(np.intp), 1 - weights), (after.astype(np.intp), weights)]


class Warp(NamedTuple):
    """Where each pixel of a result lies in the picture that a mask covers."""

    matrix: Matrix
    width: int
    height: int
    across: Axis
    down: Axis


@lru_cache(CACHED_LETTERBOXES)
def sees_every_pixel(warp: Warp) -> bool:
    a, b, c, d, e, f = warp.matrix
    corners = [(x, y) for x in (0.5, warp.width - 0.5) for y in (0.5, warp.height - 0.5)]
    across, down = warp.across, warp.down
    return all(
        across.start <= a * x + b * y + c < across.end and down.start <= d * x + e * y + f < down.end
        for x, y in corners
    )


def resample_each_pixel(masks: NDArray[Any], warp: Warp, is_linear: bool, fill: float) -> NDArray[Any]:
    """The plain, slow way. It also follows a letterbox that the caller has combined with some other rotation."""
    a, b, c, d, e, f = warp.matrix
    columns, rows = np.arange(0.5, warp.width), np.arange(0.5, warp.height)[:, None]
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    if is_linear:
        values = np.zeros(masks.shape[:-2] + x.shape)
        column_taps = warp.across.taps(x)
        for row, row_weight in warp.down.taps(y):
            for column, column_weight in column_taps:
                values += masks[..., row, column] * (row_weight * column_weight)
    else:
        values = masks[..., warp.down.nearest(y), warp.across.nearest(x)]
    values[..., ~(warp.across.is_seen(x) & warp.down.is_seen(y))] = fill
    return values.astype(masks.dtype, copy=False)
