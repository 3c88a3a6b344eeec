"""Real streams from x264 and x265, and what PyAV and OpenCV make of them."""

import functools
import re
from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np
import skimage.data

CODECS = "h264", "hevc"
ENCODERS = {"h264": "x264", "hevc": "x265"}
QUIET = {"h264": "", "hevc": "log-level=none:pools=1:frame-threads=1:"}
# With these, the key frames are the numbers 0, 10, 20 and so on.
LIVE = "keyint=10:scenecut=0:bframes=0"
REORDERED = "keyint=10:scenecut=0:bframes=3:b-adapt=0"
BT601 = ":colormatrix=smpte170m"
# NVDEC takes no H.265 with a side below 144.
SIZE = WIDTH, HEIGHT = 160, 144


class Coded(NamedTuple):
    """One packet. Its number is its picture's place in the order of showing."""

    number: int
    data: bytes
    is_key: bool
    planes: np.ndarray

    @property
    def seconds(self):
        return 100 + self.number / 30

    @property
    def rgb(self):
        return cv2.cvtColor(self.planes, cv2.COLOR_YUV2RGB_I420)


def scene(count, size):
    """A camera that pans over a photograph."""
    width, height = size
    photograph = np.tile(skimage.data.coffee(), (height // 400 + 2, width // 600 + 2, 1))
    return [photograph[n % 400 :][:height, 3 * n % 600 :][:, :width] for n in range(count)]


@functools.cache
def encode(codec, settings=LIVE, count=40, size=SIZE, pixel_format="yuv420p"):
    """The packets, in the order in which they are sent. `settings` are the encoder's own."""
    encoder = av.CodecContext.create(f"lib{ENCODERS[codec]}", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = *size, pixel_format, Fraction(1, 30)
    encoder.thread_count = 1
    encoder.options = {f"{ENCODERS[codec]}-params": QUIET[codec] + settings}
    packets = []
    for number, rgb in enumerate(scene(count, size)):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(format=pixel_format)
        frame.pts, frame.pict_type = number, av.video.frame.PictureType.NONE
        packets += encoder.encode(frame)
    packets += encoder.encode(None)

    decoder = av.CodecContext.create(codec, "r")
    # Otherwise FFmpeg crops less at the left, to keep its rows aligned.
    decoder.options = {"flags": "unaligned"}
    frames = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    planes = {frame.pts: frame.to_ndarray() for frame in frames if frame.format.name in ("yuv420p", "yuvj420p")}
    return [Coded(it.pts, bytes(it), it.is_keyframe, planes.get(it.pts)) for it in packets]


def shown(packets):
    return sorted(packets, key=lambda packet: packet.number)


def units(data):
    """The NAL units, each with its start code."""
    return [b"\0\0\1" + unit for unit in re.split(b"\0\0\0?\1", data)[1:]]


def without_vui(packet):
    """The same H.264 as many cameras send it: its sequence set does not say how far pictures are reordered."""

    def shorten(unit):
        bits, place = "".join(f"{byte:08b}" for byte in unit[3:].replace(b"\0\0\3", b"\0\0")), 32
        # x264's High profile with order counts, and with neither scaling lists nor a crop: codes, and flags after them.
        for codes, flags in (4, 2), (4, 1), (2, 3):
            for _ in range(codes):
                place += 2 * (bits.index("1", place) - place) + 1
            place += flags
        kept = bits[:place] + "01" + "0" * (-(place + 2) % 8)
        return unit[:3] + int(kept, 2).to_bytes(len(kept) // 8, "big")

    return packet._replace(data=b"".join(shorten(it) if it[3] & 31 == 7 else it for it in units(packet.data)))
