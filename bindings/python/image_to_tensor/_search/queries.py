"""Asks the engine what a candidate does, so that the search has no copy of its geometry or its filters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _native
from .._engine import Engine
from .._recipe import Recipe, _as_overrides
from .patterns import Array, Size

Values: TypeAlias = dict[str, Any]
"""Some of a recipe's parameters."""

# Geometry does not depend on these, and they make the cheapest tensor.
CHEAPEST = {"interpolation": "nearest", "color_order": "gray", "dtype": "uint8"}


class Geometry(NamedTuple):
    """Where a frame goes. Two rules that give the same one give the same tensor."""

    tensor: Size
    content: Size
    padding: Size
    """The columns and rows before the content."""
    resized: Size
    """The size before any crop."""
    to_source: tuple[float, ...]


class Rule:
    """The parameters that decide a recipe's geometry."""

    def __init__(self, values: Values, recipe: Recipe) -> None:
        self.values = values
        self._recipe = recipe
        self._geometries: dict[Size, Geometry | None] = {}

    @classmethod
    def of(cls, values: Values) -> Rule | None:
        """None if the values are invalid, or if one has no effect, so that a simpler rule does the same."""
        try:
            native, warnings = _native.Recipe.load(_as_overrides(values | CHEAPEST))
        except ValueError:
            return None
        return None if warnings else cls(values, Recipe._of(native))

    @property
    def lengths(self) -> list[int]:
        """The lengths that it may bring a side to."""
        names = "width", "height", "shortest_edge", "longest_edge"
        return sorted({self.values.get(name, 0) for name in names} - {0})

    def geometry(self, size: Size) -> Geometry | None:
        """None if the engine refuses a frame of this size."""
        if size not in self._geometries:
            self._geometries[size] = self._ask_engine(size)
        return self._geometries[size]

    def _ask_engine(self, size: Size) -> Geometry | None:
        try:
            box = _engine().convert(self._recipe, np.empty(size[::-1], np.uint8), encoding="mono8").letterboxes[0]
        except ValueError:
            return None
        is_transposed = box.to_source[0] == 0
        width, height = size[::-1] if is_transposed else size
        return Geometry(
            tensor=(box.tensor_width, box.tensor_height),
            content=(box.content_width, box.content_height),
            padding=(box.pad_left, box.pad_top),
            resized=(round(width * box.scale_x), round(height * box.scale_y)),
            to_source=box.to_source,
        )


@cache
def choices(name: str) -> list[str]:
    """The values of a choice parameter, with the default first so that it wins a draw."""
    return sorted(_native.Recipe.choices(name), key=lambda value: value != defaults()[name])


def combinations(**options: Any) -> Iterator[Values]:
    """Each way to give every keyword one of the values that it lists."""
    return (dict(zip(options, values, strict=True)) for values in product(*options.values()))


@cache
def defaults() -> Values:
    return Recipe().values


def recipe_of(values: Values) -> Recipe:
    """It gives no warnings, since the user did not write these values."""
    return Recipe._of(_native.Recipe.load(_as_overrides(values))[0])


def convert(values: Values, picture: Array) -> Array:
    """The tensor, with the shape (height, width, channels)."""
    entry: Array = np.asarray(_engine().convert(recipe_of(values), picture, encoding="rgb8"))[0]
    return entry if values.get("layout") == "nhwc" else entry.transpose(1, 2, 0)


@cache
def is_float_filter(interpolation: str) -> bool:
    """Whether it gives values between the 8-bit levels."""
    picture = np.arange(7 * 7 * 3, dtype=np.uint8).reshape(7, 7, 3) ** 2
    resized = convert({"resize_mode": "stretch", "width": 3, "height": 3, "interpolation": interpolation}, picture)
    return bool((resized % 1).any())


@cache
def _engine() -> Engine:
    return Engine(backend="cpu")
