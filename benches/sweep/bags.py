"""The offline tool's rows: `image_to_tensor convert`, against rosbags, OpenCV and np.save. Both may use every core.

The tool's time includes its start and its hashes. The peer runs in this process, and hashes nothing.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

import cv2
import numpy as np
from image_to_tensor import Engine, Recipe
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from . import agreement, draw, encodings, lens, opencv_peer
from .calls import Calls, noise
from .row import Array, Row, overrides
from .timing import Contender, Match, quickest

TYPES = get_typestore(Stores.LATEST)
IMAGE = "sensor_msgs/msg/Image"
# A bag has as many frames as make so many bytes, with their tensors.
BYTES, FEWEST_FRAMES, MOST_FRAMES = 300_000_000, 8, 2000
CORES = len(os.sched_getaffinity(0))

Convert = Callable[[list[Array], None], Array]


def draw_row(random: Random) -> Row:
    """One that a bag of images can hold."""
    while True:
        row = draw.draw_row(random)
        if row.batch == 1 and not row.has_new_geometry and not row.is_channels_first:
            return row


def write_bag(path: Path, calls: Calls, count: int) -> None:
    types: Any = TYPES.types
    (width, height), encoding = calls.row.size, calls.row.encoding
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/camera", IMAGE, typestore=TYPES)
        for number in range(count):
            frame = calls(number)[0][0]
            header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](1 + number, 0), "camera")
            image = types[IMAGE](header, height, width, encoding, 0, frame[0].nbytes, frame.ravel().view(np.uint8))
            writer.write(connection, (1 + number) * 10**9, TYPES.serialize_cdr(image, IMAGE))


def convert_bag(bag: Path, output: Path, row: Row, converters: list[Convert]) -> None:
    """Each converter has a thread, which takes the next message whenever it is free."""
    output.mkdir()
    shape, lock = encodings.shape(row.encoding, *row.size), threading.Lock()

    def work(convert: Convert) -> None:
        while True:
            with lock:
                message = next(messages, None)
            if message is None:
                return
            number, (_, _, serialized) = message
            image: Any = TYPES.deserialize_cdr(serialized, IMAGE)
            frame = image.data.view(row.sample_type).reshape(shape).squeeze()
            np.save(output / f"{number:06}.npy", convert([frame], None))

    with Reader(bag) as reader, ThreadPoolExecutor(len(converters)) as threads:
        messages = enumerate(reader.messages())
        list(threads.map(work, converters))


@contextmanager
def match(row: Row, budget: float) -> Iterator[Match]:
    with tempfile.TemporaryDirectory() as folder:
        bag, output, settings = Path(folder, "bag"), Path(folder, "output"), lens.settings(row, Path(folder))
        calls = Calls(row, noise(row.sample_type, row.largest_sample))
        frame = calls(0)[0]
        tensor = Engine("cpu").convert(Recipe(**settings), frame, encoding=row.encoding).numpy()
        count = min(max(BYTES // (frame.nbytes + tensor.nbytes), FEWEST_FRAMES), MOST_FRAMES)
        write_bag(bag, calls, count)

        def clear(turn: int) -> list[Any]:
            shutil.rmtree(output, ignore_errors=True)
            return []

        def last_tensor(contender: Contender) -> Array:
            contender.result()
            return agreement.levels(row, np.load(output / f"{count - 1:06}.npy"))

        def peer(name: str, converters: list[Convert], threads: int) -> Contender:
            run = lambda: convert_bag(bag, output, row, converters)  # noqa: E731
            return Contender(f"rosbags, {name}, {count} frames", clear, run, lambda: cv2.setNumThreads(threads))

        command = ["image_to_tensor", "convert", str(bag), "--output", str(output), "-pbackend:=cpu"]
        command += [f"-p{it}" for it in overrides(settings)]
        ours = Contender("tool", clear, lambda: subprocess.run(command, check=True, capture_output=True))
        cv2.ipp.setUseIPP(True)
        converters = [opencv_peer.contender(row, calls, np.empty_like(tensor), budget).run for _ in range(CORES)]
        peers = [peer("a frame for each core", converters, 1), peer("OpenCV's threads", converters[:1], CORES)]
        try:
            expected = last_tensor(ours)
            best = quickest(peers, 0)
            agreement.check(row, best.name, last_tensor(best), expected)
            yield Match([ours], best)
        finally:
            cv2.setNumThreads(1)
