"""Video through the wheel, from a packet to the tensor, against PyAV and OpenCV. On the CPU, both use one FFmpeg."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

import cv2
import image_to_tensor as itt
import numpy as np
from over_ros import HERTZ, RustDetector
from python_peers import THREADS, Array, Result, backends, percentiles, timed

from support import rig

CODECS = "h264", "hevc"
SIZES = {"VGA": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
GROUP = 10
RIG_GROUPS = 15
# About 7 Mbit/s at 1080p, as cameras send.
SETTINGS = f"keyint={GROUP}:scenecut=0:bframes=0:crf=26:subme=1:me=dia"


def ours(engine: itt.Engine, recipe: itt.Recipe, decoder: itt.VideoDecoder, packets: list[bytes], out: Any) -> None:
    for packet in packets:
        for picture in decoder.decode(packet):
            engine.convert(recipe, picture, out=out)


def decode_alone(decoder: itt.VideoDecoder, packets: list[bytes]) -> None:
    for packet in packets:
        decoder.decode(packet)


def by_pyav(decoder: Any, packets: list[Any], rgb: Array, resized: Array, store: Callable[[Array], None]) -> None:
    for packet in packets:
        for frame in decoder.decode(packet):
            cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420, rgb)
            cv2.resize(rgb, resized.shape[1::-1], resized)
            store(resized)


def store_on_host(out: Array, resized: Array) -> None:
    for plane, channel in zip(out[0], cv2.split(resized), strict=True):
        plane[: len(channel)] = channel


def store_on_gpu(out: Any, resized: Array) -> None:
    import torch

    out[0, :, : len(resized)] = torch.from_numpy(resized).cuda().permute(2, 0, 1)
    torch.cuda.synchronize()


def through_the_wheel(backend: Literal["cpu", "cuda"], codec: str, name: str) -> Iterator[Result]:
    import av

    from support import videos

    width, height = SIZES[name]
    engine, recipe = itt.Engine(backend=backend, threads=1), itt.Recipe()
    packets = [it.data for it in videos.encode(codec, SETTINGS, GROUP, (width, height))]
    decoder = av.CodecContext.create(codec, "r")
    # On the GPU's path the CPU has nothing else to do, so FFmpeg gets the threads that do not delay a picture.
    decoder.thread_type, decoder.thread_count = "SLICE", 1 if backend == "cpu" else THREADS
    cv2.setNumThreads(decoder.thread_count)
    rgb, resized = np.empty((height, width, 3), np.uint8), np.empty((height * 640 // width, 640, 3), np.uint8)
    tensors: Any = np.full((2, 1, 3, 640, 640), 114, np.float32)
    if backend == "cuda":
        import torch

        tensors = torch.from_numpy(tensors).cuda()
    found, expected = tensors
    store = functools.partial(store_on_host if backend == "cpu" else store_on_gpu, expected)
    contenders = {
        "ours": functools.partial(ours, engine, recipe, itt.VideoDecoder(engine), packets, found),
        "our decoding alone": functools.partial(decode_alone, itt.VideoDecoder(engine), packets),
        "PyAV, OpenCV": functools.partial(by_pyav, decoder, [*map(av.Packet, packets)], rgb, resized, store),
    }
    for result in timed(f"video on {backend}", f"{codec}, {name}", contenders, 0.5):
        yield result | {key: value / GROUP for key, value in result.items() if key.endswith("_us")}
    assert (found == expected).all()


def eight_cameras(codec: str, backend: str) -> Result:
    """1080p at 30 Hz, as one rig. The time runs from the first `publish` to the detector's borrow."""
    from support import videos
    from support.video_messages import FFMPEGPacket, message_of

    messages = [message_of(it) for it in videos.encode(codec, SETTINGS, GROUP, SIZES["1080p"])]
    topics, numbers, sent = [f"/camera{number}/image/ffmpeg" for number in range(8)], itertools.count(GROUP), {}
    with rig.Rig(backend) as ros:
        detector, node = RustDetector(ros, "tensor/shared"), ros.start(image_topics=topics)
        cameras = [ros.camera(topic, FFMPEGPacket) for topic in topics]

        def send_group() -> None:
            for message in messages:
                message.pts = next(numbers)
                message.header, sent[message.pts] = rig.header(message.pts), time.time()
                for camera in cameras:
                    camera.publish(message)
                time.sleep(max(0.0, sent[message.pts] + 1 / HERTZ - time.time()))

        ros.wait_for(lambda: len(detector.times()) > 2 * GROUP, send_group, period=0)
        sent.clear()
        cpu_at_start = node.cpu_seconds()
        for _ in range(RIG_GROUPS):
            send_group()
        cpu_us = (node.cpu_seconds() - cpu_at_start) / len(sent) * 1e6
        ros.spin(0.5)
        times = [usable - sent[number] for number, usable in detector.times().items() if number in sent]
    return percentiles(times) | {"cpu_us": cpu_us, "arrived": len(times), "sent": len(sent)}


def results(has_gpu: bool) -> Iterator[Result]:
    if not importlib.util.find_spec("av"):
        print("SKIPPED the video benchmarks: they need PyAV", file=sys.stderr)
        return
    for backend, codec in itertools.product(backends(has_gpu), CODECS):
        for name in SIZES:
            yield from through_the_wheel(backend, codec, name)
        # Without a GPU, the cameras and the detector would take the decoders' cores.
        if has_gpu:
            row = {"path": "rig", "workload": f"eight 1080p {codec} cameras", "contender": backend}
            yield row | eight_cameras(codec, backend)
