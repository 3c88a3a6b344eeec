"""The node that people write for themselves: rclpy and OpenCV, on the headline workload."""

import array
from contextlib import suppress

import cv2
import numpy as np
import rclpy
from image_to_tensor_msgs.msg import Tensor, TensorInfo
from python_peers import Workload
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("opencv_node")
    publisher = node.create_publisher(Tensor, "tensor", 5)
    workload = Workload("", (1920, 1080), "bgr8", [], 1, 0)
    info = TensorInfo(dtype_code=2, dtype_bits=32, shape=[1, 3, 640, 640])
    message = Tensor(info=info, data=array.array("B", workload.padded_tensor().tobytes()))
    entry = np.frombuffer(message.data, np.float32).reshape(3, 640, 640)

    def on_frame(frame: Image) -> None:
        bgr = np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, 3)
        workload.store(cv2.resize(bgr, workload.content), entry)
        message.header = frame.header
        publisher.publish(message)

    node.create_subscription(Image, "image", on_frame, 5)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
