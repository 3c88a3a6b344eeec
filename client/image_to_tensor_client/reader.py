"""Borrows the tensors on `tensor/shared` without copying them, through the C++ client."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np
from image_to_tensor_msgs.msg import SharedTensor

from . import _native
from .arrays import element_type


class BorrowError(RuntimeError):
    """A tensor could not be borrowed. The reader stays usable."""


class ExpiredError(BorrowError):
    """The message came too late: a newer tensor has taken its slot."""


class UnreachableError(BorrowError):
    """The node has stopped, or is on another machine, of another user, or in a container with its own network."""


# The numbers are those of `Failure::Kind` in python_api.cpp.
_FAILURES = {2: ExpiredError, 3: UnreachableError}
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def _call(function: Any, *arguments: object) -> Any:
    failure = _native.Failure()
    result = function(*arguments, failure)
    # An exception's traceback would otherwise keep the loan among these.
    del arguments
    if failure.kind:
        raise _FAILURES.get(failure.kind, BorrowError)(failure.text.decode(errors="replace"))
    return result


class _HostMemory:
    """The base of a NumPy array, which keeps the loan. NumPy before 1.22 cannot take DLPack."""

    def __init__(self, loan: _native.Owned, description: _native.Description, offset: int) -> None:
        self._loan = loan
        is_read_only = True
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(description.shape),
            "typestr": element_type(description.dtype_code, description.dtype_bits),
            "data": ((_call(_native.data, loan, None) or 0) + offset, is_read_only),
        }


class BorrowedTensor:
    """A tensor for `torch.from_dlpack`, `cupy.from_dlpack` or `numpy.asarray`. Only read it.

    The slot is given back when this is released, every array made from it is gone, and this
    process's GPU work is done. So an array never changes under its owner.
    """

    def __init__(
        self, owner: _native.Owned | BorrowedTensor, description: _native.Description, offset: int = 0
    ) -> None:
        # A slice has the whole tensor here, so that it is released along with that.
        self._owner: _native.Owned | BorrowedTensor | None = owner
        self._description, self._offset = description, offset
        gpu = _native.gpu(self._live_loan())
        self._device = (_DLPACK_CPU, 0) if gpu < 0 else (_DLPACK_CUDA, gpu)

    def release(self) -> None:
        self._owner = None

    def _live_loan(self) -> _native.Owned:
        owner = self._owner
        if isinstance(owner, BorrowedTensor):
            return owner._live_loan()
        if not owner:
            raise BufferError("the tensor has been released: use it inside its `with` block")
        return owner

    @property
    def is_on_gpu(self) -> bool:
        return self._device[0] == _DLPACK_CUDA

    def __bool__(self) -> bool:
        """A tensor without entries is still a tensor."""
        return True

    def __len__(self) -> int:
        return int(self._description.shape[0])

    def __getitem__(self, entries: slice) -> BorrowedTensor:
        """Neighbouring entries, such as `tensor[2:4]`, without a copy."""
        if not isinstance(entries, slice) or entries.step not in (None, 1):
            raise TypeError("a borrowed tensor gives only neighbouring entries, as in tensor[2:4]")
        rows = range(len(self))[entries]
        description = _native.Description.from_buffer_copy(self._description)
        description.shape[0] = len(rows)
        entry_bytes = math.prod(description.shape[1:]) * description.dtype_bits // 8
        return BorrowedTensor(self, description, self._offset + rows.start * entry_bytes)

    def __enter__(self) -> BorrowedTensor:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a borrowed tensor cannot be pickled or copied: pass on its message, and borrow that")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """For `numpy.asarray`, which would otherwise wrap this object itself."""
        if self.is_on_gpu:
            raise BorrowError(
                "the tensor is in GPU memory: use torch.from_dlpack or cupy.from_dlpack, "
                "or set the node's `shared_memory: host`"
            )
        memory = _HostMemory(self._live_loan(), self._description, self._offset)
        return np.array(memory, dtype) if copy else np.asarray(memory, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    # The tensor was complete before it was lent, so the stream has nothing to wait for. It is only checked.
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self._device):
            raise BufferError("a shared tensor is lent where it is: take it as it is, then copy the array")
        stream_handle = stream if isinstance(stream, int) and stream > 0 else None
        data = (_call(_native.data, self._live_loan(), stream_handle) or 0) + self._offset
        return _native.export(self._live_loan(), self._description, data)


class TensorReader:
    """Serves any number of nodes, across their restarts, from any thread. Each process connects for itself."""

    def __init__(self) -> None:
        self._reader = _native.Owned(_native.reader_delete, _native.reader_new())

    def __reduce__(self) -> tuple[type[TensorReader], tuple[()]]:
        """A reader that is sent to a worker arrives as a new one."""
        return TensorReader, ()

    def borrow(self, message: SharedTensor) -> BorrowedTensor:
        """The tensor that `message` describes. Use it in a `with` block."""
        info = message.info
        if len(info.shape) != 4:
            raise BorrowError(f"the message's shape is {list(info.shape)}, and a tensor has four dimensions")
        if not self._reader:
            raise BorrowError("this reader has been collected as garbage: make a new one")
        handle = message.protocol_version, message.slot, message.sequence, message.endpoint.encode()
        description = _native.Description(*handle, tuple(info.shape), info.dtype_code, info.dtype_bits)
        loan = _native.Owned(_native.release)
        _call(_native.borrow, self._reader, description, loan)
        return BorrowedTensor(loan, description)
