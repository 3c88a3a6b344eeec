"""An ONNX detector that takes a borrowed tensor where it lies, and gives boxes in source pixels."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from image_to_tensor_client import BorrowedTensor, boxes_to_source, slices
from image_to_tensor_msgs.msg import Letterbox, TensorInfo
from numpy.typing import NDArray

Array = NDArray[Any]
DLPACK_CUDA = 2
SUPPORTED = (
    "`family` is yolo for a YOLO detector from the ultralytics package, and detr or rtdetr for a model from "
    "Transformers. Other models need a decoder of their own in onnx_model.py"
)


class Found(NamedTuple):
    """Each array has a row for each object. The boxes are x1, y1, x2, y2."""

    boxes: Array
    scores: Array
    classes: Array

    def pick(self, rows: Array) -> Found:
        return Found(self.boxes[rows], self.scores[rows], self.classes[rows])


def corners(centres_and_sizes: Array) -> Array:
    centres, sizes = np.split(centres_and_sizes, 2, -1)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def without_overlaps(found: Found, overlap: float) -> Found:
    """Keeps the best of the boxes of one class whose intersection over union is above `overlap`."""
    boxes, areas = found.boxes, (found.boxes[:, 2:] - found.boxes[:, :2]).prod(-1)
    kept, rest = [], np.argsort(-found.scores, kind="stable")
    while len(rest):
        best, rest = rest[0], rest[1:]
        kept.append(best)
        sides = np.minimum(boxes[best, 2:], boxes[rest, 2:]) - np.maximum(boxes[best, :2], boxes[rest, :2])
        common = sides.clip(0).prod(-1)
        is_apart = common <= overlap * (areas[best] + areas[rest] - common)
        rest = rest[is_apart | (found.classes[rest] != found.classes[best])]
    return found.pick(np.array(kept, int))


# Each takes the outputs for one entry, and the tensor's width and height. Its boxes are in the tensor's pixels.
Decoder = Callable[[Sequence[Array], Array], Found]


def yolo(outputs: Sequence[Array], _: Array) -> Found:
    boxes, scores = np.split(outputs[0].T, [4], -1)
    return Found(corners(boxes), scores.max(-1), scores.argmax(-1))


def finished_yolo(outputs: Sequence[Array], _: Array) -> Found:
    return Found(outputs[0][:, :4], outputs[0][:, 4], outputs[0][:, 5].astype(int))


def detr(outputs: Sequence[Array], size: Array) -> Found:
    odds = np.exp(outputs[0] - outputs[0].max(-1, keepdims=True))
    # The last class stands for no object.
    scores = (odds / odds.sum(-1, keepdims=True))[:, :-1]
    return Found(corners(outputs[1]) * np.tile(size, 2), scores.max(-1), scores.argmax(-1))


def rtdetr(outputs: Sequence[Array], size: Array) -> Found:
    # Each class is scored by itself, so one box may have several.
    rows, classes = np.indices(outputs[0].shape).reshape(2, -1)
    return Found((corners(outputs[1]) * np.tile(size, 2))[rows], 1 / (1 + np.exp(-outputs[0].ravel())), classes)


class Model:
    def __init__(self, file: str, family: str, threshold: float, overlap: float) -> None:
        providers = [it for it in onnxruntime.get_available_providers() if it.startswith(("CUDA", "CPU"))]
        self.session = onnxruntime.InferenceSession(file, providers=providers)
        self.threshold, self.overlap = threshold, overlap
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.names: dict[int, str] = ast.literal_eval(metadata.get("names", "{}"))
        self.outputs = [it.name for it in self.session.get_outputs()]
        # A dynamic batch has a name in place of a number.
        batch = self.session.get_inputs()[0].shape[0]
        self.fixed_batch = batch if isinstance(batch, int) else None

        self.decode: Decoder
        if family in ("detr", "rtdetr") and {"logits", "pred_boxes"} <= set(self.outputs):
            self.decode, self.outputs = detr if family == "detr" else rtdetr, ["logits", "pred_boxes"]
        elif family == "yolo" and metadata.get("task") == "detect" and not is_ultralytics_rtdetr(metadata):
            has_nms = metadata.get("end2end") == "True" or ast.literal_eval(metadata.get("args", "{}")).get("nms")
            self.decode = finished_yolo if has_nms else yolo
        else:
            raise ValueError(f"{file} is no {family} detector. {SUPPORTED}")

    def run(self, tensor: BorrowedTensor, info: TensorInfo) -> list[Array]:
        """The model has finished with the tensor when this returns."""
        if tensor.__dlpack_device__()[0] == DLPACK_CUDA and "CUDAExecutionProvider" not in self.session.get_providers():
            raise ValueError("the tensor is on the GPU: install onnxruntime-gpu, or set `shared_memory: host`")
        image, *others = self.session.get_inputs()
        inputs = {image.name: onnxruntime.OrtValue.from_dlpack(tensor)}
        if any(it.name == "pixel_mask" for it in others):
            inputs["pixel_mask"] = onnxruntime.OrtValue.ortvalue_from_numpy(pixel_mask(info))
        try:
            outputs = [it.numpy().astype(np.float32) for it in self.session.run_with_ort_values(self.outputs, inputs)]
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise ValueError(f"{error}\n`image_to_tensor doctor --model FILE` says whether the tensor fits") from error
        if self.decode is yolo and outputs[0].shape[1] != 4 + len(self.names):
            raise ValueError(
                f"the output's shape {outputs[0].shape} does not fit {len(self.names)} classes. {SUPPORTED}"
            )
        return outputs

    def run_entries(self, tensor: BorrowedTensor, info: TensorInfo) -> Iterator[tuple[Letterbox, list[Array]]]:
        """The outputs for each entry that shows a frame. A model with a fixed batch takes the tensor in slices."""
        for part in slices(tensor, info, self.fixed_batch or max(len(tensor), 1)):
            outputs = self.run(part.tensor, part.info)
            for row, letterbox in enumerate(part.info.letterboxes):
                if letterbox.source_width > 0:
                    yield letterbox, [output[row] for output in outputs]

    def detect(self, tensor: BorrowedTensor, info: TensorInfo) -> list[tuple[Letterbox, Found]]:
        """What is in each frame of the batch. The tiles of one frame are merged."""
        size = np.array(size_of(info))
        frames: dict[tuple[str, int, int], list[tuple[Letterbox, Found]]] = {}
        for letterbox, outputs in self.run_entries(tensor, info):
            found = self.decode(outputs, size)
            found = found.pick(found.scores > self.threshold)
            found = without_overlaps(found, self.overlap) if self.decode is yolo else found
            key = letterbox.header.frame_id, letterbox.header.stamp.sec, letterbox.header.stamp.nanosec
            frames.setdefault(key, []).append(
                (letterbox, found._replace(boxes=boxes_to_source(found.boxes, letterbox)))
            )
        return [(entries[0][0], self.merge([found for _, found in entries])) for entries in frames.values()]

    def merge(self, tiles: list[Found]) -> Found:
        together = Found(*map(np.concatenate, zip(*tiles, strict=True)))
        return without_overlaps(together, self.overlap) if len(tiles) > 1 else together


def is_ultralytics_rtdetr(metadata: dict[str, str]) -> bool:
    return "rtdetr" in (metadata.get("head") or metadata.get("description", "")).lower().replace("-", "")


def size_of(info: TensorInfo) -> tuple[int, int]:
    height, width = info.shape[2:] if info.layout == "nchw" else info.shape[1:3]
    return width, height


def pixel_mask(info: TensorInfo) -> Array:
    mask = np.zeros((len(info.letterboxes), *size_of(info)[::-1]), np.int64)
    for entry, it in zip(mask, info.letterboxes, strict=True):
        entry[it.pad_top : it.pad_top + it.content_height, it.pad_left : it.pad_left + it.content_width] = 1
    return mask
