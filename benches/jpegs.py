"""JPEG files as cameras send them, and the wheel against OpenCV and torchvision on those."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import image_to_tensor as itt
import numpy as np
import skimage.data
from python_peers import Array, Result, timed

VGA, HD, FULL_HD, UHD = (640, 480), (1280, 720), (1920, 1080), (3840, 2160)
SAMPLINGS = {"420": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, "422": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422}


def tiled(rgb: Array, size: tuple[int, int], shift: int = 0) -> Array:
    """A photograph is repeated, not enlarged, so that the frame has its detail throughout."""
    rows, columns = (np.arange(side) + shift for side in reversed(size))
    return rgb[..., ::-1].take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")


def encode(bgr: Array, sampling: str, quality: int, *options: int) -> bytes:
    usual = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, SAMPLINGS[sampling]
    return cv2.imencode(".jpg", bgr, [*usual, *options])[1].tobytes()


@functools.cache
def files() -> dict[str, bytes]:
    """By the names of their rows. The first is the headline."""
    rng, motorcycle = np.random.default_rng(0), skimage.data.stereo_motorcycle()[0]
    scene, rocket = tiled(motorcycle, FULL_HD), skimage.data.rocket()
    white = np.vstack([np.full_like(scene[:720], 255), scene[720:]])
    noisy = np.clip(scene + rng.normal(0, 20, scene.shape), 0, 255).astype(np.uint8)
    named = {
        "1080p 420": encode(scene, "420", 80),
        "1080p 422, quality 95": encode(tiled(rocket, FULL_HD), "422", 95),
        "1080p 422, restart markers": encode(scene, "422", 80, cv2.IMWRITE_JPEG_RST_INTERVAL, 120),
        "1080p, two thirds white, optimised": encode(white, "420", 80, cv2.IMWRITE_JPEG_OPTIMIZE, 1),
        "1080p, very noisy, quality 95": encode(noisy, "420", 95),
        "VGA 422": encode(tiled(motorcycle, VGA), "422", 80),
        "VGA 420, dark": encode(tiled(rocket, VGA) // 3, "420", 80),
        "VGA, pure noise, quality 100": encode(rng.integers(0, 256, (*VGA[::-1], 3), np.uint8), "420", 100),
        "720p 422": encode(tiled(skimage.data.hubble_deep_field(), HD), "422", 80),
        "4K 420": encode(tiled(motorcycle, UHD), "420", 80),
    }
    return {f"{name}, {len(file) // 1000} KB": file for name, file in named.items()}


def with_opencv(file: bytes, tensor: Array) -> Callable[[], None]:
    data = np.frombuffer(file, np.uint8)
    height, width = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)).shape[:2]
    scale = min(tensor.shape[3] / width, tensor.shape[2] / height)
    resized = np.empty((int(height * scale), int(width * scale), 3), np.uint8)

    def convert() -> None:
        cv2.resize(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), resized.shape[1::-1], resized)
        for plane, channel in zip(tensor[0], reversed(cv2.split(resized)), strict=True):
            plane[: channel.shape[0], : channel.shape[1]] = channel

    return convert


def on_cpu() -> Iterator[Result]:
    cv2.setNumThreads(1)
    engine, recipe = itt.Engine(backend="cpu", threads=1), itt.Recipe(width=640, height=384)
    tensor = np.empty((1, 3, 384, 640), np.float32)
    for name, file in files().items():
        ours = functools.partial(engine.convert, recipe, file, out=tensor)
        yield from timed("jpeg on the cpu", name, {"ours": ours, "OpenCV": with_opencv(file, tensor)})


def on_gpu() -> Iterator[Result]:
    import torch
    from torchvision.io import decode_jpeg

    def until_done(work: Callable[..., object], *arguments: Any, **options: Any) -> Callable[[], object]:
        return lambda: (work(*arguments, **options), torch.cuda.synchronize())

    engine, recipe, rgb = itt.Engine(backend="cuda"), itt.Recipe(), skimage.data.stereo_motorcycle()[0]
    batches = {
        "one 1080p file": [next(iter(files().values()))],
        "32 VGA files": [encode(tiled(rgb, VGA, 7 * number), "422", 80) for number in range(32)],
    }
    for name, batch in batches.items():
        out = torch.empty((len(batch), 3, 640, 640), device="cuda")
        tensors = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in batch]
        contenders = {
            "ours": until_done(engine.convert, recipe, batch, out=out),
            "decode_jpeg alone": until_done(decode_jpeg, tensors, device="cuda"),
        }
        yield from timed("jpeg through the wheel", name, contenders)
