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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import SharedTensor, Tensor
from python_peers import Result, percentiles
from rclpy.utilities import get_rmw_implementation_identifier

from support import rig

HERE = Path(__file__).resolve().parent
WARM_UP, FRAMES = 20, 60
FULL_HD = "1920x1080"
SIZES = ["640x480", FULL_HD, "3840x2160"]
HERTZ = 30
# For all the topics together. DDS cannot carry these frames any faster on two cores.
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


class Chain(NamedTuple):
    """The process whose CPU time and page faults count, and the one that says when it had each frame."""

    node: rig.Process
    end: Detector | Subscriber


def time_chains(ros: rig.Rig, chains: list[Chain], source: str, topics: list[str], boxes: int = 0) -> list[Result]:
    """Several chains have a topic each and get the frames in turn, so that the host's drifting speed hits all alike."""
    warm_up, frames = WARM_UP * len(chains), FRAMES * len(chains)
    hertz, order = SLOWER_HERTZ.get(source, HERTZ * len(chains)), "in-turn" if len(chains) > 1 else "together"
    camera = ros.spawn("camera", warm_up + frames, hertz, source, boxes, order, *topics)
    ros.wait_for_log(camera, f"stamp={warm_up}000000000")
    at_start = [(node.cpu_seconds(), node.page_faults()) for node, _ in chains]
    if any(isinstance(end, PythonDetector) for _, end in chains):
        ros.wait_for(lambda: camera.status is not None)
    else:
        # Spinning would take a core from those who are timed.
        camera.popen.wait()
    sent = logged(camera.log, "sent")

    def result(chain: Chain, cpu_at_start: float, faults_at_start: int) -> Result:
        times = [usable - sent[number] for number, usable in chain.end.times().items() if number > warm_up]
        return percentiles(times) | {
            "cpu_us": (chain.node.cpu_seconds() - cpu_at_start) / FRAMES * 1e6,
            "page_faults": (chain.node.page_faults() - faults_at_start) / FRAMES,
            "arrived": len(times),
            "sent": FRAMES,
        }

    return [result(chain, *start) for chain, start in zip(chains, at_start, strict=True)]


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


def beside_a_subscriber(size: str, backend: str) -> list[Result]:
    """The results of the subscriber and of our node."""
    with camera_profile(size), rig.Rig(backend) as ros:
        subscriber, detector = Subscriber(ros), RustDetector(ros, "tensor/shared")
        node = ros.start(image_topics=["/ours/image"], environment=rig.NO_PROFILE)
        chains = [Chain(subscriber.process, subscriber), Chain(node, detector)]
        return time_chains(ros, chains, size, ["image", "/ours/image"])


def raw_camera(contender: str, kind: type[Detector], backend: str) -> Result:
    with camera_profile(FULL_HD), rig.Rig(backend) as ros:
        detector = kind(ros, "tensor/shared" if contender.endswith("shared") else "tensor")
        if contender.startswith("ours"):
            node = ros.start(environment=rig.NO_PROFILE)
        else:
            node = ros.spawn("relay") if contender == "relay" else ros.spawn(sys.executable, HERE / "opencv_node.py")
        return time_chains(ros, [Chain(node, detector)], FULL_HD, ["image"])[0]


def six_jpeg_cameras(file: Path, backend: str) -> Result:
    topics = [f"/camera{number}/image/compressed" for number in range(6)]
    with camera_profile(FULL_HD), rig.Rig(backend) as ros:
        detector = RustDetector(ros, "tensor/shared")
        node = ros.start(image_topics=topics, environment=rig.NO_PROFILE)
        return time_chains(ros, [Chain(node, detector)], str(file), topics)[0]


def new_boxes(boxes: int, backend: str) -> Result:
    """From the `publish` of the boxes, whose 1080p frame the node has already. Each becomes 64x64."""
    with camera_profile(FULL_HD), rig.Rig(backend) as ros:
        detector = RustDetector(ros, "tensor/shared")
        # The node keeps frames for their boxes, and the warm-up must be enough to fill that queue.
        settings = {"use_regions": True, "queue_memory": 64, "resize_mode": "stretch", "width": 64, "height": 64}
        node = ros.start(environment=rig.NO_PROFILE, **settings)
        return time_chains(ros, [Chain(node, detector)], FULL_HD, ["image"], boxes)[0]


def results(has_gpu: bool, jpeg: Path) -> Iterator[Result]:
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
    for each in ["cuda", "cpu"] if has_gpu else ["cpu"]:
        row = {"path": "rig", "workload": "six 1080p JPEG cameras", "contender": each}
        yield row | six_jpeg_cameras(jpeg, each)


def figure(rounds: Sequence[Result], name: str) -> float:
    return float(median(it[name] for it in rounds))


def cell(rounds: Sequence[Result]) -> str:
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
        rounds = [beside_a_subscriber(size, options.backend) for _ in range(options.rounds)]
        alone, ours = zip(*rounds, strict=True)
        ratios = [our["median_us"] / their["median_us"] for their, our in rounds]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {size} bgr8 | {cell(alone)} | {cell(ours)} | {ratio} |", flush=True)
    for boxes in options.boxes:
        with_boxes = [new_boxes(boxes, options.backend) for _ in range(options.rounds)]
        print(f"| {boxes} new boxes | - | {cell(with_boxes)} | - |", flush=True)


if __name__ == "__main__":
    main()
