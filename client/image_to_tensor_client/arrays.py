"""The `tensor` topic as NumPy arrays."""

from typing import Any

import numpy as np
from image_to_tensor_msgs.msg import Tensor
from numpy.typing import NDArray

_KINDS = {0: "i", 1: "u", 2: "f"}


def to_numpy(message: Tensor) -> NDArray[Any]:
    """The message's tensor, as a view of its data."""
    info = message.info
    if info.dtype_code not in _KINDS:
        raise ValueError(f"dtype_code {info.dtype_code} is not a signed (0), unsigned (1) or float (2) type")
    return np.frombuffer(message.data, f"<{_KINDS[info.dtype_code]}{info.dtype_bits // 8}").reshape(info.shape)
