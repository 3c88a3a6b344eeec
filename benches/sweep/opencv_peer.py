"""A row's job in OpenCV, or in Pillow for Pillow's filters, as a careful user would write it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from . import encodings, geometry
from . import opencv_steps as steps
from . import opencv_store as stores
from .calls import Calls
from .geometry import WHOLE, Placement
from .opencv_steps import Step
from .opencv_store import Method, Store
from .row import PAD_VALUE, Array, Row, Size
from .timing import Contender, quickest


class Steps:
    """The steps from a frame to an image that only needs storing, and what the image is like after them."""

    def __init__(self, row: Row, entry: Size, resizes_first: bool, keeps_16_bits: bool) -> None:
        """With `resizes_first`, whatever can wait is done to the resized image."""
        self.row, self.entry, self.place = row, entry, geometry.placer(row, entry)
        self.order, self.dtype, self.is_planar = encodings.order(row.encoding), row.sample_type, row.is_channels_first
        self.is_by_pillow = row["interpolation"] in steps.PILLOW_FILTERS
        size = geometry.region_size(row)
        resizes = row.has_new_geometry or self.place(*size).resized != size
        is_filtered = resizes and not row.is_nearest
        turns_first = not resizes_first or row.is_nearest or row["interpolation"] == "area" or row["center_crop"]
        clamps_first = row.is_clamped and (is_filtered or row.is_rectified or row.channels == 1)

        self.steps: list[Step] = []
        self._decode(may_be_gray=not resizes_first and not row.is_clamped)
        if clamps_first:
            self._clip()
        if self.is_planar and (not resizes_first or row.is_rectified):
            self._interleave()
        if not resizes_first and row.channels == 1:
            self._reorder()
        if row.is_rectified:
            if self.dtype == np.uint16 and not keeps_16_bits:
                self._to_float()
            self.steps.append(steps.rectify(row.size, self._buffer()))
        # The steps so far are for the whole frame, and the others for each region.
        self.frame_steps, self.steps = self.steps, []
        if turns_first:
            self._turn()
        if is_filtered and row.is_unrounded and (self.is_by_pillow or not keeps_16_bits):
            self._to_float()
        if resizes:
            self._resize(is_sideways=not turns_first and row["rotate"] in (90, 270))
        if (row.is_clamped and not clamps_first) or (
            is_filtered and row.is_unrounded and "cubic" in row["interpolation"]
        ):
            self._clip()
        if not turns_first:
            self._turn()
        if row["layout"] == "nhwc" or row.channels == 1:
            self._reorder()
            self._interleave()

    def _buffer(self) -> Callable[[int, int], Array]:
        return steps.buffer(self.dtype, encodings.channels(self.order), self.is_planar)

    def _decode(self, may_be_gray: bool) -> None:
        encoding, wanted = self.row.encoding, self.row["color_order"].upper()
        if encoding in encodings.YUV:
            self.order = "RGB" if wanted == "GRAY" else wanted
            self.steps.append(steps.decode_yuv(encoding, self.order))
        elif encoding in encodings.BAYER:
            self.order = "RGB" if wanted == "GRAY" and not may_be_gray else wanted
            name = f"Bayer{encodings.pattern(encoding)}2{self.order}"
            self.steps.append(steps.convert_color(name, self.dtype, encodings.channels(self.order)))

    def _clip(self) -> None:
        self.steps.append(steps.clip(*self.row.levels, self._buffer()))

    def _to_float(self) -> None:
        if self.dtype != np.float32:
            self.dtype = np.dtype(np.float32)
            self.steps.append(steps.cast(self._buffer()))

    def _interleave(self) -> None:
        if self.is_planar:
            self.is_planar = False
            self.steps.append(steps.merge(self._buffer()))

    def _reorder(self) -> None:
        wanted = self.row["color_order"].upper()
        if self.order != wanted:
            self._interleave()
            self.steps.append(steps.convert_color(f"{self.order}2{wanted}", self.dtype, self.row.channels))
            self.order = wanted

    def _turn(self) -> None:
        if self.row["rotate"]:
            self._interleave()
            self.steps.append(steps.rotate(self.row["rotate"], self._buffer()))
        if self.row["flip"]:
            self._interleave()
            self.steps.append(steps.flip(self.row["flip"], self._buffer()))

    def _resize(self, is_sideways: bool) -> None:
        row, place = self.row, self.place
        if is_sideways:
            sideways = Placement(place(*geometry.region_size(row)).resized[::-1], WHOLE, WHOLE)
            place = lambda width, height: sideways  # noqa: E731
        # Pillow's deep images have one channel.
        if self.is_by_pillow and self.dtype != np.uint8 and self.order != "GRAY":
            if not self.is_planar:
                self.is_planar = True
                self.steps.append(steps.split(self._buffer()))
            self.order = self.order[:3]
        resizer = steps.resize_by_pillow if self.is_by_pillow else steps.resize
        resize = resizer(row["interpolation"], place, self._buffer(), self.is_planar)
        if row.has_new_geometry and row["resize_mode"] == "letterbox":
            low, high = row.levels
            resize = steps.pad(resize, place, low + PAD_VALUE * (high - low) / 255, self._buffer()(*self.entry[::-1]))
        self.steps.append(resize)


class Peer:
    def __init__(self, row: Row, tensor: Array, resizes_first: bool, keeps_16_bits: bool, budget: float) -> None:
        self._row, self._tensor = row, tensor
        entries = row.channels_last(tensor)
        for channel, element in enumerate(row.padding()):
            entries[..., channel] = element
        self._recipe = recipe = Steps(row, (entries.shape[2], entries.shape[1]), resizes_first, keeps_16_bits)
        content = WHOLE if row.has_new_geometry else recipe.place(*geometry.region_size(row)).content
        self._outs = [entry[content] if row.channels > 1 else entry[content][..., 0] for entry in entries]
        self._gain, self._bias = row.gain_and_bias(row.levels)
        self._is_copy = recipe.dtype == tensor.dtype and stores.is_identity(self._gain, self._bias)
        self._planes = list(np.empty((encodings.channels(recipe.order), *self._outs[0].shape[:2]), recipe.dtype))
        self._spare = np.empty(self._outs[0].shape[: 3 if row["layout"] == "nhwc" else 2], np.float32)
        self._method = stores.by_numpy if self._is_copy else self._quickest_method(budget)

    def _quickest_method(self, budget: float) -> Method:
        recipe, out = self._recipe, self._outs[0]
        image = steps.buffer(recipe.dtype, encodings.channels(recipe.order), recipe.is_planar)(*out.shape[:2])
        image.fill(1)
        methods = {method.__name__: method for method in stores.methods(recipe.dtype, out.dtype)}
        trials = [Contender(name, lambda _: [image], self._store(method, out)) for name, method in methods.items()]
        return methods[quickest(trials, budget / 2).name]

    def _store(self, method: Method, out: Array) -> Store:
        row, order, gain, bias = self._row, self._recipe.order, self._gain, self._bias
        if row["layout"] == "nhwc" or row.channels == 1:
            return method(out, gain, bias, self._spare)
        sources = [0, 0, 0] if order == "GRAY" else [order.index(it) for it in row["color_order"].upper()]
        planes, is_planar = self._planes, self._recipe.is_planar
        if self._is_copy and not is_planar and order != "GRAY":
            planes = [out[..., sources.index(it)] if it in sources else planes[it] for it in range(len(planes))]
            return lambda image: cv2.split(image, planes)
        each = [(method(out[..., n], gain[[n]], bias[[n]], self._spare), source) for n, source in enumerate(sources)]

        def store(image: Array) -> None:
            split: Any = (
                [image] if image.ndim == 2 else image.transpose(2, 0, 1) if is_planar else cv2.split(image, planes)
            )
            for store_plane, source in each:
                store_plane(split[source])

        return store

    def converter(self) -> Callable[[list[Array], Array | None], Array]:
        row, recipe, tensor = self._row, self._recipe, self._tensor
        regions = geometry.fixed_regions(row)
        frame_steps, entry_steps = recipe.frame_steps, recipe.steps
        if regions == [WHOLE] and not row.boxes:
            frame_steps, entry_steps = [], frame_steps + entry_steps
        *early_steps, last_step = entry_steps or [lambda image, out: image]
        # Where storing would only copy, the last step writes into the tensor.
        is_direct = self._is_copy and (row["layout"] == "nhwc" or row.channels == 1)
        targets = [(out if is_direct else None, self._store(self._method, out)) for out in self._outs]

        def convert(frames: list[Array], boxes: Array | None) -> Array:
            entry = 0
            for frame in frames:
                for step in frame_steps:
                    frame = step(frame, None)
                for region in regions if boxes is None else geometry.box_regions(boxes):
                    image = frame if region is WHOLE else frame[region]
                    for step in early_steps:
                        image = step(image, None)
                    out, store = targets[entry]
                    if (image := last_step(image, out)) is not out:
                        store(image)
                    entry += 1
            return tensor

        return convert


def contender(row: Row, calls: Calls, tensor: Array, budget: float, keeps_16_bits: bool = False) -> Contender:
    """The quicker of resizing first and last, where there is a choice."""

    def arguments(turn: int) -> tuple[list[Array], Array | None]:
        frames, boxes = calls(turn)
        return list(frames[..., 0] if frames.shape[3] == 1 else frames), boxes

    has_choice = row.channels == 1 or row["rotate"] or row["flip"] or row.is_channels_first
    orders = [False] if row.turns_gray_first else [True, False] if has_choice else [True]
    name = "Pillow" if row["interpolation"] in steps.PILLOW_FILTERS else "OpenCV"
    peers = [Peer(row, tensor, first, keeps_16_bits, budget) for first in orders]
    return quickest([Contender(name, arguments, peer.converter()) for peer in peers], budget)
