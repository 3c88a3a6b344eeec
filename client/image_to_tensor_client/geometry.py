"""Maps a network's results back to the camera image. Pixel (0, 0) spans 0..1, as box corners do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from image_to_tensor_msgs.msg import Letterbox, TensorInfo
from numpy.typing import ArrayLike, NDArray


def rows_of(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.shape == (0,):
        return array.reshape(0, length)
    if array.shape[-1:] != (length,):
        raise ValueError(f"{what} must have the shape (..., {length}), not {array.shape}")
    return array


def points_to_source(xy: ArrayLike, letterbox: Letterbox) -> NDArray[np.float64]:
    """Points of shape (..., 2), from the tensor's pixels to the source frame's."""
    matrix = np.asarray(letterbox.to_source, np.float64).reshape(2, 3)
    return np.asarray(rows_of(xy, 2, "points") @ matrix[:, :2].T + matrix[:, 2])


def boxes_to_source(xyxy: ArrayLike, letterbox: Letterbox) -> NDArray[np.float64]:
    """Boxes of shape (..., 4) in the source frame, with their corners sorted again and clipped to it."""
    boxes = rows_of(xyxy, 4, "boxes")
    corners = np.sort(points_to_source(boxes.reshape(-1, 2, 2), letterbox), axis=1)
    return np.asarray(corners.clip(0, [letterbox.source_width, letterbox.source_height]).reshape(boxes.shape))


def batch_boxes_to_source(
    xyxy: ArrayLike, letterboxes: Sequence[Letterbox], entries: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The boxes of all a batch's entries, such as tiles, each in its whole source frame.

    They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
    """
    boxes, count = rows_of(xyxy, 4, "boxes").copy(), len(letterboxes)
    owners = np.arange(count) if entries is None else np.asarray(entries)
    if boxes.shape[:-1][: owners.ndim] != owners.shape or not np.isin(owners, range(count)).all():
        raise ValueError(
            f"boxes of shape {boxes.shape} do not fit {count} entries: give them as (entries, ..., 4), "
            "or give each one's number in `entries`"
        )
    for entry, letterbox in enumerate(letterboxes):
        boxes[owners == entry] = boxes_to_source(boxes[owners == entry], letterbox)
    return boxes


def _keeps_aspect_ratio(letterbox: Letterbox) -> bool:
    """Whether the two scales differ by no more than rounding each side to whole pixels explains."""
    rounding = letterbox.scale_x / letterbox.content_width + letterbox.scale_y / letterbox.content_height
    return bool(abs(letterbox.scale_x - letterbox.scale_y) <= rounding)


def _is_evidently_the_tensors_size(width: int, height: int, letterbox: Letterbox) -> bool:
    """Whether this size leaves the padding that the node gives such content. Rounding may add a pixel."""
    pad_right = width - letterbox.pad_left - letterbox.content_width
    pad_bottom = height - letterbox.pad_top - letterbox.content_height
    if pad_right < 0 or pad_bottom < 0 or 0 in (letterbox.content_width, letterbox.content_height):
        return False
    is_centred = abs(pad_right - letterbox.pad_left) <= 1 and abs(pad_bottom - letterbox.pad_top) <= 1
    if is_centred or letterbox.pad_left or letterbox.pad_top:
        return bool(is_centred)
    # Content in the top left corner was scaled until it reached one of the far edges.
    return _keeps_aspect_ratio(letterbox) and bool(min(pad_right, pad_bottom) <= 1)


def _size_of(info: TensorInfo) -> tuple[int, int]:
    if len(info.shape) != 4 or info.layout not in ("nchw", "nhwc"):
        raise ValueError(f"info has the shape {list(info.shape)} and the layout {info.layout!r}: give message.info")
    return info.shape[info.layout.index("w")], info.shape[info.layout.index("h")]


def mask_to_source(
    mask: ArrayLike, letterbox: Letterbox, tensor_size: tuple[int, int] | None = None, *, info: TensorInfo | None = None
) -> NDArray[Any]:
    """A mask or label map of shape (..., height, width), resampled by nearest neighbour to the source frame.

    The mask covers the whole tensor, padding included, at any resolution. Give the message's `info`, or
    the tensor's (width, height). Without either, the mask must have the tensor's own size, and the
    letterbox must bear that out. What the network did not see becomes 0.
    """
    masks = np.asarray(mask)
    if masks.ndim < 2 or 0 in masks.shape[-2:]:
        raise ValueError(f"a mask must have the shape (..., height, width), not {masks.shape}")
    if letterbox.source_width == 0:
        return masks[..., :0, :0]

    height, width = masks.shape[-2:]
    if info is not None:
        if tensor_size is not None:
            raise ValueError("give either tensor_size or info, not both")
        tensor_size = _size_of(info)
    elif tensor_size is None:
        if not _is_evidently_the_tensors_size(width, height, letterbox):
            raise ValueError(
                f"the letterbox does not show that its tensor is {width}x{height}, as the mask is: "
                "give info=message.info, or the tensor's tensor_size=(width, height)"
            )
        tensor_size = width, height
    tensor_width, tensor_height = tensor_size
    right, bottom = letterbox.pad_left + letterbox.content_width, letterbox.pad_top + letterbox.content_height
    if right > tensor_width or bottom > tensor_height:
        raise ValueError(
            f"the letterbox does not fit a {tensor_width}x{tensor_height} tensor: "
            "give the info of its own message, or that tensor's tensor_size=(width, height)"
        )

    to_tensor = np.linalg.inv(np.append(letterbox.to_source, [0, 0, 1]).reshape(3, 3))
    columns, rows = np.arange(letterbox.source_width) + 0.5, np.arange(letterbox.source_height)[:, None] + 0.5
    x, y = (a * columns + b * rows + c for a, b, c in to_tensor[:2])
    is_seen = (letterbox.pad_left <= x) & (x < right) & (letterbox.pad_top <= y) & (y < bottom)
    x_index = (x * width / tensor_width).astype(np.intp).clip(0, width - 1)
    y_index = (y * height / tensor_height).astype(np.intp).clip(0, height - 1)
    return np.where(is_seen, masks[..., y_index, x_index], masks.dtype.type(0))
