"""A row's job in PyTorch and torchvision, as a careful user would write it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torchvision.ops import roi_align

from . import encodings, geometry, lens, opencv_peer
from .calls import Calls
from .geometry import WHOLE, Region
from .opencv_steps import BT601, BT601_BIAS
from .opencv_store import is_identity
from .row import DEFAULTS, PAD_VALUE, Array, Row
from .timing import Contender

Tensor = Any
Step = Callable[[Tensor], Tensor]
"""From and to (batch, channels, height, width), in any order in memory."""

FILTERS: dict[str, dict[str, Any]] = {
    "linear": {"mode": "bilinear"},
    "linear_float": {"mode": "bilinear"},
    "cubic": {"mode": "bicubic"},
    "area": {"mode": "area"},
    "nearest": {"mode": "nearest"},
    "nearest_float32": {"mode": "nearest"},
    "pillow_nearest": {"mode": "nearest-exact"},
    "pillow_bilinear": {"mode": "bilinear", "antialias": True},
    "pillow_bicubic": {"mode": "bicubic", "antialias": True},
}
# The filters that roi_align has, by its sampling ratio.
SAMPLING_RATIOS = {"linear": 1, "linear_float": 1, "area": -1}
LUMA = {"R": 0.299, "G": 0.587, "B": 0.114}


def to_float(images: Tensor) -> Tensor:
    return images.to(torch.float32, memory_format=torch.contiguous_format)


def per_channel(values: Any, device: Any, axes: int = 2) -> Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32, device=device).reshape(-1, *[1] * axes)


def to_gray(order: str, device: Any) -> Step:
    weights = per_channel([LUMA[it] for it in order], device)
    return lambda images: (images * weights).sum(1, keepdim=True)


def yuv_planes(encoding: str, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    batch, rows, width, _ = frames.shape
    if encoding in encodings.YUV_422:
        luma = 0 if "yuy" in encoding else 1
        return frames[..., luma], frames[:, :, 0::2, 1 - luma], frames[:, :, 1::2, 1 - luma]
    height = rows // 3 if encoding == "nv24" else rows * 2 // 3
    if encoding in ("i420", "yv12"):
        u, v = frames[:, height:].reshape(batch, 2, height // 2, width // 2).unbind(1)
    else:
        u, v = frames[:, height:].reshape(batch, height if encoding == "nv24" else height // 2, -1, 2).unbind(3)
    return (frames[:, :height, :, 0], v, u) if encoding in ("nv21", "yv12") else (frames[:, :height, :, 0], u, v)


def yuv_decoder(encoding: str, order: str, device: Any) -> Step:
    channels = ["RGB".index(it) for it in order]
    from_u, from_v, bias = (per_channel(it[channels], device) for it in (BT601[:, 1], BT601[:, 2], BT601_BIAS))

    def decode(frames: Tensor) -> Tensor:
        y, u, v = yuv_planes(encoding, frames)
        (batch, height, width), (_, rows, columns) = y.shape, u.shape
        chroma = torch.addcmul(bias, u[:, None], from_u).addcmul_(v[:, None], from_v)
        luma = y.clamp(min=16).reshape(batch, 1, rows, height // rows, columns, width // columns)
        pixels = torch.add(chroma[:, :, :, None, :, None], luma, alpha=float(BT601[0, 0]))
        return pixels.clamp_(0, 255).reshape(batch, 3, height, width)

    return decode


def demosaicer(row: Row, order: str, device: Any) -> Step:
    cell = np.array([[it == colour for it in encodings.pattern(row.encoding)] for colour in order]).reshape(3, 2, 2)
    masks = torch.tensor(cell, dtype=torch.float32, device=device).repeat(1, row.size[1] // 2 + 1, row.size[0] // 2 + 1)
    green, others = [[0, 1, 0], [1, 4, 1], [0, 1, 0]], [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    kernels = torch.tensor([[others], [green], [others]], device=device) / 4

    def demosaic(frames: Tensor) -> Tensor:
        _, height, width, _ = frames.shape
        return F.conv2d(frames[:, None, :, :, 0].float() * masks[:, :height, :width], kernels, padding=1, groups=3)

    return demosaic


def rectifier(row: Row, device: Any) -> Step:
    pixels = np.stack(lens.maps(row.size, cv2.CV_32FC1), axis=2)
    grid = torch.from_numpy(((2 * pixels + 1) / row.size - 1).astype(np.float32)).to(device)
    grid = grid.expand(row.batch, -1, -1, -1)
    return lambda images: F.grid_sample(images.float(), grid, align_corners=False)


def storer(row: Row, order: str, levels: tuple[float, float], tensor: Tensor, content: Region) -> Step:
    """Pads the tensor now. The step reorders, normalises and casts images into the rest."""
    entries = tensor if row["layout"] == "nchw" else tensor.permute(0, 3, 1, 2)
    entries.copy_(per_channel(row.padding(), tensor.device))
    out, wanted = entries[:, :, content[0], content[1]], row["color_order"].upper()
    is_plain = is_identity(*row.gain_and_bias(levels))
    gain, bias = (per_channel(it, tensor.device) for it in row.gain_and_bias(levels))
    gray = to_gray(order, tensor.device) if wanted == "GRAY" != order else None
    is_reversed, is_integer = order == wanted[::-1], not tensor.is_floating_point()

    def store(images: Tensor) -> None:
        if gray:
            images = gray(images)
        elif is_reversed:
            images = images.flip(1)
        if is_integer:
            images = images if is_plain else torch.addcmul(bias, images, gain)
            # The levels are within the type's range, so they need no clamping.
            out.copy_(images.round() if images.is_floating_point() else images)
        elif is_plain:
            out.copy_(images)
        else:
            torch.addcmul(bias, images, gain, out=out)

    return store


class Peer:
    def __init__(self, row: Row, tensor: Tensor) -> None:
        self._row, self._device = row, tensor.device
        height, width = tensor.shape[2:] if row["layout"] == "nchw" else tensor.shape[1:3]
        self._entry, self._place = (width, height), geometry.placer(row, (width, height))
        self._order = "BGR" if row["color_order"] == "bgr" else "RGB"
        self._frame_steps = self._decoding()
        if row.turns_gray_first and self._order != "GRAY":
            self._frame_steps.append(to_gray(self._order, self._device))
            self._order = "GRAY"
        if row.is_rectified:
            self._frame_steps.append(rectifier(row, self._device))
        self._regions = geometry.fixed_regions(row)
        self._filter, self._is_nearest = FILTERS[row["interpolation"]], row.is_nearest
        self._overshoots, self._levels = self._filter["mode"] == "bicubic", row.levels
        self._quarter_turns = (row["rotate"] or 0) // 90
        self._flipped_axis = {"horizontal": 3, "vertical": 2}.get(row["flip"])
        self.uses_roi_align = row.boxes and row["resize_mode"] == "stretch" and row["interpolation"] in SAMPLING_RATIOS
        self._cut_out = self._by_roi_align() if self.uses_roi_align else self._one_by_one()
        content = WHOLE if row.has_new_geometry else self._place(*geometry.region_size(row)).content
        self._store = storer(row, self._order, row.levels, tensor, content)
        self._pads = row.has_new_geometry and row["resize_mode"] == "letterbox"

    def _decoding(self) -> list[Step]:
        row = self._row
        if row.encoding in encodings.YUV:
            return [yuv_decoder(row.encoding, self._order, self._device)]
        steps: list[Step]
        if row.encoding in encodings.BAYER:
            steps = [demosaicer(row, self._order, self._device)]
        else:
            self._order = encodings.order(row.encoding)
            steps = [lambda frames: frames.permute(0, 3, 1, 2)]
            if self._order in ("RGBA", "BGRA"):
                self._order = self._order[:3]
                steps.append(lambda images: images[:, :3])
            # PyTorch can do little else with uint16.
            if row.sample_type == np.uint16:
                steps.append(to_float)
        low, high = row.levels
        return [*steps, lambda images: images.clamp_(low, high)] if row.is_clamped else steps

    def _resized(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        size, kept, _ = self._place(width, height)
        if size != (width, height):
            images = F.interpolate(images if self._is_nearest else to_float(images), size[::-1], **self._filter)
            if self._overshoots:
                images = images.clamp_(*self._levels)
        return images if kept is WHOLE else images[:, :, kept[0], kept[1]]

    def _by_roi_align(self) -> Callable[[Tensor, Any], Tensor]:
        staged = torch.zeros((self._row.boxes, 5), pin_memory=self._device.type == "cuda")
        corners, rois = staged.numpy()[:, 1:], torch.empty_like(staged, device=self._device)
        size, ratio = self._entry[::-1], SAMPLING_RATIOS[self._row["interpolation"]]

        def cut_out(images: Tensor, boxes: Array) -> Tensor:
            images = to_float(images)
            corners[...] = boxes
            return roi_align(images, rois.copy_(staged, non_blocking=True), size, 1.0, ratio, True)

        return cut_out

    def _one_by_one(self) -> Callable[[Tensor, Any], Tensor]:
        """For a filter or a fit that roi_align lacks, and for a letterbox that changes."""
        row, (low, high) = self._row, self._levels
        shape = row.boxes or 1, encodings.channels(self._order), *self._entry[::-1]
        canvas = torch.empty(shape if row.has_new_geometry else (0,), device=self._device)

        def cut_out(images: Tensor, boxes: Array | None) -> Tensor:
            regions = [WHOLE] if boxes is None else geometry.box_regions(boxes)
            images = images if self._is_nearest else to_float(images)
            if not self._pads:
                return torch.cat([self._resized(images[:, :, rows, columns]) for rows, columns in regions], out=canvas)
            canvas.fill_(low + PAD_VALUE * (high - low) / 255)
            for entry, (rows, columns) in enumerate(regions):
                image = images[:, :, rows, columns]
                rows, columns = self._place(image.shape[3], image.shape[2]).content
                canvas[entry : entry + 1, :, rows, columns] = self._resized(image)
            return canvas

        return cut_out

    def convert(self, images: Tensor, boxes: Array | None) -> None:
        for step in self._frame_steps:
            images = step(images)
        if boxes is not None or self._pads:
            self._store(self._cut_out(images, boxes))
            return
        if self._regions[0] is not WHOLE:
            parts = [images[:, :, rows, columns] for rows, columns in self._regions]
            images = torch.cat(parts) if len(parts) > 1 else parts[0]
        if self._quarter_turns:
            images = images.rot90(-self._quarter_turns, (2, 3))
        if self._flipped_axis:
            images = images.flip(self._flipped_axis)
        self._store(self._resized(images))


@functools.cache
def waiter(device: Any) -> Callable[[], object]:
    return torch.cuda.current_stream(device).synchronize if device.type == "cuda" else lambda: None


def all_on_device(row: Row, calls: Calls, tensor: Tensor) -> Contender:
    peer, device, wait, is_on_host = Peer(row, tensor), tensor.device, waiter(tensor.device), row.memory != "gpu"

    def arguments(turn: int) -> tuple[Tensor, Array | None]:
        frames, boxes = calls(turn)
        return torch.from_numpy(frames) if is_on_host else frames, boxes

    def convert(frames: Tensor, boxes: Array | None) -> Tensor:
        peer.convert(frames.to(device, non_blocking=True) if is_on_host else frames, boxes)
        wait()
        return tensor

    return Contender("upload, " * is_on_host + ("roi_align" if peer.uses_roi_align else "PyTorch"), arguments, convert)


def resized_on_host(row: Row, calls: Calls, tensor: Tensor, budget: float) -> Contender:
    """OpenCV resizes into pinned memory, and PyTorch uploads that and normalises it."""
    entries, height, width, _ = (tensor.permute(0, 2, 3, 1) if row["layout"] == "nchw" else tensor).shape
    # The host reorders and repeats no channels, since the GPU is quicker at that.
    order = row["color_order"].upper()
    if row.encoding in encodings.PACKED and row.channels == 3:
        order = encodings.order(row.encoding).removesuffix("A")
    settings = row.settings | {name: DEFAULTS[name] for name in ("divide_by", "mean", "std")}
    settings |= {"quant_scale": 1, "quant_zero_point": 0, "layout": "nhwc", "color_order": order.lower()}
    settings["dtype"] = "float32" if row.is_unrounded else "uint8"
    content: Region = WHOLE
    if row["resize_mode"] == "letterbox" and not row.has_new_geometry:
        (width, height), _, content = geometry.placer(row, (width, height))(*geometry.region_size(row))
        settings["resize_mode"] = "stretch"
    shape, dtype = (entries, height, width, encodings.channels(order)), getattr(torch, str(settings["dtype"]))
    staged = torch.empty(shape, dtype=dtype, pin_memory=tensor.is_cuda)
    uploaded = torch.empty(shape, dtype=dtype, device=tensor.device)
    on_host = opencv_peer.contender(replace(row, settings=settings), calls, staged.numpy(), budget)
    images, store = uploaded.permute(0, 3, 1, 2), storer(row, order, (0, 255), tensor, content)
    resize, wait = on_host.run, waiter(tensor.device)

    def convert(frames: list[Array], boxes: Array | None) -> Tensor:
        resize(frames, boxes)
        uploaded.copy_(staged, non_blocking=True)
        store(images)
        wait()
        return tensor

    return Contender(f"{on_host.name}, upload", on_host.arguments, convert)


def candidates(row: Row, calls: Calls, tensor: Tensor, budget: float) -> list[Contender]:
    on_host = [] if row.memory == "gpu" else [resized_on_host(row, calls, torch.zeros_like(tensor), budget)]
    return [all_on_device(row, calls, tensor), *on_host]
