"""An ONNX detector that reads a borrowed tensor without a copy, and gives boxes in the frame's pixels."""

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
# A header's frame_id, seconds and nanoseconds.
FrameKey = tuple[str, int, int]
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


def non_maximum_suppression(found: Found, overlap: float) -> Found:
    """Drops each box whose intersection over union with a better box of its class is above `overlap`."""
    boxes = found.boxes
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    kept = []
    rest = np.argsort(-found.scores, kind="stable")
    while len(rest):
        best, rest = rest[0], rest[1:]
        kept.append(best)
        sides = np.minimum(boxes[best, 2:], boxes[rest, 2:]) - np.maximum(boxes[best, :2], boxes[rest, :2])
        intersection = sides.clip(0).prod(-1)
        union = areas[best] + areas[rest] - intersection
        is_other_class = found.classes[rest] != found.classes[best]
        rest = rest[is_other_class | (intersection <= overlap * union)]
    return found.pick(np.array(kept, int))


# A decoder takes the model's outputs for one entry, and the tensor's width and height.
# It returns boxes in the tensor's pixels.
Decoder = Callable[[Sequence[Array], Array], Found]


def yolo(outputs: Sequence[Array], _: Array) -> Found:
    boxes, scores = np.split(outputs[0].T, [4], -1)
    return Found(corners(boxes), scores.max(-1), scores.argmax(-1))


def yolo_with_nms(outputs: Sequence[Array], _: Array) -> Found:
    rows = outputs[0]
    return Found(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))


def detr(outputs: Sequence[Array], size: Array) -> Found:
    logits, boxes = outputs
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    softmax = exponentials / exponentials.sum(-1, keepdims=True)
    scores = softmax[:, :-1]  # The last class means "no object".
    return Found(corners(boxes) * np.tile(size, 2), scores.max(-1), scores.argmax(-1))


def rtdetr(outputs: Sequence[Array], size: Array) -> Found:
    logits, boxes = outputs
    # Each class has its own sigmoid, so every pair of a box and a class is a candidate.
    rows, classes = np.indices(logits.shape).reshape(2, -1)
    scores = 1 / (1 + np.exp(-logits.ravel()))
    return Found(corners(boxes)[rows] * np.tile(size, 2), scores, classes)


class Model:
    def __init__(self, file: str, family: str, threshold: float, overlap: float) -> None:
        providers = [it for it in onnxruntime.get_available_providers() if it.startswith(("CUDA", "CPU"))]
        self.session = onnxruntime.InferenceSession(file, providers=providers)
        self.threshold = threshold
        self.overlap = overlap
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.names: dict[int, str] = ast.literal_eval(metadata.get("names", "{}"))
        self.outputs = [it.name for it in self.session.get_outputs()]
        # A dynamic batch has a name in place of a number.
        batch = self.session.get_inputs()[0].shape[0]
        self.fixed_batch = batch if isinstance(batch, int) else None

        self.decode: Decoder
        if family in ("detr", "rtdetr") and {"logits", "pred_boxes"} <= set(self.outputs):
            self.decode = detr if family == "detr" else rtdetr
            self.outputs = ["logits", "pred_boxes"]
        elif family == "yolo" and metadata.get("task") == "detect" and not is_ultralytics_rtdetr(metadata):
            has_nms = metadata.get("end2end") == "True" or ast.literal_eval(metadata.get("args", "{}")).get("nms")
            self.decode = yolo_with_nms if has_nms else yolo
        else:
            raise ValueError(f"{file} is no {family} detector. {SUPPORTED}")

    def run(self, tensor: BorrowedTensor, info: TensorInfo) -> list[Array]:
        """Runs the model, which has finished with the tensor when this returns."""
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
        batch_size = self.fixed_batch or max(len(tensor), 1)
        for part in slices(tensor, info, batch_size):
            outputs = self.run(part.tensor, part.info)
            for row, letterbox in enumerate(part.info.letterboxes):
                if letterbox.source_width > 0:
                    yield letterbox, [output[row] for output in outputs]

    def detect(self, tensor: BorrowedTensor, info: TensorInfo) -> list[tuple[Letterbox, Found]]:
        """Returns the objects in each frame of the batch, with a letterbox that has the frame's header."""
        size = np.array(size_of(info))
        letterboxes: dict[FrameKey, Letterbox] = {}
        tiles: dict[FrameKey, list[Found]] = {}
        for letterbox, outputs in self.run_entries(tensor, info):
            found = self.decode(outputs, size)
            found = found.pick(found.scores > self.threshold)
            if self.decode is yolo:
                found = non_maximum_suppression(found, self.overlap)
            found = Found(boxes_to_source(found.boxes, letterbox), found.scores, found.classes)

            header = letterbox.header
            frame = (header.frame_id, header.stamp.sec, header.stamp.nanosec)
            letterboxes.setdefault(frame, letterbox)
            tiles.setdefault(frame, []).append(found)
        return [(letterbox, self.merge(tiles[frame])) for frame, letterbox in letterboxes.items()]

    def merge(self, tiles: list[Found]) -> Found:
        """Joins the results of one frame's tiles, which see an object twice where they overlap."""
        if len(tiles) == 1:
            return tiles[0]
        boxes, scores, classes = zip(*tiles, strict=True)
        together = Found(np.concatenate(boxes), np.concatenate(scores), np.concatenate(classes))
        return non_maximum_suppression(together, self.overlap)


def is_ultralytics_rtdetr(metadata: dict[str, str]) -> bool:
    name = metadata.get("head") or metadata.get("description", "")
    return "rtdetr" in name.lower().replace("-", "")


def size_of(info: TensorInfo) -> tuple[int, int]:
    height, width = info.shape[2:] if info.layout == "nchw" else info.shape[1:3]
    return width, height


def pixel_mask(info: TensorInfo) -> Array:
    """Transformers' `pixel_mask`, which is 1 on the image and 0 on the padding."""
    width, height = size_of(info)
    mask = np.zeros((len(info.letterboxes), height, width), np.int64)
    for entry, it in zip(mask, info.letterboxes, strict=True):
        entry[it.pad_top : it.pad_top + it.content_height, it.pad_left : it.pad_left + it.content_width] = 1
    return mask
