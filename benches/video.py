"""Video through the wheel, from a packet to the tensor, against PyAV and OpenCV. Both use one FFmpeg, on one thread."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

import cv2
import image_to_tensor as itt
import numpy as np
from python_peers import Array, Result, timed

SIZES = {"VGA": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
GROUP = 10
# About 7 Mbit/s at 1080p, as cameras send.
SETTINGS = f"keyint={GROUP}:scenecut=0:bframes=0:crf=26:subme=1:me=dia"


def ours(engine: itt.Engine, recipe: itt.Recipe, decoder: itt.VideoDecoder, packets: list[bytes], out: Array) -> None:
    for packet in packets:
        for picture in decoder.decode(packet):
            engine.convert(recipe, picture, out=out)


def by_pyav(decoder: Any, packets: list[Any], rgb: Array, resized: Array, out: Array) -> None:
    for packet in packets:
        for frame in decoder.decode(packet):
            cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420, rgb)
            cv2.resize(rgb, resized.shape[1::-1], resized)
            for plane, channel in zip(out[0], cv2.split(resized), strict=True):
                plane[: len(channel)] = channel


def results() -> Iterator[Result]:
    if not importlib.util.find_spec("av"):
        print("SKIPPED the video benchmarks: they need PyAV", file=sys.stderr)
        return
    import av

    from support import videos

    cv2.setNumThreads(1)
    engine, recipe = itt.Engine(backend="cpu", threads=1), itt.Recipe()
    for codec in videos.CODECS:
        for name, (width, height) in SIZES.items():
            packets = [it.data for it in videos.encode(codec, SETTINGS, GROUP, (width, height))]
            decoder = av.CodecContext.create(codec, "r")
            decoder.thread_count = 1
            rgb, resized = np.empty((height, width, 3), np.uint8), np.empty((height * 640 // width, 640, 3), np.uint8)
            found, expected = np.full((2, 1, 3, 640, 640), 114, np.float32)
            contenders = {
                "ours": functools.partial(ours, engine, recipe, itt.VideoDecoder(), packets, found),
                "PyAV, OpenCV": functools.partial(by_pyav, decoder, [*map(av.Packet, packets)], rgb, resized, expected),
            }
            for result in timed("video", f"{codec}, {name}", contenders, 1.0):
                yield result | {key: value / GROUP for key, value in result.items() if key.endswith("_us")}
            assert np.array_equal(found, expected)
