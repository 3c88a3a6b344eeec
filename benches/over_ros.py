"""From cameras in one process, through a node in another, to a detector in a third: reliable, at 30 Hz."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import SharedTensor, Tensor
from python_peers import Result, percentiles

from support import rig

HERE = Path(__file__).resolve().parent
WARM_UP, FRAMES = 30, 60


class PythonDetector:
    """Runs in this process. It is done when the tensor is where its model runs."""

    def __init__(self, ros: rig.Rig, topic: str) -> None:
        self.reader, self.on_gpu = TensorReader(), ros.backend == "cuda"
        self.usable: dict[int, float] = {}
        if self.on_gpu:
            import torch

            torch.cuda.synchronize()
        ros.collect(topic, Tensor if topic == "tensor" else SharedTensor, keep=self.detect, depth=5)

    def detect(self, message: Any) -> None:
        number = message.header.stamp.sec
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

    def times(self) -> dict[int, float]:
        return self.usable


class RustDetector:
    """The same, as a process of its own: src/bin/detector.rs."""

    def __init__(self, ros: rig.Rig, topic: str) -> None:
        self.process = ros.spawn("detector", topic, ros.backend)
        ros.wait_for_log(self.process, "ready")

    def times(self) -> dict[int, float]:
        return logged(self.process.log, "usable")


Detector = RustDetector | PythonDetector


def logged(log: str, name: str) -> dict[int, float]:
    """A time in seconds for each frame's number."""
    return {int(stamp) // 10**9: int(at) / 1e9 for stamp, at in re.findall(rf"stamp=(\d+).* {name}=(\d+)", log)}


def time_chain(ros: rig.Rig, node: rig.Process, detector: Detector, source: str, topics: list[str]) -> Result:
    """The CPU time is the node's alone, for each round of the cameras."""
    camera = ros.spawn("camera", WARM_UP + FRAMES, source, *topics)
    ros.wait_for_log(camera, f"stamp={WARM_UP}000000000")
    cpu_at_start = node.cpu_seconds()
    ros.wait_for(lambda: camera.status is not None)
    cpu_seconds = node.cpu_seconds() - cpu_at_start
    sent = logged(camera.log, "sent")
    times = [usable - sent[number] for number, usable in detector.times().items() if number > WARM_UP]
    return {**percentiles(times), "cpu_us": cpu_seconds / FRAMES * 1e6, "arrived": len(times), "sent": FRAMES}


def raw_camera(contender: str, kind: type[Detector], backend: str) -> Result:
    with rig.Rig(backend) as ros:
        detector = kind(ros, "tensor/shared" if contender.endswith("shared") else "tensor")
        if contender.startswith("ours"):
            node = ros.start(environment=rig.NO_PROFILE)
        else:
            node = ros.spawn("relay") if contender == "relay" else ros.spawn(sys.executable, HERE / "opencv_node.py")
        return time_chain(ros, node, detector, "raw", ["image"])


def six_jpeg_cameras(decoder: str, file: Path, backend: str) -> Result:
    topics = [f"/camera{number}/image/compressed" for number in range(6)]
    with rig.Rig(backend) as ros:
        detector = RustDetector(ros, "tensor/shared")
        node = ros.start(image_topics=topics, jpeg_decoder=decoder, environment=rig.NO_PROFILE)
        return time_chain(ros, node, detector, str(file), topics)


def results(has_gpu: bool, jpeg: Path) -> Iterator[Result]:
    os.environ.update(rig.CAMERA_PROFILE)
    backend = "cuda" if has_gpu else "cpu"
    ours = ["ours, tensor/shared", "ours, tensor"]
    detectors: list[tuple[str, type[Detector], list[str]]] = [
        ("Rust", RustDetector, [*ours, "relay", "rclpy and OpenCV"]),
        ("Python", PythonDetector, ours),
    ]
    for language, kind, contenders in detectors:
        for contender in contenders:
            row = {"path": "ros", "workload": f"1080p bgr8, detector in {language}", "contender": contender}
            yield row | raw_camera(contender, kind, backend)
    for decoder in ["exact", "nvjpeg"] if has_gpu else ["exact"]:
        row = {"path": "rig", "workload": "six 1080p JPEG cameras", "contender": decoder}
        yield row | six_jpeg_cameras(decoder, jpeg, backend)
