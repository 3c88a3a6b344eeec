"""Depth, RGB-D and thermal frames through the wheel, against OpenCV on the CPU and PyTorch on the GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import image_to_tensor as itt
import numpy as np
from python_peers import Result, backends, timed

from support import depths, lenses

STRETCHED = {"resize_mode": "stretch", "width": 640, "height": 384}
SIZE = 640, 384
# A workload's recipe, its frames, and the peer that writes the same tensor.
Workload = tuple[itt.Recipe, list[Any], Callable[[Any], object]]


def resize_depth(depth: Any, resized: Any, out: Any) -> None:
    cv2.resize(depth, SIZE, resized, 0, 0, cv2.INTER_NEAREST)
    np.multiply(resized, np.float32(0.001), out=out)


def on_cpu(color: Any, depth: Any, thermal: Any) -> dict[str, Workload]:
    small_depth, small_color = np.empty(SIZE[::-1], np.uint16), np.empty((*SIZE[::-1], 3), np.uint8)
    info, rectified, levels = lenses.camera_info(*depth.shape[::-1]), depth.copy(), thermal.astype(np.float32)
    matrices = info.k.reshape(3, 3), np.array(info.d), info.r.reshape(3, 3), info.p.reshape(3, 4)
    positions = cv2.initUndistortRectifyMap(*matrices, depth.shape[::-1], cv2.CV_32FC1)
    nearest, _ = cv2.convertMaps(*positions, cv2.CV_16SC2, nninterpolation=True)
    message, _ = depths.compressed_depth(depth)

    def rectify(out: Any) -> None:
        cv2.remap(depth, nearest, None, cv2.INTER_NEAREST, rectified)
        resize_depth(rectified, small_depth, out[0, 0])

    def decode(out: Any) -> None:
        resize_depth(
            cv2.imdecode(np.frombuffer(message.data, np.uint8)[12:], cv2.IMREAD_UNCHANGED), small_depth, out[0, 0]
        )

    def rgb_d(out: Any) -> None:
        planes = out[0] if out.shape[1] == 4 else out[0].transpose(2, 0, 1)
        np.divide(cv2.resize(color, SIZE, small_color).transpose(2, 0, 1), np.float32(255), out=planes[:3])
        resize_depth(depth, small_depth, planes[3])

    def stretch_levels(out: Any) -> None:
        low, high = np.percentile(thermal, [1, 99], method="lower").tolist()
        cv2.addWeighted(thermal, 255 / (high - low), thermal, 0, -low * 255 / (high - low), levels, cv2.CV_32F)
        cv2.resize(np.clip(levels, 0, 255, out=levels), SIZE, out[0, 0])

    alone = itt.Recipe(**STRETCHED, input_encoding="depth16")
    return {
        "depth": (alone, [depth], lambda out: resize_depth(depth, small_depth, out[0, 0])),
        "depth, rectified": (itt.Recipe(**alone.values | {"rectify": True}), [depth], rectify),
        "compressedDepth": (alone, [message], decode),
        "RGB-D": (stacked(), [color, depth], rgb_d),
        "RGB-D, channels last": (stacked(layout="nhwc"), [color, depth], rgb_d),
        "thermal": (by_percentiles(), [thermal], stretch_levels),
    }


def on_gpu(color: Any, depth: Any, thermal: Any) -> dict[str, Workload]:
    """The frames start on the host."""
    import torch
    from torch.nn.functional import interpolate

    def planes(frame: Any) -> Any:
        # PyTorch has few operations on unsigned 16-bit numbers, and these samples fit signed ones.
        on_device = torch.from_numpy(frame.view(np.int16) if frame.ndim == 2 else frame).cuda()
        return (on_device[None] if frame.ndim == 2 else on_device.permute(2, 0, 1))[None].float()

    def metres(out: Any) -> None:
        torch.mul(interpolate(planes(depth), SIZE[::-1]), 0.001, out=out[:, -1:])
        torch.cuda.synchronize()

    def rgb_d(out: Any) -> None:
        torch.div(interpolate(planes(color), SIZE[::-1], mode="bilinear"), 255, out=out[:, :3])
        metres(out)

    def stretch_levels(out: Any) -> None:
        samples = planes(thermal)
        low, high = torch.quantile(samples, fractions, interpolation="lower")
        out.copy_(interpolate(((samples - low) * (255 / (high - low))).clamp(0, 255), SIZE[::-1], mode="bilinear"))
        torch.cuda.synchronize()

    fractions = torch.tensor([0.01, 0.99], device="cuda")
    return {
        "depth": (itt.Recipe(**STRETCHED, input_encoding="depth16"), [depth], metres),
        "RGB-D": (stacked(), [color, depth], rgb_d),
        "thermal": (by_percentiles(), [thermal], stretch_levels),
    }


def stacked(**settings: object) -> itt.Recipe:
    encodings = {"camera0.input_encoding": "rgb8", "camera1.input_encoding": "depth16"}
    return itt.Recipe(**STRETCHED, **encodings, **settings, image_topics=["a", "b"], stack="channels", divide_by=255)


def by_percentiles() -> itt.Recipe:
    return itt.Recipe(**STRETCHED, input_percentiles=[1, 99], color_order="gray")


def results(has_gpu: bool) -> Iterator[Result]:
    cv2.setNumThreads(1)
    rgb, millimetres = depths.motorcycle()
    for size in (424, 240), (848, 480), (1280, 720):
        color, depth = cv2.resize(rgb, size), cv2.resize(millimetres, size, None, 0, 0, cv2.INTER_NEAREST)
        thermal = color[..., 1].astype(np.uint16) * 7 + 29000
        info = itt.Calibration(lenses.camera_info(*size))
        for backend in backends(has_gpu):
            engine = itt.Engine(backend=backend, threads=1)
            for name, (recipe, frames, peer) in (on_cpu if backend == "cpu" else on_gpu)(color, depth, thermal).items():
                ours = functools.partial(
                    engine.convert, recipe, frames, camera_info=info if "rectified" in name else None
                )
                expected = ours().numpy()
                out: Any = np.empty_like(expected)
                if backend == "cuda":
                    import torch

                    out = torch.from_numpy(out).cuda()
                peer(out)
                if np.abs(np.array(out.tolist()) - expected).mean() > 0.01:
                    raise RuntimeError(f"the peer's result for {name} is not ours")
                contenders: dict[str, Callable[[], object]] = {"ours": functools.partial(ours, out=out)}
                contenders["OpenCV" if backend == "cpu" else "PyTorch"] = functools.partial(peer, out)
                yield from timed(f"depth on {backend}", f"{name}, {size[0]}x{size[1]}", contenders, 0.05)
