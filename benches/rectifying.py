"""Rectifying and converting on one CPU thread: ours, and OpenCV's remap and resize with its maps made beforehand."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import yaml
from python_peers import Array, Result, Workload, measure

LENS = Path(__file__).with_name("wide_lens.yaml")
WORKLOAD = Workload("1936x1216 bgr8, rectified", (1936, 1216), "bgr8", [], 1, 0)


def opencv() -> Result:
    cv2.setNumThreads(1)
    lens = yaml.safe_load(LENS.read_text())
    names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    k, d, r, p = (np.reshape(lens[name]["data"], (lens[name]["rows"], -1)) for name in names)
    maps = cv2.initUndistortRectifyMap(k, d, r, p, WORKLOAD.size, cv2.CV_16SC2)
    rectified, resized = (np.empty((height, width, 3), np.uint8) for width, height in (WORKLOAD.size, WORKLOAD.content))
    tensor = WORKLOAD.padded_tensor()

    def convert(batch: Array) -> None:
        cv2.remap(batch[0], *maps, cv2.INTER_LINEAR, rectified)
        WORKLOAD.store(cv2.resize(rectified, WORKLOAD.content, resized), tensor[0])

    return measure(convert, WORKLOAD.batches())


def ours() -> Result:
    settings = "backend:=cpu", "threads:=1", "rectify:=true", f"camera_info_url:={json.dumps(str(LENS))}"
    command = ["image_to_tensor", "bench", "--json", "--size", "1936x1216", *(f"-p{it}" for it in settings)]
    timing = json.loads(subprocess.check_output(command))
    return {key: timing[key] for key in ("median_us", "p99_us")}


def results() -> Iterator[Result]:
    yield {"fact": "Rectifying peer", "value": f"OpenCV {cv2.__version__}"}
    for contender, run in ("ours", ours), ("OpenCV", opencv):
        yield {"path": "rectifying", "workload": WORKLOAD.name, "contender": contender, **run()}
