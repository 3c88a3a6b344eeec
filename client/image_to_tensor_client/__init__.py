"""For detector authors: read image_to_tensor's tensors, and map results back to the camera image."""

from .arrays import to_numpy
from .geometry import batch_boxes_to_source, boxes_to_source, mask_to_source, points_to_source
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
    "mask_to_source",
    "points_to_raw",
    "points_to_source",
    "slices",
    "to_numpy",
]
