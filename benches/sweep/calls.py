"""The frames and boxes of a row's calls."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from . import encodings
from .row import Array, Row

POOL_BYTES = 256 << 20
# So many frames take turns, if the pool holds them. Large ones then never come from a cache.
FRAMES = 16
# New sizes and boxes come round again after so many calls.
TURNS = 1024


@functools.cache
def noise(dtype: np.dtype[Any], largest: int) -> Array:
    """The pool that frames are sliced from."""
    if dtype == np.uint8:
        return np.random.default_rng(0).integers(0, 2**64, POOL_BYTES // 8, np.uint64).view(np.uint8)
    samples = noise(np.dtype(np.uint8), 255).view(np.uint16)
    if dtype == np.uint16:
        return samples & np.uint16(largest)
    return samples[: POOL_BYTES // 4] * np.float32(largest / 65535)


class Calls:
    """A turn decides a call's size and boxes. Its pixels are always the next in the pool, whoever asks."""

    def __init__(self, row: Row, pool: Any) -> None:
        """The pool is a NumPy array or a PyTorch tensor."""
        self.row, self.pool = row, pool
        random, step = np.random.default_rng(row.size), encodings.size_step(row.encoding)
        shares = random.uniform(0.8 if row.has_new_sizes else 1, 1, (TURNS, 2))
        self.sizes = (shares * row.size).astype(int) // step * step
        sides = np.maximum(
            8, np.exp(random.uniform(-3.5, -1.2, (TURNS, row.boxes, 1))) * math.sqrt(math.prod(row.size))
        )
        sides = sides * random.uniform(0.6, 1.6, (TURNS, row.boxes, 2))
        corners = random.random(sides.shape) * (row.size - sides)
        self.boxes = np.concatenate([corners, corners + sides], axis=2).round().astype(np.float32)
        samples = row.batch * math.prod(encodings.shape(row.encoding, *row.size))
        # Each frame is aligned as an allocation of its own would be.
        self.starts = range(0, len(pool) - samples, -(-samples // 256) * 256)[:FRAMES]
        self.rewind()

    def rewind(self) -> None:
        self._starts = itertools.cycle(self.starts)

    def __call__(self, turn: int) -> tuple[Any, Array | None]:
        """The frames as (batch, rows, width, channels), whatever their order in memory, and the boxes."""
        row, start = self.row, next(self._starts)
        rows, width, channels = encodings.shape(row.encoding, *self.sizes[turn % TURNS].tolist())
        samples = self.pool[start : start + row.batch * rows * width * channels]
        if row.is_channels_first:
            frames = samples.reshape(row.batch, channels, rows, width).swapaxes(1, 2).swapaxes(2, 3)
        else:
            frames = samples.reshape(row.batch, rows, width, channels)
        return frames, self.boxes[turn % TURNS] if row.boxes else None
