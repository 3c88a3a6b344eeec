"""Draws rows from a seed. Every value turns up, and the usual ones most often."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from random import Random
from typing import Any, TypeVar

from . import encodings
from .geometry import fixed_regions
from .row import Row, Size

Value = TypeVar("Value")

ENCODINGS = dict.fromkeys(encodings.ALL, 1) | {"bgr8": 10, "rgb8": 6, "mono8": 3, "nv12": 3, "yuyv": 2}
FILTERS = {
    "linear": 8,
    "pillow_bilinear": 3,
    "pillow_bicubic": 2,
    "linear_float": 2,
    "cubic": 2,
    "area": 2,
    "nearest": 1,
    "nearest_float32": 1,
    "pillow_nearest": 1,
}
KINDS = {"one frame": 11, "batch": 3, "boxes": 2, "new sizes": 2, "tiles": 2}
FIXED_SIZE_MODES = {"letterbox": 6, "stretch": 6, "shortest_edge": 2}
MODES = FIXED_SIZE_MODES | {"none": 4, "within_edges": 1, "nearest_scale": 1}
CAMERAS = [
    *[(320, 240), (640, 480), (752, 480), (848, 480), (1280, 720), (1280, 1024), (1440, 1080)],
    *[(1920, 1080), (1920, 1200), (1936, 1216), (2448, 2048), (2560, 1440), (3840, 2160)],
]
NETWORK_SIDES = [96, 128, 224, 256, 300, 320, 384, 416, 512, 640, 1024]
# These bound the work of one call.
MOST_FRAME_PIXELS, MOST_FRAME_BYTES, MOST_RESIZED_PIXELS = 3840 * 2160, 100_000_000, 3_000_000

BOX_SETTINGS = {"resize_mode": "stretch", "width": 224, "height": 224, "divide_by": 255}
SMALL_SETTINGS = BOX_SETTINGS | {"width": 64, "height": 64}
FIXED_GPU_ROWS = [
    Row("rgb8", (1920, 1080), BOX_SETTINGS, boxes=40, memory="gpu"),
    Row("rgb8", (1920, 1080), BOX_SETTINGS, boxes=200, memory="gpu"),
    Row("rgb8", (1920, 1080), {"width": 640, "height": 640, "divide_by": 255}, memory="gpu"),
    Row("rgb8", (96, 96), SMALL_SETTINGS, batch=256, memory="gpu"),
    Row("rgb8", (640, 480), BOX_SETTINGS, batch=64, memory="gpu", is_channels_first=True),
    Row("rgb8", (640, 480), BOX_SETTINGS, batch=64, memory="gpu"),
]


def generators(seed: int, first_number: int, count: int) -> list[tuple[int, Random]]:
    """Each row has its own, so that it is the same however many are drawn."""
    return [(number, Random(f"{seed} {number}")) for number in range(first_number, first_number + count)]


def weighted(random: Random, weights: Mapping[Value, int]) -> Value:
    return random.choices(list(weights), list(weights.values()))[0]


def log_uniform(random: Random, low: int, high: int) -> int:
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def draw_row(random: Random, is_for_gpu: bool = False) -> Row:
    """The GPU gets the CPU's rows, but for where their frames are."""
    encoding, kind = weighted(random, ENCODINGS), weighted(random, KINDS)
    settings = _levels(random, encoding) | _elements(random)
    has_three_channels = encodings.shape(encoding, 2, 2)[2] == 3
    row = Row(
        encoding,
        (0, 0),
        has_new_sizes=kind == "new sizes",
        is_rectified=kind != "new sizes" and random.random() < 0.08,
        is_channels_first=has_three_channels and random.random() < 0.2,
    )
    mode = weighted(random, FIXED_SIZE_MODES if kind in ("boxes", "new sizes") else MODES)
    if mode != "none":
        settings["interpolation"] = weighted(random, FILTERS)
    while True:
        size = frame_size(random, encoding)
        row = replace(
            row,
            size=size,
            settings=settings | _resizing(random, mode) | _regions(random, kind, size),
            batch=log_uniform(random, 2, 128) if kind == "batch" else 1,
            boxes=log_uniform(random, 2, 200) if kind == "boxes" else 0,
        )
        if _is_bounded(row):
            break
    return replace(row, memory=weighted(random, {"ordinary": 2, "pinned": 1, "gpu": 3})) if is_for_gpu else row


def frame_size(random: Random, encoding: str) -> Size:
    if random.random() < 0.45:
        return random.choice(CAMERAS)
    width, step = log_uniform(random, 64, 3840), encodings.size_step(encoding)
    height = max(64, round(width * random.uniform(0.5, 1.4)))
    return width // step * step, height // step * step


def _levels(random: Random, encoding: str) -> dict[str, Any]:
    choices: dict[str, list[dict[str, Any]]] = {
        "uint8": [{}],
        "uint16": [{"input_bits": 12}, {"input_bits": 16}, {"input_range": [500, 3500]}],
        "float32": [{}, {"input_range": [0, 1]}],
    }
    return random.choice(choices[encodings.sample_type(encoding).name])


def _elements(random: Random) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "color_order": weighted(random, {"rgb": 6, "bgr": 3, "gray": 1}),
        "dtype": weighted(random, {"float32": 5, "float16": 2, "uint8": 2, "int8": 1}),
        "layout": weighted(random, {"nchw": 2, "nhwc": 1}),
    }
    is_integer, channels = "int" in settings["dtype"], 1 if settings["color_order"] == "gray" else 3
    normalisation = weighted(random, {"none": 4 if is_integer else 1, "divided": 1, "standardised": 1})
    scale, zero_point = 1.0, 0
    if normalisation != "none":
        settings["divide_by"], scale = 255, 1 / 255
    if normalisation == "standardised":
        settings |= {"mean": [0.485, 0.456, 0.406][:channels], "std": [0.229, 0.224, 0.225][:channels]}
        scale, zero_point = 0.02, 114
    if is_integer:
        settings |= {"quant_scale": scale, "quant_zero_point": zero_point - 128 * (settings["dtype"] == "int8")}
    return settings


def _resizing(random: Random, mode: str) -> dict[str, Any]:
    width = height = random.choice(NETWORK_SIDES)
    if random.random() < 0.35:
        width = log_uniform(random, 32, 1333)
        height = round(width * random.uniform(0.5, 1.5))
    size = {"width": width, "height": height}
    settings: dict[str, dict[str, Any]] = {
        "letterbox": size | {"placement": random.choice(["top_left", "center"])},
        "shortest_edge": size | {"shortest_edge": max(width, height) * 8 // 7, "center_crop": True},
        "within_edges": {"shortest_edge": width, "longest_edge": width * 5 // 3},
        "none": {},
    }
    return {"resize_mode": mode, **settings.get(mode, size)}


def _regions(random: Random, kind: str, size: Size) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if kind == "tiles":
        settings["tile_size"] = [round(min(size) * random.uniform(0.25, 0.7))] * 2
    elif kind in ("one frame", "batch"):
        if random.random() < 0.1:
            width, height = (round(side * random.uniform(0.4, 0.9)) for side in size)
            settings["crop"] = [random.randrange(size[0] - width), random.randrange(size[1] - height), width, height]
        if random.random() < 0.08:
            settings["rotate"] = random.choice([90, 180, 270])
        if random.random() < 0.08:
            settings["flip"] = random.choice(["horizontal", "vertical"])
    return settings


def _is_bounded(row: Row) -> bool:
    entries = row.batch * (row.boxes or len(fixed_regions(row)))
    entry_pixels = (row["width"] or row["shortest_edge"] or 0) * (row["height"] or row["longest_edge"] or 0)
    frame_bytes = math.prod(encodings.shape(row.encoding, *row.size)) * row.sample_type.itemsize
    return (
        row.batch * math.prod(row.size) <= MOST_FRAME_PIXELS
        and row.batch * frame_bytes <= MOST_FRAME_BYTES
        and entries * entry_pixels <= MOST_RESIZED_PIXELS
        and entries <= 256
    )
