#!/usr/bin/env python3
"""Runs microsoft/resnet-50 on each of a detector's boxes, which a node with resnet_classifier.yaml has cut out.

Subscribes to `crops/shared`, and logs what each box shows.
Needs: pip install torch transformers
"""

from __future__ import annotations

from contextlib import suppress

import rclpy
import torch
from image_to_tensor_client import BorrowError, TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from transformers import ResNetForImageClassification

MODEL = "microsoft/resnet-50"


@torch.inference_mode()
def classify(model: ResNetForImageClassification, crops: torch.Tensor) -> list[tuple[str, float]]:
    """A label and its score for each entry."""
    if len(crops) == 0:
        return []
    output = model.to(crops.device)(pixel_values=crops)
    scores, labels = output.logits.softmax(-1).max(-1)
    names = [model.config.id2label[label] for label in labels.tolist()]
    return list(zip(names, scores.tolist(), strict=True))


class Classifier(Node):
    def __init__(self) -> None:
        super().__init__("resnet_classifier")
        self.model = ResNetForImageClassification.from_pretrained(MODEL).eval()
        self.reader = TensorReader()
        self.create_subscription(SharedTensor, "crops/shared", self.on_crops, 1)

    def on_crops(self, message: SharedTensor) -> None:
        try:
            with self.reader.borrow(message) as tensor:
                found = classify(self.model, torch.from_dlpack(tensor))
        except BorrowError as error:
            self.get_logger().warning(str(error), throttle_duration_sec=10)
            return
        # The entries are in the order of the detector's boxes.
        lines = (f"box {number}: {label} {score:.2f}" for number, (label, score) in enumerate(found))
        self.get_logger().info("; ".join(lines) or "no boxes")


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Classifier())


if __name__ == "__main__":
    main()
