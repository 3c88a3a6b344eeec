"""Maps a network's results back to the camera image. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from typing import Any

from image_to_tensor_msgs.msg import Letterbox, TensorInfo
from numpy.typing import ArrayLike, NDArray

from . import _geometry
from ._geometry import batch_boxes_to_source, boxes_to_source, points_to_source

__all__ = ["batch_boxes_to_source", "boxes_to_source", "mask_to_source", "points_to_source"]


def _size_of(info: TensorInfo) -> tuple[int, int]:
    if len(info.shape) != 4 or info.layout not in ("nchw", "nhwc"):
        raise ValueError(f"info has the shape {list(info.shape)} and the layout {info.layout!r}: give message.info")
    return info.shape[info.layout.index("w")], info.shape[info.layout.index("h")]


def mask_to_source(
    mask: ArrayLike, letterbox: Letterbox, tensor_size: tuple[int, int] | None = None, *, info: TensorInfo | None = None
) -> NDArray[Any]:
    """A mask or label map of shape (..., height, width), resampled by nearest neighbour to the source frame.

    The mask covers the whole tensor, padding included, at any resolution. So give the message's `info`, or the
    tensor's (width, height). What the network did not see becomes 0.
    """
    if info is not None:
        if tensor_size is not None:
            raise ValueError("give either tensor_size or info, not both")
        tensor_size = _size_of(info)
    if tensor_size is None:
        raise ValueError(
            "a letterbox does not say how large its tensor is: "
            "give info=message.info, or the tensor's tensor_size=(width, height)"
        )
    return _geometry.mask_to_source(mask, letterbox, tensor_size)
