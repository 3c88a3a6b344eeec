"""For detector authors: read image_to_tensor's tensors, and map results back to the camera image."""

from .arrays import to_numpy
from .geometry import (
    batch_boxes_to_source,
    boxes_to_source,
    boxes_to_tensor,
    camera_matrix,
    mask_to_source,
    mask_to_tensor,
    oriented_boxes_to_source,
    oriented_boxes_to_tensor,
    points_to_source,
    points_to_tensor,
)
from .lens import boxes_to_raw, points_to_raw
from .reader import BorrowedTensor, BorrowError, ExpiredError, TensorReader, UnreachableError
from .slicing import Slice, slices

__all__ = [
    "BorrowError",
    "BorrowedTensor",
    "ExpiredError",
    "Slice",
    "TensorReader",
    "UnreachableError",
    "batch_boxes_to_source",
    "boxes_to_raw",
    "boxes_to_source",
    "boxes_to_tensor",
    "camera_matrix",
    "mask_to_source",
    "mask_to_tensor",
    "oriented_boxes_to_source",
    "oriented_boxes_to_tensor",
    "points_to_raw",
    "points_to_source",
    "points_to_tensor",
    "slices",
    "to_numpy",
]
