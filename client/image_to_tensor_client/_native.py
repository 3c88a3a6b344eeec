"""The functions of client/src/python_api.cpp, and the lifetime of the objects that they make."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_int, c_void_p
from typing import Any


class Description(ctypes.Structure):
    _fields_ = (
        ("protocol_version", ctypes.c_uint32),
        ("slot", ctypes.c_uint32),
        ("sequence", ctypes.c_uint64),
        ("endpoint", ctypes.c_char_p),
        ("shape", ctypes.c_int64 * 4),
        ("dtype_code", ctypes.c_uint8),
        ("dtype_bits", ctypes.c_uint8),
    )


class Failure(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int32), ("text", ctypes.c_char * 512))


class Owned(c_void_p):
    """A pointer whose object is deleted with the last reference to it.

    A call holds a reference to its arguments, so neither another thread nor the interpreter's exit can
    delete an object that is in use. That takes no lock, which a fork could leave locked.
    """

    def __init__(self, delete: Callable[[int | None], None], address: int | None = None) -> None:
        super().__init__(address)
        self._delete = delete

    def __del__(self) -> None:
        # Another finalizer in the same cycle of garbage can still reach this pointer.
        address, self.value = self.value, None
        self._delete(address)


_library = ctypes.CDLL("libimage_to_tensor_client.so")


def _function(name: str, result: Any, *arguments: Any, holds_gil: bool = False) -> Any:
    prototype = ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE
    return prototype(result, *arguments)((f"image_to_tensor_{name}", _library))


reader_new = _function("reader_new", c_void_p)
reader_delete = _function("reader_delete", None, c_void_p)
borrow = _function("borrow", None, c_void_p, POINTER(Description), POINTER(Owned), POINTER(Failure))
release = _function("release", None, c_void_p)
gpu = _function("gpu", c_int, c_void_p)
data = _function("data", c_void_p, c_void_p, c_void_p, POINTER(Failure))
export = _function("export", ctypes.py_object, c_void_p, POINTER(Description), c_void_p, holds_gil=True)

_function("use_capsules", None, c_void_p, c_void_p, c_void_p)(
    ctypes.pythonapi.PyCapsule_New, ctypes.pythonapi.PyCapsule_IsValid, ctypes.pythonapi.PyCapsule_GetPointer
)
