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
PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
WARM_UP, FRAMES = 20, 150


def time_chain(contender: str, backend: str) -> Iterator[Result]:
    """The camera and the detector are this process. The detector is done when the tensor is where its model runs."""
    if backend == "cuda":
        import torch
    reader, is_shared = TensorReader(), contender.endswith("shared")
    arrived: dict[int, float] = {}
    usable: dict[int, float] = {}

    def detect(message: Any) -> Tensor:
        number = message.header.stamp.sec
        arrived[number] = time.time()
        if is_shared:
            with reader.borrow(message) as tensor:
                array = torch.from_dlpack(tensor) if backend == "cuda" else np.from_dlpack(tensor)
                usable[number] = time.time()
                del array
        else:
            if backend == "cuda":
                torch.from_numpy(to_numpy(message)).cuda()
                torch.cuda.synchronize()
            usable[number] = time.time()
        return Tensor(header=message.header)

    with rig.Rig(backend) as ros:
        if contender.startswith("ours"):
            own_profile = dict.fromkeys(PROFILE_VARIABLES, "")
            node = ros.start("--log-level", "image_to_tensor:=debug", environment=own_profile)
        else:
            node = ros.spawn("relay") if contender == "relay" else ros.spawn(sys.executable, HERE / "opencv_node.py")
        outputs = ros.collect(
            *(("tensor/shared", SharedTensor) if is_shared else ("tensor", Tensor)), keep=detect, depth=5
        )
        frames = [rig.image(rig.noise(1920, 1080, seed=seed), "bgr8") for seed in range(16)]
        camera, sent = ros.connected_camera(outputs, frame=frames[0], depth=5), {}
        for number in range(1, WARM_UP + FRAMES + 1):
            frame = frames[number % len(frames)]
            frame.header = rig.header(number)
            sent[number] = time.time()
            ros.ask(camera, frame, outputs)
            ros.spin(sent[number] + 1 / 30 - time.time())
        log = node.log

    numbers = list(sent)[WARM_UP:]
    row = {"path": "ros", "contender": contender}
    ends = usable if is_shared else arrived
    yield {**row, "workload": "camera to detector", **percentiles([ends[n] - sent[n] for n in numbers])}
    if received := {int(a) // 10**9: int(b) / 1e9 for a, b in re.findall(r"stamp=(\d+) received=(\d+)", log)}:
        yield {
            **row,
            "workload": "node's receipt to usable tensor",
            **percentiles([usable[n] - received[n] for n in numbers]),
        }


def results(has_gpu: bool) -> Iterator[Result]:
    os.environ.update(dict.fromkeys(PROFILE_VARIABLES, str(HERE.parent / "config" / "fastdds_large_images.xml")))
    for contender in "ours, tensor", "ours, tensor/shared", "relay", "rclpy and OpenCV":
        yield from time_chain(contender, "cuda" if has_gpu else "cpu")
