"""What the tests of shared tensors have in common."""

import itertools
import subprocess
import sys
import tempfile

import numpy as np
from image_to_tensor_msgs.msg import SharedTensor
from rclpy.serialization import serialize_message

from support import oracle
from support.rig import image, noise

BORROW = """
import sys
from image_to_tensor_client import TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from rclpy.serialization import deserialize_message
message = deserialize_message(bytes.fromhex(sys.argv[1]), SharedTensor)
"""


class Scene:
    """A node that makes 32x32 tensors of numbered frames."""

    def __init__(self, ros, **parameters):
        self.ros, self.numbers = ros, itertools.count(1)
        self.node = ros.start(width=32, height=32, **parameters)
        self.messages = ros.collect("tensor/shared", SharedTensor)
        self.camera = ros.connected_camera(self.messages)

    def next(self):
        number = next(self.numbers)
        return self.ros.ask(self.camera, image(noise(40, 30, seed=number), stamp=number), self.messages)

    def advance(self):
        """Makes so many tensors that every slot without a loan is reused, and returns the last."""
        return [self.next() for _ in range(12)][-1]

    def in_child(self, message, code, *prefix):
        command = [*prefix, sys.executable, "-c", BORROW + code, serialize_message(message).hex()]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    def play(self, *command):
        """Runs a program that must print "passed" last, and exit with 0.

        Whenever it prints "next", the node makes a tensor whose elements are all equal, and the program
        is answered "ENDPOINT SLOT SEQUENCE ELEMENT". `timeout` ends a program that hangs, with its children.
        """
        command = ["timeout", "-s", "KILL", "120", *command]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with tempfile.TemporaryFile("w+") as errors:
            with subprocess.Popen(command, **pipes, stderr=errors, text=True) as program:
                while (line := program.stdout.readline()) == "next\n":
                    number = next(self.numbers)
                    element = number % 256
                    frame = image(np.full((32, 32, 3), element, np.uint8), stamp=number)
                    message = self.ros.ask(self.camera, frame, self.messages)
                    print(message.endpoint, message.slot, message.sequence, element, file=program.stdin, flush=True)
            errors.seek(0)
            assert (line, program.returncode) == ("passed\n", 0), errors.read()


def expected(message, width=32):
    return oracle.letterbox(noise(40, 30, seed=message.header.stamp.sec), width, 32)[0]


def view(tensor):
    if not tensor.is_on_gpu:
        return np.asarray(tensor)
    import torch

    return torch.from_dlpack(tensor)


def assert_holds(array, values):
    np.testing.assert_array_equal(array.cpu() if hasattr(array, "cpu") else array, values)
