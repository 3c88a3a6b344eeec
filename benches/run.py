"""Runs the benchmarks, and prints a line of JSON for each result. Usage: [ROUNDS=3] run.py [PART...]"""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import depth
import filters
import jpegs
import over_ros
import python_peers
import rectifying
from python_peers import Result

import video

SCRATCH = tempfile.TemporaryDirectory()
HAS_GPU = subprocess.run(["image_to_tensor", "doctor", "-p", "backend:=cuda"], capture_output=True).returncode == 0


def compiled(*arguments: str) -> Iterator[Result]:
    # kornia would otherwise take every core.
    environment = {**os.environ, "RAYON_NUM_THREADS": "1"}
    return map(
        json.loads, subprocess.check_output(["image_to_tensor_benches", *arguments], env=environment).splitlines()
    )


def cpu() -> Iterator[Result]:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown"]
    yield {"fact": "Processor", "value": f"{model[0]}, {os.cpu_count()} cores"}
    yield from compiled("cpu")
    yield from python_peers.on_cpu()


@functools.cache
def jpeg_paths() -> list[Path]:
    paths = [Path(SCRATCH.name, f"{name}.jpg") for name in jpegs.files()]
    for path, file in zip(paths, jpegs.files().values(), strict=True):
        path.write_bytes(file)
    return paths


@functools.cache
def gpu_peers() -> Path:
    library, sources = Path(SCRATCH.name, "peers.so"), Path(__file__).with_name("peers").glob("*.cu")
    options = "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC,-fopenmp", "--threads=0"
    libraries = "-lgomp", "-lnppc", "-lnppicc", "-lnppidei", "-lnppig", "-lnvjpeg"
    subprocess.run(["nvcc", *options, *sources, *libraries, "-o", library], check=True)
    return library


def can_time_gpu() -> bool:
    if HAS_GPU and shutil.which("nvcc"):
        return True
    print("SKIPPED the GPU benchmarks: they need a GPU, nvcc, NPP and nvJPEG", file=sys.stderr)
    return False


def gpu() -> Iterator[Result]:
    if can_time_gpu():
        yield from compiled("gpu", str(gpu_peers()))
        yield from python_peers.on_gpu()


def jpeg() -> Iterator[Result]:
    yield from jpegs.on_cpu()
    if can_time_gpu():
        yield from compiled("jpeg", str(gpu_peers()), *map(str, jpeg_paths()))
        yield from jpegs.on_gpu()


def scaling() -> Iterator[Result]:
    """Ten times the pixels, in the frame and in the tensor, and ten times the batch."""
    usual = ["--size", "1936x1216"]
    sizes = {
        "1936x1216 to 640x640": usual,
        "6122x3846 to 2024x2024": ["--size", "6122x3846", "-p", "width:=2024", "-p", "height:=2024"],
        "batch of 20": [*usual, "--batch", "20"],
        "batch of 200": [*usual, "--batch", "200"],
    }
    for backend in ["cpu", "cuda"] if HAS_GPU else ["cpu"]:
        for name, arguments in sizes.items():
            command = ["image_to_tensor", "bench", "--json", "-p", f"backend:={backend}", *arguments]
            timing = json.loads(subprocess.check_output(command))
            figures = {key: timing[key] for key in ("median_us", "p99_us", "memory_mb")}
            yield {"path": "scaling", "workload": name, "contender": backend, **figures}


PARTS: dict[str, Callable[[], Iterator[Result]]] = {
    "cpu": cpu,
    "gpu": gpu,
    "depth": lambda: depth.results(HAS_GPU),
    "filters": lambda: filters.results(HAS_GPU),
    "jpeg": jpeg,
    "rectifying": rectifying.results,
    "ros": lambda: over_ros.results(HAS_GPU, jpeg_paths()[0]),
    "scaling": scaling,
    "video": lambda: video.results(HAS_GPU),
}

# A shared host's speed drifts over minutes, so the contenders take turns. The scaling part has no peers.
ROUNDS = int(os.environ.get("ROUNDS", "3"))

if __name__ == "__main__":
    parts = sys.argv[1:] or list(PARTS)
    for part in parts + [part for part in parts if part != "scaling"] * (ROUNDS - 1):
        for result in PARTS[part]():
            print(json.dumps(result), flush=True)
