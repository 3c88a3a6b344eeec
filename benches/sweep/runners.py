"""The ways in through Rust and C++. Each is a small library in this process, so it converts the wheel's own frames.

libsweep_runner.so, which benches/Cargo.toml builds, and libimage_to_tensor.so must be on LD_LIBRARY_PATH.
"""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_bool, c_char_p, c_double, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .calls import TURNS, Calls
from .row import overrides
from .timing import Contender

WAYS = "rust", "cpp"
MEMORIES = {"ordinary": 0, "pinned": 1, "gpu": 2}


class Call(ctypes.Structure):
    _fields_ = (
        ("encoding", c_char_p),
        ("frames", c_void_p),
        ("frame_bytes", c_size_t),
        ("batch", c_size_t),
        ("width", c_uint32),
        ("height", c_uint32),
        ("step", c_uint32),
        ("memory", c_uint32),
        ("boxes", c_void_p),
        ("box_count", c_size_t),
        ("out", c_void_p),
        ("out_bytes", c_size_t),
        ("is_out_on_gpu", c_bool),
    )


def compile_cpp(folder: Path) -> str:
    source, built = Path(__file__).with_name("runner.cpp"), str(folder / "cpp_runner.so")
    includes = source.resolve().parents[2] / "bindings/cpp/include"
    folders = [f"-L{it}" for it in os.environ.get("LD_LIBRARY_PATH", "").split(":") if it]
    options = "-std=c++17", "-O2", "-shared", "-fPIC", f"-I{includes}"
    subprocess.run(["g++", *options, source, *folders, "-limage_to_tensor", "-o", built], check=True)
    return built


@functools.cache
def load(way: str, folder: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(compile_cpp(folder) if way == "cpp" else "libsweep_runner.so")
    library.sweep_open.argtypes, library.sweep_open.restype = [c_char_p], c_void_p
    library.sweep_convert.argtypes, library.sweep_convert.restype = [c_void_p, POINTER(Call)], c_double
    library.sweep_close.argtypes, library.sweep_close.restype = [c_void_p], None
    return library


def address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def is_on_gpu(array: Any) -> bool:
    return getattr(array, "is_cuda", False)


@contextmanager
def contender(way: str, settings: dict[str, Any], calls: Calls, out: Any, folder: Path) -> Iterator[Contender]:
    library, row, boxes = load(way, folder), calls.row, calls.boxes.astype(np.float64)
    # In a rehearsal, what would be on the GPU is not.
    memory = MEMORIES["ordinary" if row.memory == "gpu" and not is_on_gpu(calls.pool) else row.memory]
    runner = library.sweep_open("\n".join(overrides(settings)).encode())
    if not runner:
        raise RuntimeError(f"the engine did not start through {way}")

    def arguments(turn: int) -> list[Call]:
        frames, _ = calls(turn)
        frame_bytes, (width, height) = frames.nbytes // row.batch, calls.sizes[turn % TURNS].tolist()
        pixels = address(frames), frame_bytes, row.batch, width, height, frame_bytes // frames.shape[1], memory
        tensor = address(out), out.nbytes, is_on_gpu(out)
        return [Call(row.encoding.encode(), *pixels, address(boxes[turn % TURNS]), row.boxes, *tensor)]

    def run(call: Call) -> float:
        if (seconds := library.sweep_convert(runner, call)) < 0:
            raise RuntimeError(f"the conversion failed through {way}")
        return float(seconds)

    try:
        yield Contender(way, arguments, run, has_own_clock=True)
    finally:
        library.sweep_close(runner)
