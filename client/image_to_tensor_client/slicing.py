"""Gives a model with a fixed batch all the entries of one tensor, a few at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from image_to_tensor_msgs.msg import Letterbox, TensorInfo

from .reader import BorrowedTensor


class Slice(NamedTuple):
    """As many entries as the model takes."""

    tensor: Any
    info: TensorInfo
    """The slice's own shape and letterboxes. A row that only fills the batch has an empty letterbox, as padding has."""
    entries: list[int | None]
    """For each row, its entry's number in the whole tensor. A row that only fills the batch has None."""


def slices(tensor: Any, info: TensorInfo, batch_size: int) -> Iterator[Slice]:
    """Cuts a borrowed tensor, or an array of NumPy's, PyTorch's or CuPy's, into slices of `batch_size` rows.

    They are views, so the last may begin with entries that the one before had. Only a tensor with too few entries for
    one slice is copied.
    """
    if not isinstance(info, TensorInfo):
        raise TypeError(f"`info` is of type {type(info).__name__}: give message.info")
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"`batch_size` is {batch_size!r}: give the model's own. A dynamic batch needs no slices")
    count, batch_size = len(info.letterboxes), int(batch_size)
    if len(tensor) != count:
        raise ValueError(f"the tensor has {len(tensor)} entries, and its info has {count}: give message.info")
    if 0 < count < batch_size:
        tensor = _repeat_last_entry(tensor, batch_size)
    for first_new in range(0, count, batch_size):
        first = min(first_new, len(tensor) - batch_size)
        entries = [entry if first_new <= entry < count else None for entry in range(first, first + batch_size)]
        sliced = copy.copy(info)
        sliced.shape = [batch_size, *info.shape[1:]]
        sliced.letterboxes = [Letterbox() if entry is None else info.letterboxes[entry] for entry in entries]
        yield Slice(tensor[first : first + batch_size], sliced, entries)


def _repeat_last_entry(tensor: Any, batch_size: int) -> Any:
    if isinstance(tensor, BorrowedTensor):
        if tensor.is_on_gpu:
            raise ValueError(
                f"the tensor has {len(tensor)} entries, and the model takes {batch_size}: slice "
                f"torch.from_dlpack(tensor) or CuPy's, which can be filled up. If there are never more than "
                f"{batch_size} entries, the node's `batch_size: {batch_size}` pads the tensor instead"
            )
        tensor = np.asarray(tensor)
    return tensor[[min(row, len(tensor) - 1) for row in range(batch_size)]]
