"""For detector authors: read image_to_tensor's tensors, and map results back to the camera image."""

from .arrays import to_numpy
from .geometry import boxes_to_source, mask_to_source, points_to_source
from .reader import BorrowedTensor, BorrowError, ExpiredError, TensorReader, UnreachableError

__all__ = [
    "BorrowError",
    "BorrowedTensor",
    "ExpiredError",
    "TensorReader",
    "UnreachableError",
    "boxes_to_source",
    "mask_to_source",
    "points_to_source",
    "to_numpy",
]
