"""The rows that map a network's masks and boxes back to the frame. Everyone returns a new array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import cv2
import numpy as np
from image_to_tensor import Engine, Letterbox, Recipe

from . import draw
from .agreement import AnotherJob
from .row import Array, Size
from .timing import Contender, Match, quickest

WAY = "to_source"


@dataclass(frozen=True)
class Row:
    kind: str
    frame: Size
    side: int
    """The tensor's."""
    placement: str
    count: int
    """Of masks, or of each entry's boxes."""
    entries: int
    stride: int
    """How many of the tensor's pixels one of a mask's spans."""
    dtype: str

    @property
    def name(self) -> str:
        source = "of {0}x{0} {1} > {2}x{3}".format(self.side, self.placement, *self.frame)
        if self.kind == "mask":
            return f"mask_to_source {self.count} x {self.dtype} at stride {self.stride} {source}"
        if self.kind == "boxes":
            return f"boxes_to_source {self.count} boxes {source}"
        return f"Tensor.boxes_to_source {self.entries} entries of {self.count} boxes, {self.kind}, {source}"


def draw_row(random: Random) -> Row:
    kind = draw.weighted(random, {"mask": 4, "boxes": 2, "stacked": 1, "numbered": 1})
    masks = draw.weighted(random, {1: 2, random.randint(2, 8): 1})
    return Row(
        kind,
        frame=draw.frame_size(random, "mono8"),
        side=random.choice([256, 320, 512, 640, 1024]),
        placement=random.choice(["top_left", "center"]),
        count=masks if kind == "mask" else draw.log_uniform(random, 1, 8400 if kind == "boxes" else 300),
        entries=1 if kind in ("mask", "boxes") else draw.log_uniform(random, 2, 64),
        stride=random.choice([1, 4]),
        dtype=draw.weighted(random, {"uint8": 3, "bool": 1, "int32": 1, "float32": 2}),
    )


def resize_masks(masks: Array, letterbox: Letterbox, resize: Callable[[Array, Array], object]) -> Array:
    result = np.empty((*masks.shape[:-2], letterbox.source_height, letterbox.source_width), masks.dtype)
    # OpenCV has no bool.
    sources, outs = (masks.view(np.uint8), result.view(np.uint8)) if masks.dtype == bool else (masks, result)
    for mask, out in zip(sources, outs, strict=True) if masks.ndim == 3 else [(sources, outs)]:
        resize(mask, out)
    return result


def masks_by_resize(masks: Array, it: Letterbox) -> Array:
    scale, size = masks.shape[-1] / it.tensor_width, (it.source_width, it.source_height)
    rows = slice(round(it.pad_top * scale), round((it.pad_top + it.content_height) * scale))
    columns = slice(round(it.pad_left * scale), round((it.pad_left + it.content_width) * scale))
    return resize_masks(
        masks, it, lambda mask, out: cv2.resize(mask[rows, columns], size, out, 0, 0, cv2.INTER_NEAREST)
    )


def masks_by_warp(masks: Array, it: Letterbox) -> Array:
    scale, size = masks.shape[-1] / it.tensor_width, (it.source_width, it.source_height)
    x, y = it.scale_x * scale, it.scale_y * scale
    matrix = np.array([[x, 0, it.pad_left * scale + (x - 1) / 2], [0, y, it.pad_top * scale + (y - 1) / 2]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return resize_masks(masks, it, lambda mask, out: cv2.warpAffine(mask, matrix, size, out, flags))


def unmap(boxes: Array, offsets: Array, scales: Array, limits: Array) -> Array:
    result: Array = boxes * scales
    result += offsets
    return np.minimum(np.maximum(result, 0, out=result), limits, out=result)


def terms(letterbox: Letterbox) -> tuple[tuple[float, ...], ...]:
    scale_x, _, x, _, scale_y, y = letterbox.to_source
    return (x, y) * 2, (scale_x, scale_y) * 2, (letterbox.source_width, letterbox.source_height) * 2


def boxes_by_numpy(boxes: Array, letterbox: Letterbox) -> Array:
    return unmap(boxes, *np.array(terms(letterbox)))


def batch_by_numpy(boxes: Array, letterboxes: tuple[Letterbox, ...], entries: Array | None) -> Array:
    table = np.array([terms(it) for it in letterboxes]).swapaxes(0, 1)
    return unmap(boxes, *(table[:, :, None] if entries is None else table[:, entries]))


def mask_contenders(row: Row, letterbox: Letterbox) -> list[Contender]:
    blocks = np.random.default_rng(0).integers(2 if row.dtype == "bool" else 80, size=(row.count, 8, 8))
    block = row.side // row.stride // 8
    masks = blocks.repeat(block, 1).repeat(block, 2).astype(row.dtype).squeeze()
    return [
        Contender(WAY, lambda _: [masks], letterbox.mask_to_source),
        Contender("cv2.resize", lambda _: [masks, letterbox], masks_by_resize),
        Contender("cv2.warpAffine", lambda _: [masks, letterbox], masks_by_warp),
    ]


def box_contenders(row: Row, tensor: Any) -> list[Contender]:
    random, letterboxes = np.random.default_rng(0), tensor.letterboxes
    corners = np.sort(random.uniform(0, row.side, (row.entries, row.count, 2, 2)), axis=2).astype(np.float32)
    boxes = corners.reshape((row.entries, row.count, 4) if row.kind == "stacked" else (-1, 4))
    if row.kind == "boxes":
        ours = Contender(WAY, lambda _: [boxes], letterboxes[0].boxes_to_source)
        return [ours, Contender("NumPy", lambda _: [boxes, letterboxes[0]], boxes_by_numpy)]
    entries = random.integers(row.entries, size=len(boxes)) if row.kind == "numbered" else None
    ours = Contender(WAY, lambda _: [boxes, entries], tensor.boxes_to_source)
    return [ours, Contender("NumPy", lambda _: [boxes, letterboxes, entries], batch_by_numpy)]


@contextmanager
def match(row: Row, budget: float) -> Iterator[Match]:
    width, height = row.frame
    regions = [[0, 0, width - entry % 32, height - entry // 2] for entry in range(row.entries)]
    recipe = Recipe(width=row.side, height=row.side, placement=row.placement, color_order="gray", dtype="uint8")
    tensor = Engine("cpu").convert(recipe, np.zeros((height, width), np.uint8), boxes=regions)
    cv2.ipp.setUseIPP(True)
    ours, *peers = mask_contenders(row, tensor.letterboxes[0]) if row.kind == "mask" else box_contenders(row, tensor)
    peer = quickest(peers, budget)
    found, expected = peer.result(), ours.result()
    # The peers put a mask's edges up to a pixel from ours.
    if found.shape != expected.shape or np.isclose(found.flat[::97], expected.flat[::97], atol=1e-3).mean() < 0.8:
        raise AnotherJob(f"the result of {peer.name} is not ours")
    yield Match([ours], peer)
