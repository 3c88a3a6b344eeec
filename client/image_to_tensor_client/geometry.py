"""Maps between a tensor's pixels and the camera image's. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from typing import Any

from image_to_tensor_msgs.msg import Letterbox, TensorInfo
from numpy.typing import ArrayLike, NDArray

from . import _masks
from ._camera import camera_matrix
from ._geometry import (
    batch_boxes_to_source,
    boxes_to_source,
    boxes_to_tensor,
    oriented_boxes_to_source,
    oriented_boxes_to_tensor,
    points_to_source,
    points_to_tensor,
)

__all__ = [
    "batch_boxes_to_source",
    "boxes_to_source",
    "boxes_to_tensor",
    "camera_matrix",
    "mask_to_source",
    "mask_to_tensor",
    "oriented_boxes_to_source",
    "oriented_boxes_to_tensor",
    "points_to_source",
    "points_to_tensor",
]


def mask_to_source(
    mask: ArrayLike,
    letterbox: Letterbox,
    tensor_size: tuple[int, int] | None = None,
    *,
    info: TensorInfo | None = None,
    interpolation: _masks.Interpolation | None = None,
    fill: float | None = None,
) -> NDArray[Any]:
    """A mask, label map or logits of shape (..., height, width), resampled to the source frame.

    The mask covers the whole tensor, padding included, at any resolution. So give the message's `info`, or the
    tensor's (width, height).

    interpolation: By default "linear" for floats, and "nearest" for other types.
    fill: For the pixels that the network did not see. By default NaN for floats, and 0 for other types.
    """
    return _masks.mask_to_source(mask, letterbox, _size_of(tensor_size, info), interpolation, fill)


def mask_to_tensor(
    mask: ArrayLike,
    letterbox: Letterbox,
    tensor_size: tuple[int, int] | None = None,
    *,
    info: TensorInfo | None = None,
    interpolation: _masks.Interpolation | None = None,
    fill: float | None = None,
) -> NDArray[Any]:
    """A mask of shape (..., height, width) with the source frame's size, resampled to the tensor's.

    The other arguments are those of `mask_to_source`. The padding is `fill`.
    """
    return _masks.mask_to_tensor(mask, letterbox, _size_of(tensor_size, info), interpolation, fill)


def _size_of(tensor_size: tuple[int, int] | None, info: TensorInfo | None) -> tuple[int, int]:
    if info is None:
        if tensor_size is None:
            raise ValueError(
                "a letterbox does not say how large its tensor is: "
                "give info=message.info, or the tensor's tensor_size=(width, height)"
            )
        return tensor_size
    if tensor_size is not None:
        raise ValueError("give either tensor_size or info, not both")
    if len(info.shape) != 4 or info.layout not in ("nchw", "nhwc"):
        raise ValueError(f"info has the shape {list(info.shape)} and the layout {info.layout!r}: give message.info")
    return info.shape[info.layout.index("w")], info.shape[info.layout.index("h")]
