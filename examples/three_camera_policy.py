#!/usr/bin/env python3
"""Runs a robot policy on the three cameras of three_camera_policy.yaml.

Subscribes to `tensor/shared`, and publishes `actions`. The parameter `model` names a file of `torch.export.save`, whose
module takes the images, of shape (3, 3, height, width), and a bool for each that says whether its camera is there.
Needs: pip install torch
"""

from __future__ import annotations

from contextlib import suppress

import rclpy
import torch
from image_to_tensor_client import BorrowError, TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import Float32MultiArray


class Policy(Node):
    def __init__(self) -> None:
        super().__init__("three_camera_policy")
        self.model = torch.export.load(self.declare_parameter("model", "policy.pt2").value).module()
        self.reader = TensorReader()
        self.actions = self.create_publisher(Float32MultiArray, "actions", 1)
        self.create_subscription(SharedTensor, "tensor/shared", self.on_images, 1)

    def on_images(self, message: SharedTensor) -> None:
        # The entries are in the order of `image_topics`. A missing camera's has an empty letterbox.
        are_present = [letterbox.source_width > 0 for letterbox in message.info.letterboxes]
        try:
            with self.reader.borrow(message) as tensor, torch.inference_mode():
                images = torch.from_dlpack(tensor)
                actions = self.model.to(images.device)(images, torch.tensor(are_present, device=images.device))
                self.actions.publish(Float32MultiArray(data=actions.flatten().tolist()))
        except BorrowError as error:
            self.get_logger().warning(str(error), throttle_duration_sec=10)


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Policy())


if __name__ == "__main__":
    main()
