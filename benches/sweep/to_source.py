"""The rows that map masks, boxes and points between a tensor and its frame. Everyone returns a new array."""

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
BATCH_KINDS = "stacked", "numbered"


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
    direction: str
    """Either "source" or "tensor". Whole batches go only to the source."""

    @property
    def name(self) -> str:
        arrow = ">" if self.direction == "source" else "<"
        source = "of {0}x{0} {1} {2} {3}x{4}".format(self.side, self.placement, arrow, *self.frame)
        if self.kind == "mask":
            return f"mask_to_{self.direction} {self.count} x {self.dtype} at stride {self.stride} {source}"
        if self.kind not in BATCH_KINDS:
            return f"{self.kind}_to_{self.direction} {self.count} {self.kind} {source}"
        return f"Tensor.boxes_to_source {self.entries} entries of {self.count} boxes, {self.kind}, {source}"


def draw_row(random: Random) -> Row:
    kind = draw.weighted(random, {"mask": 6, "boxes": 3, "points": 1, "oriented_boxes": 1, "stacked": 1, "numbered": 1})
    direction = "source" if kind in BATCH_KINDS else random.choice(["source", "tensor"])
    masks = draw.weighted(random, {1: 2, random.randint(2, 8): 1})
    return Row(
        kind,
        frame=draw.frame_size(random, "mono8"),
        side=random.choice([256, 320, 512, 640, 1024]),
        placement=random.choice(["top_left", "center"]),
        count=masks if kind == "mask" else draw.log_uniform(random, 1, 300 if kind in BATCH_KINDS else 8400),
        entries=draw.log_uniform(random, 2, 64) if kind in BATCH_KINDS else 1,
        stride=random.choice([1, 4]) if direction == "source" else 1,
        dtype=draw.weighted(random, {"uint8": 3, "bool": 1, "int32": 1, "float32": 2}),
        direction=direction,
    )


def filter_of(masks: Array) -> int:
    return cv2.INTER_LINEAR if masks.dtype.kind == "f" else cv2.INTER_NEAREST


def resize_masks(masks: Array, size: Size, resize: Callable[[Array, Array], object]) -> Array:
    result = np.empty((*masks.shape[:-2], size[1], size[0]), masks.dtype)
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
        masks, size, lambda mask, out: cv2.resize(mask[rows, columns], size, out, 0, 0, filter_of(mask))
    )


def masks_by_warp(masks: Array, it: Letterbox) -> Array:
    scale, size = masks.shape[-1] / it.tensor_width, (it.source_width, it.source_height)
    x, y = it.scale_x * scale, it.scale_y * scale
    matrix = np.array([[x, 0, it.pad_left * scale + (x - 1) / 2], [0, y, it.pad_top * scale + (y - 1) / 2]])
    flags = filter_of(masks) | cv2.WARP_INVERSE_MAP
    return resize_masks(masks, size, lambda mask, out: cv2.warpAffine(mask, matrix, size, out, flags))


def masks_into_tensor(masks: Array, it: Letterbox) -> Array:
    rows, columns = (
        slice(it.pad_top, it.pad_top + it.content_height),
        slice(it.pad_left, it.pad_left + it.content_width),
    )

    def resize(mask: Array, out: Array) -> None:
        out[: rows.start] = out[rows.stop :] = out[rows, : columns.start] = out[rows, columns.stop :] = 0
        cv2.resize(mask, (it.content_width, it.content_height), out[rows, columns], 0, 0, filter_of(mask))

    return resize_masks(masks, (it.tensor_width, it.tensor_height), resize)


def unmap(boxes: Array, offsets: Array, scales: Array, limits: Array) -> Array:
    result: Array = boxes * scales
    result += offsets
    return np.minimum(np.maximum(result, 0, out=result), limits, out=result)


def terms(letterbox: Letterbox) -> tuple[tuple[float, ...], ...]:
    scale_x, _, x, _, scale_y, y = letterbox.to_source
    return (x, y) * 2, (scale_x, scale_y) * 2, (letterbox.source_width, letterbox.source_height) * 2


def boxes_by_numpy(boxes: Array, letterbox: Letterbox) -> Array:
    return unmap(boxes, *np.array(terms(letterbox)))


def boxes_into_tensor(boxes: Array, it: Letterbox) -> Array:
    right, bottom = it.pad_left + it.content_width, it.pad_top + it.content_height
    scales, pads, limits = np.array(((it.scale_x, it.scale_y) * 2, (it.pad_left, it.pad_top) * 2, (right, bottom) * 2))
    result: Array = boxes * scales
    result += pads
    return np.minimum(np.maximum(result, pads, out=result), limits, out=result)


def scales_and_offsets(it: Letterbox, direction: str) -> tuple[float, float, float, float]:
    if direction == "tensor":
        return it.scale_x, it.scale_y, it.pad_left, it.pad_top
    scale_x, _, x, _, scale_y, y = it.to_source
    return scale_x, scale_y, x, y


def points_by_numpy(points: Array, letterbox: Letterbox, direction: str) -> Array:
    """Each has a score."""
    scale_x, scale_y, x, y = scales_and_offsets(letterbox, direction)
    result: Array = points * np.array((scale_x, scale_y, 1.0))
    result += np.array((x, y, 0.0))
    return result


def oriented_boxes_by_numpy(boxes: Array, letterbox: Letterbox, direction: str) -> Array:
    """The two scales differ a little, so the sides and the angle follow them, as Detectron2's rotated boxes do."""
    scale_x, scale_y, x, y = scales_and_offsets(letterbox, direction)
    result = boxes.astype(np.float64)
    cos, sin = np.cos(result[:, 4]), np.sin(result[:, 4])
    result[:, 0] = result[:, 0] * scale_x + x
    result[:, 1] = result[:, 1] * scale_y + y
    result[:, 2] *= np.sqrt((scale_x * cos) ** 2 + (scale_y * sin) ** 2)
    result[:, 3] *= np.sqrt((scale_x * sin) ** 2 + (scale_y * cos) ** 2)
    result[:, 4] = np.arctan2(scale_y * sin, scale_x * cos)
    return result


def batch_by_numpy(boxes: Array, letterboxes: tuple[Letterbox, ...], entries: Array | None) -> Array:
    table = np.array([terms(it) for it in letterboxes]).swapaxes(0, 1)
    return unmap(boxes, *(table[:, :, None] if entries is None else table[:, entries]))


def mask_contenders(row: Row, letterbox: Letterbox) -> list[Contender]:
    blocks = np.random.default_rng(0).integers(2 if row.dtype == "bool" else 80, size=(row.count, 8, 8))
    block = row.side // row.stride // 8
    masks = blocks.repeat(block, 1).repeat(block, 2).astype(row.dtype).squeeze()
    if row.direction == "tensor":
        width, height = row.frame
        labels = masks.take(np.arange(height) * row.side // height, -2).take(np.arange(width) * row.side // width, -1)
        ours = Contender(WAY, lambda _: [labels], lambda it: letterbox.mask_to_tensor(it, fill=0))
        return [ours, Contender("cv2.resize", lambda _: [labels, letterbox], masks_into_tensor)]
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
        ours = Contender(WAY, lambda _: [boxes], getattr(letterboxes[0], f"boxes_to_{row.direction}"))
        by_numpy = boxes_by_numpy if row.direction == "source" else boxes_into_tensor
        return [ours, Contender("NumPy", lambda _: [boxes, letterboxes[0]], by_numpy)]
    entries = random.integers(row.entries, size=len(boxes)) if row.kind == "numbered" else None
    ours = Contender(WAY, lambda _: [boxes, entries], tensor.boxes_to_source)
    return [ours, Contender("NumPy", lambda _: [boxes, letterboxes, entries], batch_by_numpy)]


def point_contenders(row: Row, letterbox: Letterbox) -> list[Contender]:
    """For keypoints, or for oriented boxes."""
    limits = (row.side, row.side, 1) if row.kind == "points" else (row.side, row.side, 100, 100, 1.5)
    rows = np.random.default_rng(0).uniform(0, limits, (row.count, len(limits))).astype(np.float32)
    by_numpy = points_by_numpy if row.kind == "points" else oriented_boxes_by_numpy
    ours = Contender(WAY, lambda _: [rows], getattr(letterbox, f"{row.kind}_to_{row.direction}"))
    return [ours, Contender("NumPy", lambda _: [rows, letterbox, row.direction], by_numpy)]


def contenders(row: Row, tensor: Any) -> list[Contender]:
    if row.kind == "mask":
        return mask_contenders(row, tensor.letterboxes[0])
    if row.kind in ("points", "oriented_boxes"):
        return point_contenders(row, tensor.letterboxes[0])
    return box_contenders(row, tensor)


@contextmanager
def match(row: Row, budget: float) -> Iterator[Match]:
    width, height = row.frame
    regions = [[0, 0, width - entry % 32, height - entry // 2] for entry in range(row.entries)]
    recipe = Recipe(width=row.side, height=row.side, placement=row.placement, color_order="gray", dtype="uint8")
    tensor = Engine("cpu").convert(recipe, np.zeros((height, width), np.uint8), boxes=regions)
    cv2.ipp.setUseIPP(True)
    ours, *peers = contenders(row, tensor)
    peer = quickest(peers, budget)
    found, expected = peer.result(), ours.result()
    # The peers put a mask's edges up to a pixel from ours.
    if found.shape != expected.shape or np.isclose(found.flat[::97], expected.flat[::97], atol=1e-3).mean() < 0.8:
        raise AnotherJob(f"the result of {peer.name} is not ours")
    yield Match([ours], peer)
