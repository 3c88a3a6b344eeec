"""Camera to detector over ROS: 1080p bgr8 at 30 Hz, reliable, with a large segment for every sender."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rig
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import SharedTensor, Tensor
from python_peers import Result, percentiles

HERE = Path(__file__).resolve().parent
WARM_UP, FRAMES = 15, 60


class PythonDetector:
    """Runs in this process. It is done when the tensor is where its model runs."""

    def __init__(self, ros: rig.Rig, topic: str) -> None:
        self.reader, self.on_gpu = TensorReader(), ros.backend == "cuda"
        self.arrived: dict[int, float] = {}
        self.usable: dict[int, float] = {}
        self.answers = ros.collect(topic, Tensor if topic == "tensor" else SharedTensor, keep=self.detect, depth=5)

    def detect(self, message: Any) -> Tensor:
        number = message.header.stamp.sec
        self.arrived[number] = time.time()
        if self.on_gpu:
            import torch
        if isinstance(message, SharedTensor):
            with self.reader.borrow(message) as tensor:
                array = torch.from_dlpack(tensor) if self.on_gpu else np.from_dlpack(tensor)
                self.usable[number] = time.time()
                del array
        else:
            if self.on_gpu:
                torch.from_numpy(to_numpy(message)).cuda()
                torch.cuda.synchronize()
            self.usable[number] = time.time()
        return Tensor(header=message.header)

    def times(self) -> tuple[dict[int, float], dict[int, float]]:
        return self.arrived, self.usable


class RustDetector:
    """The same, as a process of its own: src/bin/detector.rs."""

    def __init__(self, ros: rig.Rig, topic: str) -> None:
        self.process = ros.spawn("detector", topic, ros.backend)
        self.answers = ros.collect("detections", Tensor, depth=5)

    def times(self) -> tuple[dict[int, float], dict[int, float]]:
        return logged(self.process.log, "arrived"), logged(self.process.log, "usable")


DETECTORS: dict[str, type[RustDetector | PythonDetector]] = {"Rust": RustDetector, "Python": PythonDetector}


def logged(log: str, name: str) -> dict[int, float]:
    """A time in seconds for each frame's number."""
    return {int(stamp) // 10**9: int(at) / 1e9 for stamp, at in re.findall(rf"stamp=(\d+).* {name}=(\d+)", log)}


def time_chain(contender: str, language: str, backend: str) -> Iterator[Result]:
    """The camera is this process."""
    is_shared = contender.endswith("shared")
    with rig.Rig(backend) as ros:
        if contender.startswith("ours"):
            node = ros.start("--log-level", "image_to_tensor:=debug", environment=rig.NO_PROFILE)
        else:
            node = ros.spawn("relay") if contender == "relay" else ros.spawn(sys.executable, HERE / "opencv_node.py")
        detector = DETECTORS[language](ros, "tensor/shared" if is_shared else "tensor")
        outputs = detector.answers
        frames = [rig.image(rig.noise(1920, 1080, seed=seed), "bgr8") for seed in range(16)]
        camera, sent = ros.connected_camera(outputs, frame=frames[0], depth=5), {}
        for number in range(1, WARM_UP + FRAMES + 1):
            frame = frames[number % len(frames)]
            frame.header = rig.header(number)
            sent[number] = time.time()
            ros.ask(camera, frame, outputs)
            ros.spin(sent[number] + 1 / 30 - time.time())
        received, (arrived, usable) = logged(node.log, "received"), detector.times()

    def row(span: str, starts: dict[int, float], ends: dict[int, float]) -> Result:
        figures = percentiles([ends[number] - starts[number] for number in list(sent)[WARM_UP:]])
        return {"path": "ros", "contender": contender, "workload": f"{language}: {span}", **figures}

    yield row("camera to detector", sent, usable if is_shared else arrived)
    if received:
        yield row("node's receipt to message", received, arrived)
        yield row("node's receipt to usable tensor", received, usable)


def results(has_gpu: bool) -> Iterator[Result]:
    os.environ.update(rig.CAMERA_PROFILE)
    for language in DETECTORS:
        for contender in "ours, tensor", "ours, tensor/shared", "relay", "rclpy and OpenCV":
            yield from time_chain(contender, language, "cuda" if has_gpu else "cpu")
