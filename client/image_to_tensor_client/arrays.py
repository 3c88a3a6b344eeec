"""The `tensor` topic as NumPy arrays."""

from typing import Any

import numpy as np
from image_to_tensor_msgs.msg import Tensor
from numpy.typing import NDArray

_KINDS = {0: "i", 1: "u", 2: "f"}


def element_type(dtype_code: int, dtype_bits: int) -> str:
    """The type as NumPy spells it, such as "<f4"."""
    if dtype_code not in _KINDS:
        raise ValueError(f"dtype_code {dtype_code} is not a signed (0), unsigned (1) or float (2) type")
    return f"<{_KINDS[dtype_code]}{dtype_bits // 8}"


def to_numpy(message: Tensor) -> NDArray[Any]:
    """The message's tensor, as a view of its data."""
    info = message.info
    return np.frombuffer(message.data, element_type(info.dtype_code, info.dtype_bits)).reshape(info.shape)
