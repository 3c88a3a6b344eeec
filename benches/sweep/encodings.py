"""What each encoding's array looks like."""

from __future__ import annotations

from typing import Any

import numpy as np

PACKED = [f"{order}{depth}" for depth in ("8", "16", "32f") for order in ("rgb", "bgr", "rgba", "bgra", "mono")]
YUV_422 = ["yuyv", "yuv422_yuy2", "uyvy", "yuv422"]
YUV_420 = ["nv12", "nv21", "i420", "yv12"]
YUV = [*YUV_422, *YUV_420, "nv24"]
BAYER = [f"bayer_{pattern}{depth}" for depth in ("8", "16") for pattern in ("rggb", "grbg", "gbrg", "bggr")]
ALL = PACKED + YUV + BAYER


def sample_type(encoding: str) -> np.dtype[Any]:
    return np.dtype("float32" if encoding.endswith("32f") else "uint16" if encoding.endswith("16") else "uint8")


def order(encoding: str) -> str:
    """A packed encoding's channels as OpenCV spells them, such as "BGRA" or "GRAY"."""
    return encoding.removesuffix("f").rstrip("0123456789").replace("mono", "gray").upper()


def channels(order: str) -> int:
    return 1 if order == "GRAY" else len(order)


def pattern(encoding: str) -> str:
    """A mosaic's first two rows, such as "RGGB"."""
    return encoding.removeprefix("bayer_")[:4].upper()


def shape(encoding: str, width: int, height: int) -> tuple[int, int, int]:
    if encoding in PACKED:
        return height, width, channels(order(encoding))
    if encoding in YUV_422:
        return height, width, 2
    if encoding in YUV_420:
        return height * 3 // 2, width, 1
    return height * 3 if encoding == "nv24" else height, width, 1


def size_step(encoding: str) -> int:
    """What the width and the height are multiples of."""
    return 2 if encoding in YUV else 1
