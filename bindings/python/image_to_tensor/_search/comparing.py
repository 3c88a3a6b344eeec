"""Decides whether a candidate's tensor equals the function's. The bounds of "equal" are here."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .patterns import Array, Size, name_of
from .queries import Values, convert, is_float_filter

# This allows for float32 operations in another order. Like every distance here, it is in levels of 255.
NORMALIZATION_BOUND = 1e-4


def float_filter_bound(size: Size) -> float:
    """PyTorch and OpenCV hold a pixel's position in float32, so their error grows with the frame."""
    return max(0.01, max(size) / 20_000)


@dataclass(frozen=True)
class Difference:
    """How a recipe's tensor differs from the function's, for one picture."""

    size: Size
    """The picture's width and height."""
    description: str
    share: float = 1.0
    """The fraction of the values that differ."""
    largest: float = math.inf
    """The largest difference, in levels of 255. It is infinite if the shapes differ."""
    mean: float = math.inf
    picture: str = "noise"
    """What the picture shows."""

    @property
    def has_other_shape(self) -> bool:
        return math.isinf(self.largest)

    def __str__(self) -> str:
        return f"at {name_of(self.size)}, on {self.picture}, {self.description}"


@dataclass(frozen=True)
class Comparer:
    parameters: Values
    """Those that all the candidates share, which are all but the geometry and the filter."""
    gains: Array

    def difference(self, candidate: Values, picture: Array, expected: Array) -> Difference | None:
        values = candidate | self.parameters
        size = picture.shape[1], picture.shape[0]
        try:
            found = convert(values, picture)
        except ValueError as error:
            return Difference(size, f"the recipe refuses the frame: {error}")
        if found.shape != expected.shape:
            ours, theirs = (name_of((it.shape[1], it.shape[0])) for it in (found, expected))
            return Difference(size, f"the recipe's tensor is {ours}, and the function's is {theirs}")
        if np.array_equal(found, expected):
            return None

        levels = self._in_levels(np.abs(np.subtract(found, expected, dtype=np.float32)))
        is_float = is_float_filter(values["interpolation"])
        bound = float_filter_bound(size) if is_float else NORMALIZATION_BOUND
        differs = levels > (bound if expected.dtype == np.float32 else 0)
        if expected.dtype == np.float16:
            differs &= self._in_levels(_beyond_rounding(values, picture, expected)) > bound
        count = int(np.count_nonzero(differs))
        if count == 0:
            return None

        largest = float(levels.max())
        row, column = _position(levels, largest)
        # A function that flattens its levels, as a threshold does, has so small a gain that any number can result.
        amount = f"up to {largest:.3g} of 255 levels" if largest < 255.5 else "more than the whole range of levels"
        description = (
            f"{count:,} of {differs.size:,} values differ, by {amount}, "
            f"which is in the tensor's row {row} and column {column}"
        )
        return Difference(size, description, count / differs.size, largest, float(levels.mean()))

    def _in_levels(self, errors: Array) -> Array:
        return np.asarray(errors / self.gains.astype(np.float32))


def half_step(elements: Array) -> Array:
    """How far a value may lie from the element that it was rounded to."""
    if elements.dtype.kind != "f":
        return np.full(elements.shape, 0.5, np.float32)
    return np.asarray(np.spacing(np.abs(elements)).astype(np.float32) / 2)


def _beyond_rounding(values: Values, picture: Array, expected: Array) -> Array:
    """Two values within the bound may lie on either side of a tie, so float16 is judged before its rounding."""
    unrounded = convert(values | {"dtype": "float32"}, picture)
    return np.asarray(np.abs(unrounded - expected) - half_step(expected))


def _position(levels: Array, largest: float) -> tuple[int, int]:
    row = int(levels.max(axis=(1, 2)).argmax())
    return row, int((levels[row] == largest).any(axis=1).argmax())
