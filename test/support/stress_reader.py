"""Checks every shared tensor that it can borrow. Arguments: SECONDS_TO_HOLD_EACH"""

import sys
import time
from contextlib import suppress

import numpy as np
import rclpy
from image_to_tensor_client import ExpiredError, TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from rclpy.executors import ExternalShutdownException

from support.rig import noise

PATTERN = noise(96, 96, 1)


def pixels(number):
    """Every pixel changes from one frame to the next, so a torn or later tensor cannot pass."""
    frame = PATTERN + np.uint8(number % 256)
    frame[0, :4, 0] = list(number.to_bytes(4, "little"))
    return frame


def is_right(tensor, number):
    if not tensor.is_on_gpu:
        return (np.asarray(tensor) == pixels(number)[..., 0]).all()
    import torch

    return (torch.from_dlpack(tensor) == torch.from_numpy(pixels(number)[..., 0]).cuda()).all().item()


def main(hold):
    reader, checked = TensorReader(), 0

    def check(message):
        nonlocal checked
        with suppress(ExpiredError), reader.borrow(message) as tensor:
            time.sleep(hold)
            if not is_right(tensor, message.header.stamp.sec):
                print("WRONG", message.sequence, flush=True)
            checked += 1
            if checked % (5 if hold else 500) == 0:
                print(f"checked {checked}.", flush=True)

    rclpy.init()
    node = rclpy.create_node("stress_reader")
    node.create_subscription(SharedTensor, "tensor/shared", check, 3)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main(float(sys.argv[1]))
