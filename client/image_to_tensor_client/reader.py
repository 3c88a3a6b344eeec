"""Borrows the tensors on `tensor/shared` without copying them, through the C++ client."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from image_to_tensor_msgs.msg import SharedTensor


class BorrowError(RuntimeError):
    """A tensor could not be borrowed. The reader stays usable."""


class ExpiredError(BorrowError):
    """The message came too late: a newer tensor has taken its slot."""


class UnreachableError(BorrowError):
    """The node has stopped, or is on another machine, of another user, or in a container with its own network."""


class _Description(ctypes.Structure):
    _fields_ = (
        ("protocol_version", ctypes.c_uint32),
        ("slot", ctypes.c_uint32),
        ("sequence", ctypes.c_uint64),
        ("endpoint", c_char_p),
        ("shape", ctypes.c_int64 * 4),
        ("dtype_code", ctypes.c_uint8),
        ("dtype_bits", ctypes.c_uint8),
    )


_library = ctypes.CDLL("libimage_to_tensor_client.so")


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"image_to_tensor_{name}", _library))


_reader_new = _function("reader_new", c_void_p)
_reader_delete = _function("reader_delete", None, c_void_p)
_borrow = _function("borrow", c_int, c_void_p, POINTER(_Description), POINTER(c_void_p), c_char_p, c_size_t)
_release = _function("release", None, c_void_p)
_gpu = _function("gpu", c_int, c_void_p)
_export = _function("export", c_void_p, c_void_p, POINTER(_Description))
_function("use_capsules", None, c_void_p, c_void_p)(
    ctypes.pythonapi.PyCapsule_IsValid, ctypes.pythonapi.PyCapsule_GetPointer
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))

_CAPSULE_NAME = b"dltensor"
_FAILURES = {2: ExpiredError, 3: UnreachableError}
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class BorrowedTensor:
    """A tensor for `torch.from_dlpack`, `cupy.from_dlpack` or `numpy.from_dlpack`. Only read it.

    The slot is given back when this is released, every array made from it is gone, and this
    process's GPU work is done. So an array never changes under its owner.
    """

    def __init__(self, handle: c_void_p, description: _Description) -> None:
        self._handle = handle
        self._description = description
        self._finalizer = weakref.finalize(self, _release, handle)
        gpu = _gpu(handle)
        self._device = (_DLPACK_CPU, 0) if gpu < 0 else (_DLPACK_CUDA, gpu)

    def release(self) -> None:
        self._finalizer()

    def __enter__(self) -> BorrowedTensor:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """For `numpy.asarray`, which would otherwise wrap this object itself."""
        return (np.array if copy else np.asarray)(np.from_dlpack(self), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    # The tensor was complete before it was lent, so no stream has anything to wait for.
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if not self._finalizer.alive:
            raise BufferError("the tensor has been released: use it inside its `with` block")
        if copy or (dl_device is not None and tuple(dl_device) != self._device):
            raise BufferError("a shared tensor is lent where it is: take it as it is, then copy the array")
        managed = _export(self._handle, self._description)
        return _new_capsule(managed, _CAPSULE_NAME, _library.image_to_tensor_destroy_capsule)


class TensorReader:
    """Serves any number of nodes, across their restarts, from any thread."""

    def __init__(self) -> None:
        self._reader = _reader_new()
        weakref.finalize(self, _reader_delete, self._reader)

    def borrow(self, message: SharedTensor) -> BorrowedTensor:
        """The tensor that `message` describes. Use it in a `with` block."""
        info = message.info
        if len(info.shape) != 4:
            raise BorrowError(f"the message's shape is {list(info.shape)}, and a tensor has four dimensions")
        place = message.protocol_version, message.slot, message.sequence, message.endpoint.encode()
        description = _Description(*place, tuple(info.shape), info.dtype_code, info.dtype_bits)
        handle, error = c_void_p(), ctypes.create_string_buffer(512)
        if failure := _borrow(self._reader, description, handle, error, len(error)):
            raise _FAILURES.get(failure, BorrowError)(error.value.decode())
        return BorrowedTensor(handle, description)
