"""A subscriber with a queue of one that prints each tensor's stamp.

Arguments: NAME TOPIC SECONDS_FOR_EACH

One named `bare` has no parameter services.
"""

import sys
import time
from contextlib import nullcontext, suppress

import rclpy
from image_to_tensor_client import TensorReader
from image_to_tensor_msgs.msg import SharedTensor, Tensor
from rclpy.executors import ExternalShutdownException


def main(name, topic, seconds):
    reader, is_shared = TensorReader(), topic.endswith("shared")

    def detect(message):
        with reader.borrow(message) if is_shared else nullcontext():
            print("got", message.header.stamp.sec, flush=True)
            time.sleep(float(seconds))

    rclpy.init()
    node = rclpy.create_node(name, start_parameter_services=name != "bare")
    node.create_subscription(SharedTensor if is_shared else Tensor, topic, detect, 1)
    print("ready", flush=True)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    node.destroy_node()


if __name__ == "__main__":
    main(*sys.argv[1:])
