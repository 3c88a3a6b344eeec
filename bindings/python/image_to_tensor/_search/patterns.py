"""The test patterns that the function is given, and their sizes. They are the same in every run."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Size: TypeAlias = tuple[int, int]
"""A width and a height."""

# No rule rounds a square's two sides differently, and no model's own size is this prime.
SQUARE = 509, 509
CAMERA_SIZES = [(640, 480), (1280, 720), (1920, 1080), (848, 480), (640, 360), (320, 240), (1280, 1024), (1241, 376)]
LARGEST_CAMERA = 3840, 2160
# They are large and small, wide and tall, so that each limit of a size rule decides at least one.
SURVEY_SIZES = [
    SQUARE,
    (640, 480),
    (1280, 720),
    (563, 601),
    (431, 757),
    (2203, 277),
    (283, 2251),
    (2111, 1031),
    (997, 2087),
    (61, 47),
    (37, 83),
]
MOST_ELONGATED = 8
WHOLE_SIZES = 60
# The ramps keep to the middle levels, which an integer type does not saturate.
RAMP_START, RAMP_SPAN = 64, 128


def flat(size: Size, color: int | tuple[int, int, int]) -> Array:
    return np.full((size[1], size[0], 3), color, np.uint8)


def gray(levels: Array) -> Array:
    return np.repeat(levels.astype(np.uint8)[..., None], 3, axis=2)


def ramp(size: Size, axis: int) -> Array:
    """A grey picture that brightens evenly along x, which is axis 0, or along y."""
    levels = np.rint(RAMP_START + RAMP_SPAN * (np.arange(size[axis]) + 0.5) / size[axis])
    line = gray(levels[None] if axis == 0 else levels[:, None])
    return np.broadcast_to(line, (size[1], size[0], 3))


def noise(size: Size, seed: int = 0) -> Array:
    count = size[0] * size[1] * 3
    words = np.random.PCG64([seed, *size]).random_raw(count // 8 + 1)
    return np.asarray(words).view(np.uint8)[:count].reshape(size[1], size[0], 3)


def blocks(size: Size) -> Array:
    """Sharp edges between full colours make a cubic filter overshoot, which shows whether it is clipped."""
    colors = noise((size[0] // 13 + 1, size[1] // 11 + 1)) // 128 * np.uint8(255)
    return np.asarray(colors.repeat(11, axis=0).repeat(13, axis=1)[: size[1], : size[0]])


def dim(size: Size) -> Array:
    """A dark, tinted scene shows a function that adapts to its picture, as automatic contrast does."""
    return np.asarray(noise(size) // 8 + np.array([40, 20, 0], np.uint8))


def is_reasonable(size: Size) -> bool:
    return min(size) >= 16 and max(size) <= 4096 and max(size) <= MOST_ELONGATED * min(size)


@cache
def random_sizes() -> list[Size]:
    sides = np.random.default_rng(0).integers(24, 900, (120, 2)).tolist()
    return [(width, height) for width, height in sides if is_reasonable((width, height))]


def tie_sizes(lengths: list[int], multiple: int) -> list[Size]:
    """Sizes that a rule with these lengths scales by 1 or 1/2, so that the other side lands on or near a tie."""
    sizes = []
    for length in lengths:
        for side in length, 2 * length, length + 1:
            for aspect in 0.3, 0.75, 1.4:
                steps = int(side * aspect) // multiple
                for other in range(steps * multiple, (steps + 4) * multiple, multiple):
                    sizes += [(side, other), (other, side)]
    return [size for size in sizes if is_reasonable(size)]


def whole_sizes(lengths: list[int]) -> list[Size]:
    """Sizes that scale to whole pixels on paper, so that the last bit of a float decides how they are rounded."""
    chance = np.random.default_rng(0)
    sizes = []
    for length in lengths:
        # The other side's result shares a large factor with the length, or only huge pictures would have that shape.
        others = [it for it in range(length // 3, 2 * length) if length // math.gcd(length, it) <= 64]
        for other in chance.choice(others, WHOLE_SIZES).tolist():
            common = math.gcd(length, other)
            steps = length // common, other // common
            factor = int(chance.integers(200, 1000)) // max(steps)
            size = steps[0] * factor, steps[1] * factor
            sizes += [size, size[::-1]]
    return [size for size in sizes if is_reasonable(size)]


def name_of(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
