"""Resamples masks with NumPy alone."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._warp import CACHED_LETTERBOXES, Axis, Warp, resample_each_pixel

# A block of weights reads about this many of a mask's rows or columns, and makes at most so many.
BLOCK_INPUTS, BLOCK_OUTPUTS = 12, 64
# For more multiplications OpenBLAS starts threads, which is very slow when the cores are busy.
SINGLE_THREAD_PRODUCT = 2**18


def resample(masks: NDArray[Any], warp: Warp, is_linear: bool, fill: float) -> NDArray[Any]:
    """A new array of the same type. Pixels that the masks do not cover are `fill`."""
    lines = _separate(warp)
    if lines is None:
        return resample_each_pixel(masks, warp, is_linear, fill)
    is_turned, rows, columns = lines
    if is_linear:
        whole, seen = _with_border(masks, warp, rows.seen, columns.seen, fill)
        with np.errstate(invalid="ignore"):
            _interpolate(masks.swapaxes(-1, -2) if is_turned else masks, rows, columns, seen)
        # A matrix product spreads one NaN or infinity over a whole block. Either array would show that.
        is_finite = np.isfinite(masks if masks.size < seen.size else seen).all()
        return whole if is_finite else resample_each_pixel(masks, warp, is_linear, fill)

    pick = _pick_turned if is_turned else _pick
    picked = pick(masks, _lookup(rows), _lookup(columns))
    if picked.shape[-2:] == (warp.height, warp.width):
        return picked if picked.flags.owndata else picked.copy()
    whole, seen = _with_border(masks, warp, rows.seen, columns.seen, fill)
    seen[...] = picked
    return whole


def _with_border(
    masks: NDArray[Any], warp: Warp, rows: slice, columns: slice, fill: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A result that is filled around these rows and columns, and a view of the part that is still to be written."""
    whole = np.empty((*masks.shape[:-2], warp.height, warp.width), masks.dtype)
    if rows.stop - rows.start < warp.height:
        whole[..., : rows.start, :] = whole[..., rows.stop :, :] = fill
    if columns.stop - columns.start < warp.width:
        whole[..., rows, : columns.start] = whole[..., rows, columns.stop :] = fill
    return whole, whole[..., rows, columns]


class _Lines(NamedTuple):
    """Those of a result's rows, or columns, that a mask covers. Number n lies at slope * (n + 0.5) + offset."""

    start: int
    stop: int
    slope: float
    offset: float
    axis: Axis

    @property
    def seen(self) -> slice:
        return slice(self.start, self.stop)

    def positions(self) -> NDArray[np.float64]:
        return self.slope * np.arange(self.start + 0.5, self.stop) + self.offset


@lru_cache(CACHED_LETTERBOXES)
def _separate(warp: Warp) -> tuple[bool, _Lines, _Lines] | None:
    """Whether the mask is turned by a quarter, and the result's rows and columns. A slanted warp has none."""
    a, b, c, d, e, f = warp.matrix
    if b == d == 0:
        return False, _seen_lines(warp.height, e, f, warp.down), _seen_lines(warp.width, a, c, warp.across)
    if a == e == 0:
        return True, _seen_lines(warp.height, b, c, warp.across), _seen_lines(warp.width, d, f, warp.down)
    return None


def _seen_lines(count: int, slope: float, offset: float, axis: Axis) -> _Lines:
    (seen,) = axis.is_seen(slope * np.arange(0.5, count) + offset).nonzero()
    # The positions only rise or only fall, so those that are seen lie together.
    start, stop = (int(seen[0]), int(seen[-1]) + 1) if len(seen) else (0, 0)
    return _Lines(start, stop, slope, offset, axis)


class _Lookup(NamedTuple):
    """The nearest of a mask's rows, or columns, for each of the result's."""

    span: slice
    """The part of the mask that they lie in. If they are evenly spaced, it has exactly them."""
    indices: NDArray[np.intp] | None
    """The index of each within the span, unless they are evenly spaced."""

    def pick(self, span: NDArray[Any], axis: int) -> NDArray[Any]:
        # Every index is in range, and this mode checks that fastest.
        return span if self.indices is None else span.take(self.indices, axis, mode="wrap")

    def pick_from_whole(self, masks: NDArray[Any], axis: int) -> NDArray[Any]:
        """`take` would first copy a span, which is slow when a mask shrinks."""
        if self.indices is None:
            return masks[..., self.span] if axis == -1 else masks[..., self.span, :]
        picked: NDArray[Any] = masks.take(self.indices + self.span.start, axis, mode="wrap")
        return picked


@lru_cache(2 * CACHED_LETTERBOXES)
def _lookup(lines: _Lines) -> _Lookup:
    indices = lines.axis.nearest(lines.positions())
    if len(indices) == 0:
        return _Lookup(slice(0), None)
    first, last = int(indices[0]), int(indices[-1])
    step = int(indices[1]) - first if len(indices) > 1 else 1
    if step != 0 and last - first == step * (len(indices) - 1) and (np.diff(indices) == step).all():
        return _Lookup(slice(first, last + step if last + step >= 0 else None, step), None)
    low, high = sorted((first, last))
    return _Lookup(slice(low, high + 1), indices - low)


def _pick(masks: NDArray[Any], rows: _Lookup, columns: _Lookup) -> NDArray[Any]:
    """Rows are copied whole, but columns pixel by pixel. So the columns are picked while there are fewest rows."""
    if rows.indices is not None and len(rows.indices) > rows.span.stop - rows.span.start:
        return rows.pick(columns.pick(masks[..., rows.span, columns.span], -1), -2)
    return columns.pick_from_whole(rows.pick_from_whole(masks, -2), -1)


def _pick_turned(masks: NDArray[Any], rows: _Lookup, columns: _Lookup) -> NDArray[Any]:
    """The source's columns are the mask's rows, so they are copied whole before the turn."""
    masks = masks[..., columns.span, rows.span]
    return rows.pick(columns.pick(masks, -2).swapaxes(-1, -2), -2)


class _Block(NamedTuple):
    """Some neighbouring rows, or columns, of a result, as a matrix product of a few of the mask's."""

    outputs: slice
    inputs: slice
    weights: NDArray[Any]
    """Its shape is (outputs, inputs)."""


@lru_cache(2 * CACHED_LETTERBOXES)
def _span(lines: _Lines) -> slice:
    """The mask's rows, or columns, that have taps."""
    (before, _), (after, _) = lines.axis.taps(lines.positions())
    return slice(int(before.min()), int(after.max()) + 1)


@lru_cache(2 * CACHED_LETTERBOXES)
def _blocks(lines: _Lines, line_length: int, least_outputs: int, dtype: np.dtype[Any]) -> list[_Block]:
    """Their inputs count from the start of the span."""
    (before, _), (after, second_weights) = lines.axis.taps(lines.positions())
    span, count = _span(lines), len(before)
    step = (span.stop - span.start) / count
    size = min(max(int(BLOCK_INPUTS / step), least_outputs), BLOCK_OUTPUTS)
    while size > 1 and size * (size * step + 2) * line_length > SINGLE_THREAD_PRODUCT:
        size -= 1
    starts = np.arange(0, count, size)
    lows, highs = np.minimum.reduceat(before, starts), np.maximum.reduceat(after, starts) + 1

    outputs = np.arange(count)
    weights = np.zeros((count, (highs - lows).max()), dtype, order="F")
    # Rounding first makes the two add up to 1, so that a mask of ones stays so.
    weights[outputs, before - lows[outputs // size]] = 1 - second_weights.astype(dtype)
    weights[outputs, after - lows[outputs // size]] += second_weights
    bounds = zip(starts.tolist(), (lows - span.start).tolist(), (highs - span.start).tolist(), strict=True)
    return [
        _Block(slice(start, start + size), slice(low, high), weights[start : start + size, : high - low])
        for start, low, high in bounds
    ]


def _interpolate(masks: NDArray[Any], rows: _Lines, columns: _Lines, out: NDArray[Any]) -> None:
    """NumPy gathers and blends several times more slowly than it multiplies small matrices."""
    if out.size == 0:
        return
    # Only these two types have a fast matrix product.
    dtype = np.dtype(np.float32 if masks.itemsize <= 4 else np.float64)
    masks = masks[..., _span(rows), _span(columns)].astype(dtype, copy=False)
    (height, width), (new_height, new_width) = masks.shape[-2:], out.shape[-2:]
    # Columns cost more than rows, so they are blended while there are fewest rows.
    is_columns_first = height < new_height
    between = np.empty((height, new_width) if is_columns_first else (new_height, width), dtype)
    # A block of one row skips the rows without taps, but a block of few columns is slow.
    row_blocks = _blocks(rows, between.shape[1], 1, dtype)
    column_blocks = _blocks(columns, between.shape[0], BLOCK_INPUTS, dtype)
    # One mask at a time stays in the processor's cache.
    for index in np.ndindex(masks.shape[:-2]):
        if is_columns_first:
            _blend_columns(masks[index], column_blocks, between)
            _blend_rows(between, row_blocks, out[index])
        else:
            _blend_rows(masks[index], row_blocks, between)
            _blend_columns(between, column_blocks, out[index])


def _blend_rows(mask: NDArray[Any], blocks: list[_Block], out: NDArray[Any]) -> None:
    for outputs, inputs, weights in blocks:
        np.matmul(weights, mask[inputs], out=out[outputs])


def _blend_columns(mask: NDArray[Any], blocks: list[_Block], out: NDArray[Any]) -> None:
    for outputs, inputs, weights in blocks:
        np.matmul(mask[:, inputs], weights.T, out=out[:, outputs])
