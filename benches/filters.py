"""PyTorch's filters through the wheel, against PyTorch itself, from a frame of bytes."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

import image_to_tensor as itt
import numpy as np
from python_peers import Result, backends, timed

FILTERS: dict[str, dict[str, Any]] = {
    "torch_bilinear": {"mode": "bilinear", "antialias": True},
    "torch_bicubic": {"mode": "bicubic", "antialias": True},
    "torch_bilinear_float": {"mode": "bilinear", "antialias": True},
    "torch_bicubic_float": {"mode": "bicubic", "antialias": True},
    "linear_float": {"mode": "bilinear"},
    "cubic_float": {"mode": "bicubic"},
    "torch_area": {"mode": "area"},
    "nearest_exact": {"mode": "nearest-exact"},
}
# A frame's width and height, and the tensor's side.
SIZES = (320, 240, 384), (1280, 720, 224)


def by_pytorch(frame: Any, name: str, out: Any) -> None:
    """It resizes bytes where it can, which is on the CPU, and from the order in memory that the frame has."""
    import torch

    planes = frame.permute(2, 0, 1)[None]
    takes_bytes = name == "nearest_exact" or (name in ("torch_bilinear", "torch_bicubic") and not frame.is_cuda)
    resized = torch.nn.functional.interpolate(planes if takes_bytes else planes.float(), out.shape[2:], **FILTERS[name])
    torch.div(resized, 255, out=out)
    if frame.is_cuda:
        torch.cuda.synchronize()


def results(has_gpu: bool) -> Iterator[Result]:
    if not importlib.util.find_spec("torch"):
        print("SKIPPED PyTorch's filters: they need PyTorch", file=sys.stderr)
        return
    import torch

    torch.set_num_threads(1)
    for backend in backends(has_gpu):
        engine = itt.Engine(backend=backend, threads=1)
        for name in FILTERS:
            for width, height, side in SIZES:
                recipe = itt.Recipe(resize_mode="stretch", width=side, height=side, interpolation=name, divide_by=255)
                pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
                frame, out = torch.from_numpy(pixels).to(backend), torch.empty((1, 3, side, side), device=backend)
                contenders: dict[str, Callable[[], object]] = {
                    "ours": functools.partial(engine.convert, recipe, frame, encoding="rgb8", out=out),
                    "PyTorch": functools.partial(by_pytorch, frame, name, out),
                }
                yield from timed(f"filters on {backend}", f"{name}, {width}x{height} to {side}", contenders, 0.05)
