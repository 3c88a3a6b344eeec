"""OpenCV and Pillow on one thread, and OpenCV feeding PyTorch on the GPU, each written as a careful user would."""

from __future__ import annotations

import functools
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
Result = dict[str, Any]
Convert = Callable[[Array], object]

ROTATED_BYTES = 256 << 20
# As many as we have to feed the GPU.
THREADS = 4
WARM_UP = 3
# This is what torchvision's central crop keeps of a 1080p frame.
CENTRAL_CROP = np.s_[68:1013, 489:1434]
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
GAIN, BIAS = (1 / (255 * STD))[:, None, None], (-MEAN / STD)[:, None, None]
TO_BGR = {"yuyv": cv2.COLOR_YUV2BGR_YUY2, "nv12": cv2.COLOR_YUV2BGR_NV12, "bayer_rggb8": cv2.COLOR_BayerBG2BGR}


@functools.cache
def noise() -> Array:
    return np.random.default_rng(0).integers(0, 2**64, 2 * ROTATED_BYTES // 8, np.uint64).view(np.uint8)


@dataclass
class Workload:
    name: str
    size: tuple[int, int]
    encoding: str
    settings: list[str]
    batch: int
    bytes_read: int

    @property
    def side(self) -> int:
        return 416 if "width:=416" in self.settings else 640

    @property
    def content(self) -> tuple[int, int]:
        if "resize_uint8" in self.settings:
            return 960, 540
        return self.side, self.size[1] * self.side // self.size[0]

    @property
    def channels(self) -> tuple[int, ...]:
        return (0, 1, 2) if "yolox" in self.settings else (2, 1, 0)

    def batches(self) -> Array:
        width, height = self.size
        shapes = {"bgr8": (height, width, 3), "yuyv": (height, width, 2), "nv12": (height * 3 // 2, width)}
        shape = (self.batch, *shapes.get(self.encoding, (height, width)))
        turns = ROTATED_BYTES // math.prod(shape) + 1
        return noise()[: turns * math.prod(shape)].reshape(turns, *shape)

    def padded_tensor(self) -> Array:
        if "resize_uint8" in self.settings:
            return np.zeros((self.batch, 540, 960, 3), np.uint8)
        side = 224 if "torchvision" in self.settings else self.side
        return np.full(
            (self.batch, 3, side, side), 114, np.float16 if "dtype:=float16" in self.settings else np.float32
        )

    def store(self, bgr: Array, entry: Array) -> None:
        """Writes the content into an entry whose padding is already there."""
        if "resize_uint8" in self.settings:
            entry[:] = bgr
            return
        planes = cv2.split(bgr)
        for plane, channel in zip(entry, self.channels, strict=True):
            plane[: len(bgr), : bgr.shape[1]] = planes[channel]
        if "torchvision" in self.settings:
            entry *= GAIN
            entry += BIAS


def percentiles(times: list[float]) -> Result:
    return {"median_us": float(np.median(times)) * 1e6, "p99_us": float(np.percentile(times, 99)) * 1e6}


def measure(convert: Convert, batches: Array, seconds: float = 0.1) -> Result:
    for turn in range(WARM_UP):
        convert(batches[turn % len(batches)])
    times: list[float] = []
    cpu_at_start = time.process_time()
    while len(times) < 10 or sum(times) < seconds:
        batch, start = batches[(WARM_UP + len(times)) % len(batches)], time.perf_counter()
        convert(batch)
        times.append(time.perf_counter() - start)
    return {**percentiles(times), "cpu_us": (time.process_time() - cpu_at_start) / len(times) * 1e6}


def backends(has_gpu: bool) -> list[Literal["cpu", "cuda"]]:
    return ["cpu", "cuda"] if has_gpu else ["cpu"]


def timed(
    path: str, workload: str, calls: Mapping[str, Callable[[], object]], seconds: float = 0.1
) -> Iterator[Result]:
    """A result for each contender, whose call has its own input."""

    def time_of(call: Callable[[], object]) -> Result:
        return measure(lambda _: call(), np.zeros(1), seconds)

    for contender, call in calls.items():
        yield {"path": path, "workload": workload, "contender": contender, **time_of(call)}


def opencv(workload: Workload, with_blob: bool) -> Convert:
    tensor, (width, height) = workload.padded_tensor(), workload.content
    canvas, decoded = (
        np.full((workload.side, workload.side, 3), 114, np.uint8),
        np.empty((*workload.size[::-1], 3), np.uint8),
    )

    def convert(batch: Array) -> Array:
        for frame, entry in zip(batch, tensor, strict=True):
            bgr = cv2.cvtColor(frame, TO_BGR[workload.encoding], decoded) if workload.encoding in TO_BGR else frame
            if "resize_uint8" in workload.settings:
                cv2.resize(bgr, (width, height), entry)
            elif "torchvision" in workload.settings:
                # It has no widening bilinear filter; this is its nearest equivalent.
                workload.store(cv2.resize(bgr[CENTRAL_CROP], (224, 224), interpolation=cv2.INTER_AREA), entry)
            elif with_blob:
                cv2.resize(bgr, (width, height), canvas[:height])
                cv2.dnn.blobFromImage(canvas, swapRB=workload.channels[0] == 2).astype(tensor.dtype, copy=False)
            else:
                workload.store(cv2.resize(bgr, (width, height), canvas[:height]), entry)
        return tensor

    return convert


def pillow(workload: Workload) -> Convert:
    tensor = workload.padded_tensor()
    size, box = (
        ((224, 224), (489.5, 67.5, 1434.7, 1012.5)) if "torchvision" in workload.settings else (workload.content, None)
    )

    def convert(batch: Array) -> None:
        for frame, entry in zip(batch, tensor, strict=True):
            workload.store(np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR, box)), entry)

    return convert


def opencv_and_pytorch(workload: Workload) -> Convert:
    """Resizes into pinned memory, uploads the bytes of each frame while it resizes the next, and casts on the GPU."""
    import torch

    is_torchvision = "torchvision" in workload.settings
    width, height = (224, 224) if is_torchvision else workload.content
    pinned = torch.empty((workload.batch, height, width, 3), dtype=torch.uint8).pin_memory()
    uploaded, tensor = pinned.cuda(), torch.from_numpy(workload.padded_tensor()).cuda()
    places = list(zip(pinned.numpy(), pinned, uploaded, strict=True))
    planes, content = uploaded.permute(0, 3, 1, 2), tensor[:, :, :height]
    gain, bias = torch.from_numpy(GAIN).cuda(), torch.from_numpy(BIAS).cuda()
    decoded = np.empty((*workload.size[::-1], 3), np.uint8)

    def convert(batch: Array) -> None:
        for frame, (resized, source, destination) in zip(batch, places, strict=True):
            bgr = cv2.cvtColor(frame, TO_BGR[workload.encoding], decoded) if workload.encoding in TO_BGR else frame
            if is_torchvision:
                cv2.resize(bgr[CENTRAL_CROP], (width, height), resized, interpolation=cv2.INTER_AREA)
            else:
                cv2.resize(bgr, (width, height), resized)
            destination.copy_(source, non_blocking=True)
        if is_torchvision:
            torch.addcmul(bias, planes.flip(1), gain, out=tensor)
        elif "resize_uint8" not in workload.settings:
            content.copy_(planes.flip(1) if workload.channels[0] == 2 else planes)
        torch.cuda.synchronize()

    return convert


def workloads() -> Iterator[Workload]:
    return (Workload(**it) for it in json.loads(Path(__file__).with_name("workloads.json").read_text()))


def on_cpu() -> Iterator[Result]:
    cv2.setNumThreads(1)
    yield {"fact": "CPU peers", "value": f"OpenCV {cv2.__version__}, Pillow {PIL.__version__}, NumPy {np.__version__}"}
    for workload in workloads():
        batches, row = workload.batches(), {"path": "cpu", "workload": workload.name}
        timings = [measure(opencv(workload, with_blob), batches) for with_blob in (False, True)]
        yield {**row, "contender": "OpenCV", **min(timings, key=lambda timing: timing["median_us"])}
        # Pillow is far behind, and its batches would take a minute.
        if workload.encoding == "bgr8" and workload.batch == 1:
            yield {**row, "contender": "Pillow", **measure(pillow(workload), batches)}


def on_gpu() -> Iterator[Result]:
    import torch

    cv2.setNumThreads(THREADS)
    yield {"fact": "GPU peers", "value": f"OpenCV {cv2.__version__}, PyTorch {torch.__version__}"}
    for workload in workloads():
        timing = measure(opencv_and_pytorch(workload), workload.batches())
        yield {"path": "to device", "workload": workload.name, "contender": "OpenCV, PyTorch", **timing}
