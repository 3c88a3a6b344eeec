"""One description for arrays of any library, on the host or a GPU."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Span(NamedTuple):
    """Bytes that stay valid for as long as their owner lives."""

    address: int
    length: int
    is_on_gpu: bool
    owner: object

    def overlaps(self, other: Span) -> bool:
        start = max(self.address, other.address)
        end = min(self.address + self.length, other.address + other.length)
        return self.is_on_gpu == other.is_on_gpu and start < end


def contiguous_strides(shape: tuple[int, ...], element: int) -> tuple[int, ...]:
    return tuple(element * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Array:
    """Where an array's elements lie. Strides count bytes, and `gpu` is None on the host."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    gpu: int | None
    is_writable: bool
    owner: object

    @classmethod
    def of_numpy(cls, array: NDArray[Any]) -> Array:
        address = array.__array_interface__["data"][0]
        return cls(address, array.shape, array.strides, array.dtype, None, array.flags.writeable, array)

    def to_numpy(self) -> NDArray[Any]:
        """A view of an array that is on the host."""
        data = self.address, not self.is_writable
        interface = {"version": 3, "data": data, "shape": self.shape, "strides": self.strides}
        # NumPy keeps this object as the view's base, and with it the owner.
        base = SimpleNamespace(__array_interface__={**interface, "typestr": self.dtype.str}, owner=self.owner)
        return np.asarray(base)

    def span(self) -> Span:
        """From the lowest byte to the highest, with the gaps between."""
        offsets = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        start = self.address + sum(offset for offset in offsets if offset < 0)
        length = 0 if 0 in self.shape else sum(map(abs, offsets)) + self.dtype.itemsize
        return Span(start, length, self.gpu is not None, self.owner)

    def is_contiguous(self, first_axis: int = 0) -> bool:
        """Whether the elements lie side by side, in order, along this axis and the later ones."""
        axes = zip(self.shape, self.strides, contiguous_strides(self.shape, self.dtype.itemsize), strict=True)
        return all(length == 1 or found == packed for length, found, packed in list(axes)[first_axis:])

    def entry(self, index: int) -> Array:
        address = self.address + index * self.strides[0]
        return replace(self, address=address, shape=self.shape[1:], strides=self.strides[1:])
