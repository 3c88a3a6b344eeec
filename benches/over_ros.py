"""From cameras in one process, through a node in another, to a detector in a third, all reliable.

By itself, it compares the time to `tensor/shared` with the time that a subscriber takes merely to receive the frame.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import SharedTensor, Tensor
from python_peers import Result, percentiles
from rclpy.utilities import get_rmw_implementation_identifier

from support import rig

HERE = Path(__file__).resolve().parent
WARM_UP, FRAMES = 30, 60
FULL_HD = "1920x1080"
SIZES = ["640x480", FULL_HD, "3840x2160"]
HERTZ = 30
# DDS cannot carry these any faster on two cores.
SLOWER_HERTZ = {"3840x2160": 15}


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


class Subscriber:
    """It only receives the frames: src/bin/subscriber.rs. Under Cyclone it has the buffer that the node asks for."""

    def __init__(self, ros: rig.Rig) -> None:
        self.process = ros.spawn("subscriber", CYCLONEDDS_URI=f"file://{rig.CONFIG}/cyclonedds_large_images.xml")
        ros.wait_for_log(self.process, "ready")

    def times(self) -> dict[int, float]:
        return logged(self.process.log, "usable")


Detector = RustDetector | PythonDetector


def logged(log: str, name: str) -> dict[int, float]:
    """A time in seconds for each frame's number."""
    return {int(stamp) // 10**9: int(at) / 1e9 for stamp, at in re.findall(rf"stamp=(\d+).* {name}=(\d+)", log)}


def time_chain(
    ros: rig.Rig, node: rig.Process, end: Detector | Subscriber, source: str, topics: list[str], boxes: int = 0
) -> Result:
    """The CPU time and the page faults are the node's alone, for each round of the cameras."""
    camera = ros.spawn("camera", WARM_UP + FRAMES, SLOWER_HERTZ.get(source, HERTZ), source, boxes, *topics)
    ros.wait_for_log(camera, f"stamp={WARM_UP}000000000")
    cpu_at_start, faults_at_start = node.cpu_seconds(), node.page_faults()
    if isinstance(end, PythonDetector):
        ros.wait_for(lambda: camera.status is not None)
    else:
        # Spinning would take a core from those who are timed.
        camera.popen.wait()
    cpu_seconds, faults = node.cpu_seconds() - cpu_at_start, node.page_faults() - faults_at_start
    sent = logged(camera.log, "sent")
    times = [usable - sent[number] for number, usable in end.times().items() if number > WARM_UP]
    costs = {"cpu_us": cpu_seconds / FRAMES * 1e6, "page_faults": faults / FRAMES}
    return {**percentiles(times), **costs, "arrived": len(times), "sent": FRAMES}


@contextmanager
def camera_profile(size: str) -> Iterator[None]:
    """Our Fast DDS profile, with a segment that holds two frames of this size, as its comment asks."""
    width, height = map(int, size.split("x"))
    usual = 16 << 20
    segment = max(usual, 1 << (2 * width * height * 3).bit_length())
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write((rig.CONFIG / "fastdds_large_images.xml").read_text().replace(str(usual), str(segment)))
        file.flush()
        with patch.dict(os.environ, dict.fromkeys(rig.PROFILE_VARIABLES, file.name)):
            yield


def receiving_alone(size: str) -> Result:
    with camera_profile(size), rig.Rig() as ros:
        subscriber = Subscriber(ros)
        return time_chain(ros, subscriber.process, subscriber, size, ["image"])


def raw_camera(contender: str, kind: type[Detector], backend: str, size: str = FULL_HD) -> Result:
    with camera_profile(size), rig.Rig(backend) as ros:
        detector = kind(ros, "tensor/shared" if contender.endswith("shared") else "tensor")
        if contender.startswith("ours"):
            node = ros.start(environment=rig.NO_PROFILE)
        else:
            node = ros.spawn("relay") if contender == "relay" else ros.spawn(sys.executable, HERE / "opencv_node.py")
        return time_chain(ros, node, detector, size, ["image"])


def six_jpeg_cameras(decoder: str, file: Path, backend: str) -> Result:
    topics = [f"/camera{number}/image/compressed" for number in range(6)]
    with camera_profile(FULL_HD), rig.Rig(backend) as ros:
        detector = RustDetector(ros, "tensor/shared")
        node = ros.start(image_topics=topics, jpeg_decoder=decoder, environment=rig.NO_PROFILE)
        return time_chain(ros, node, detector, str(file), topics)


def new_boxes(boxes: int, backend: str) -> Result:
    """From the `publish` of the boxes, whose 1080p frame the node has already. Each becomes 64x64."""
    with camera_profile(FULL_HD), rig.Rig(backend) as ros:
        detector = RustDetector(ros, "tensor/shared")
        node = ros.start(use_regions=True, resize_mode="stretch", width=64, height=64, environment=rig.NO_PROFILE)
        return time_chain(ros, node, detector, FULL_HD, ["image"], boxes)


def results(has_gpu: bool, jpeg: Path) -> Iterator[Result]:
    backend = "cuda" if has_gpu else "cpu"
    ours = ["ours, tensor/shared", "ours, tensor"]
    detectors: list[tuple[str, type[Detector], list[str]]] = [
        ("Rust", RustDetector, [*ours, "relay", "rclpy and OpenCV"]),
        ("Python", PythonDetector, ours),
    ]
    row = {"path": "ros", "workload": "1080p bgr8, detector in Rust", "contender": "receiving alone"}
    yield row | receiving_alone(FULL_HD)
    for language, kind, contenders in detectors:
        for contender in contenders:
            row = {"path": "ros", "workload": f"1080p bgr8, detector in {language}", "contender": contender}
            yield row | raw_camera(contender, kind, backend)
    for decoder in ["exact", "nvjpeg"] if has_gpu else ["exact"]:
        row = {"path": "rig", "workload": "six 1080p JPEG cameras", "contender": decoder}
        yield row | six_jpeg_cameras(decoder, jpeg, backend)


def figure(rounds: list[Result], name: str) -> float:
    return float(median(it[name] for it in rounds))


def cell(rounds: list[Result]) -> str:
    times = f"{figure(rounds, 'median_us'):,.0f} [{figure(rounds, 'cpu_us'):,.0f}]"
    arrivals = f"{sum(it['arrived'] for it in rounds)} of {sum(it['sent'] for it in rounds)}"
    return f"{times}, {figure(rounds, 'page_faults'):,.0f} faults, {arrivals}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sizes", nargs="*", default=SIZES, metavar="WIDTHxHEIGHT", help="of the bgr8 frames")
    parser.add_argument("--boxes", nargs="*", default=[40, 200], type=int, help="how many a frame has")
    options = parser.parse_args()

    print(f"{get_rmw_implementation_identifier()}, {options.backend}: the medians of {options.rounds} rounds\n")
    print("| Workload | receiving alone | ours, tensor/shared | Ratio (range) |\n| --- | --: | --: | --: |")
    for size in options.sizes:
        alone, ours = [], []
        for _ in range(options.rounds):
            alone.append(receiving_alone(size))
            ours.append(raw_camera("ours, tensor/shared", RustDetector, options.backend, size))
        ratios = [our["median_us"] / their["median_us"] for our, their in zip(ours, alone, strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {size} bgr8 | {cell(alone)} | {cell(ours)} | {ratio} |", flush=True)
    for boxes in options.boxes:
        ours = [new_boxes(boxes, options.backend) for _ in range(options.rounds)]
        print(f"| {boxes} new boxes | - | {cell(ours)} | - |", flush=True)


if __name__ == "__main__":
    main()
