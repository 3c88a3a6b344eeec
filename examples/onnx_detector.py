#!/usr/bin/env python3
"""Runs an ONNX detector on `tensor/shared`, without a copy, and publishes `detections` in the frame's pixels.

Parameters: `model`, the .onnx file; `family`, one of yolo, detr and rtdetr; `threshold`; and `overlap`, for NMS.
Needs: pip install onnxruntime-gpu (or onnxruntime), and apt install ros-$ROS_DISTRO-vision-msgs
"""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path

import rclpy
from image_to_tensor_client import BorrowError, TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from onnx_model import Found, Model
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import Header

try:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
except ImportError:
    sys.exit("This example needs vision_msgs: sudo apt install ros-$ROS_DISTRO-vision-msgs")


def to_message(header: Header, found: Found, names: dict[int, str]) -> Detection2DArray:
    message = Detection2DArray(header=header)
    objects = zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True)
    for (x1, y1, x2, y2), score, number in objects:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = names.get(number, str(number))
        result.hypothesis.score = score
        detection = Detection2D(header=header, results=[result])
        box = detection.bbox
        box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
        box.size_x, box.size_y = x2 - x1, y2 - y1
        message.detections.append(detection)
    return message


class Detector(Node):
    def __init__(self) -> None:
        super().__init__("onnx_detector")
        file = self.declare_parameter("model", "").value
        family = self.declare_parameter("family", "yolo").value
        threshold = self.declare_parameter("threshold", 0.25).value
        overlap = self.declare_parameter("overlap", 0.7).value
        if not Path(file).is_file():
            raise ValueError(f"`model` is {file!r}: set it to an .onnx file")
        self.model = Model(file, family, threshold, overlap)
        self.reader = TensorReader()
        self.detections = self.create_publisher(Detection2DArray, "detections", 10)
        # Depth 1: while the model runs, only the newest tensor is kept.
        self.create_subscription(SharedTensor, "tensor/shared", self.on_tensor, 1)
        self.get_logger().info(f"{file} runs on {self.model.session.get_providers()[0]}")

    def on_tensor(self, message: SharedTensor) -> None:
        try:
            with self.reader.borrow(message) as tensor:
                frames = self.model.detect(tensor, message.info)
        except BorrowError as error:
            # The message came too late, or its node has restarted. The next one will do.
            self.get_logger().warning(str(error), throttle_duration_sec=10)
            return
        for letterbox, found in frames:
            self.detections.publish(to_message(letterbox.header, found, self.model.names))


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        try:
            rclpy.spin(Detector())
        except ValueError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
