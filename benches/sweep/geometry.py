"""The geometry that a peer's user works out: which regions of a frame there are, and where each lies in its entry."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from .row import Array, Row, Size

Region = tuple[slice, slice]
"""Rows and columns."""
WHOLE = slice(None), slice(None)
TILE_OVERLAP = 0.2


class Placement(NamedTuple):
    resized: Size
    kept: Region
    """What the central crop leaves of the resized image."""
    content: Region
    """Where that lies in the entry."""


def region(x: int, y: int, width: int, height: int) -> Region:
    return slice(y, y + height), slice(x, x + width)


def fixed_regions(row: Row) -> list[Region]:
    if row["tile_size"]:
        columns, rows = map(_tile_starts, row.size, row["tile_size"])
        return [region(x, y, *row["tile_size"]) for y in rows for x in columns]
    return [region(*row["crop"]) if row["crop"] else WHOLE]


def _tile_starts(length: int, tile: int) -> list[int]:
    return [*range(0, length - tile, tile - int(tile * TILE_OVERLAP)), length - tile]


def box_regions(boxes: Array) -> list[Region]:
    return [(slice(y1, y2), slice(x1, x2)) for x1, y1, x2, y2 in boxes.astype(int).tolist()]


def region_size(row: Row) -> Size:
    """That of each fixed region, once it has been rotated."""
    width, height = row["tile_size"] or (row["crop"] or row.size)[-2:]
    return (height, width) if row["rotate"] in (90, 270) else (width, height)


def placer(row: Row, entry: Size) -> Callable[[int, int], Placement]:
    """From a region's width and height to its placement. Only a new size is worked out."""
    entry_width, entry_height = entry
    is_centred, edge = row["placement"] == "center", row["shortest_edge"]

    def letterbox(width: int, height: int) -> Placement:
        scale = min(entry_width / width, entry_height / height)
        width, height = int(width * scale), int(height * scale)
        x, y = ((entry_width - width) // 2, (entry_height - height) // 2) if is_centred else (0, 0)
        return Placement((width, height), WHOLE, region(x, y, width, height))

    def central_crop(width: int, height: int) -> Placement:
        width, height = (edge, edge * height // width) if width < height else (edge * width // height, edge)
        x, y = round((width - entry_width) / 2), round((height - entry_height) / 2)
        return Placement((width, height), region(x, y, entry_width, entry_height), WHOLE)

    filling = Placement(entry, WHOLE, WHOLE)
    modes = {"letterbox": letterbox, "shortest_edge": central_crop}
    return functools.lru_cache(1)(modes.get(row["resize_mode"], lambda width, height: filling))
