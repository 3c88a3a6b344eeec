#!/usr/bin/env python3
"""Runs facebook/detr-resnet-50 on `tensor/shared` (preset `detr`), and draws what it finds on the camera's frame.

Subscribes to `tensor/shared` and `image` (rgb8 or bgr8); publishes `detections/image`, and the boxes on `regions`.
Needs: pip install torch transformers timm pillow
"""

from __future__ import annotations

import array
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import rclpy
import torch
from image_to_tensor_client import BorrowError, TensorReader, boxes_to_source
from image_to_tensor_msgs.msg import Letterbox, Region, Regions, SharedTensor
from PIL import Image as Picture
from PIL import ImageDraw
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from transformers import DetrForObjectDetection

MODEL = "facebook/detr-resnet-50"
THRESHOLD = 0.9


class Detection(NamedTuple):
    label: str
    score: float
    box: list[float]


@torch.inference_mode()
def detect(model: DetrForObjectDetection, tensor: torch.Tensor, letterbox: Letterbox) -> list[Detection]:
    output = model.to(tensor.device)(pixel_values=tensor)
    # The last class means "no object".
    scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)
    # The boxes are centres and sizes, as fractions of the tensor.
    height, width = tensor.shape[2:]
    scaled = output.pred_boxes[0].cpu() * torch.tensor([width, height, width, height])
    centres, sizes = scaled.split(2, -1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
    boxes = boxes_to_source(corners.numpy(), letterbox)
    found = zip(labels.tolist(), scores.tolist(), boxes.tolist(), strict=True)
    return [Detection(model.config.id2label[label], score, box) for label, score, box in found if score > THRESHOLD]


def annotate(frame: Image, detections: list[Detection]) -> Image:
    width, height = frame.width, frame.height
    order = "RGB" if frame.encoding == "rgb8" else "BGR"
    picture = Picture.frombytes("RGB", (width, height), bytes(frame.data), "raw", order, frame.step)
    draw = ImageDraw.Draw(picture)
    for label, score, box in detections:
        draw.rectangle(box, outline="yellow", width=2)
        draw.text((box[0] + 4, box[1] + 2), f"{label} {score:.2f}", "yellow", stroke_width=2, stroke_fill="black")
    data = array.array("B", picture.tobytes())
    return Image(header=frame.header, width=width, height=height, encoding="rgb8", step=width * 3, data=data)


class Detector(Node):
    def __init__(self) -> None:
        super().__init__("detr_detector")
        self.model = DetrForObjectDetection.from_pretrained(MODEL).eval()
        self.reader = TensorReader()
        self.frames: deque[Image] = deque(maxlen=30)
        self.undrawn: tuple[Header, list[Detection]] | None = None
        self.annotated = self.create_publisher(Image, "detections/image", 1)
        self.regions = self.create_publisher(Regions, "regions", 5)
        self.create_subscription(Image, "image", self.on_frame, qos_profile_sensor_data)
        # Depth 1: while the model runs, only the newest tensor is kept.
        self.create_subscription(SharedTensor, "tensor/shared", self.on_tensor, 1)

    def on_tensor(self, message: SharedTensor) -> None:
        try:
            with self.reader.borrow(message) as tensor:
                detections = detect(self.model, torch.from_dlpack(tensor), message.info.letterboxes[0])
        except BorrowError as error:
            # The message came too late, or its node has restarted. The next one will do.
            self.get_logger().warning(str(error), throttle_duration_sec=10)
            return
        self.get_logger().info(", ".join(f"{it.label} {it.score:.2f}" for it in detections) or "nothing found")
        boxes = [Region(x1=x1, y1=y1, x2=x2, y2=y2) for _, _, (x1, y1, x2, y2) in detections]
        self.regions.publish(Regions(header=message.header, boxes=boxes))
        self.undrawn = (message.header, detections)
        self.draw()

    def on_frame(self, frame: Image) -> None:
        if frame.encoding in ("rgb8", "bgr8"):
            self.frames.append(frame)
            self.draw()
        else:
            self.get_logger().warning(f"detections are drawn on rgb8 and bgr8, not {frame.encoding}", once=True)

    def draw(self) -> None:
        """Publishes the latest detections once their frame is here. Either may arrive first."""
        if self.undrawn is None:
            return
        header, detections = self.undrawn
        for frame in self.frames:
            if frame.header == header:
                self.annotated.publish(annotate(frame, detections))
                self.undrawn = None
                return


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Detector())


if __name__ == "__main__":
    main()
