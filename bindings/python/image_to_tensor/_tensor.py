"""The result of a conversion."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _geometry, _native
from ._letterbox import Letterbox

# DLPack's types of device.
CPU, CUDA = 1, 2
# DLPack's numbers for these two are not streams' handles.
NO_SYNCHRONISATION, LEGACY_DEFAULT_STREAM = -1, 1


class Tensor:
    """A batch of network inputs, from `Engine.convert`.

    `torch.from_dlpack(tensor)` and its like use it where it lies. `np.asarray(tensor)` gives it on the host.
    """

    def __init__(self, native: _native.Tensor, letterboxes: tuple[Letterbox, ...] | None = None) -> None:
        self._native = native
        self._letterboxes = letterboxes

    @property
    def letterboxes(self) -> tuple[Letterbox, ...]:
        """Where each entry's frame lies in it."""
        if self._letterboxes is None:
            self._letterboxes = tuple(
                Letterbox(*sizes, *scales, tuple(to_source), *size, frame)
                for sizes, scales, to_source, size, frame in self._native.letterboxes()
            )
        return self._letterboxes

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch first, and then as the recipe's `layout` says."""
        return self._native.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._native.dtype)

    @property
    def device(self) -> str:
        """As PyTorch spells it: "cpu", or such as "cuda:0"."""
        return "cpu" if self._native.gpu is None else f"cuda:{self._native.gpu}"

    def boxes_to_source(self, xyxy: ArrayLike, entries: ArrayLike | None = None) -> NDArray[np.float64]:
        """The boxes of all the entries, each in its whole frame.

        They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
        """
        return _geometry.batch_boxes_to_source(xyxy, self.letterboxes, entries)

    def numpy(self) -> NDArray[Any]:
        """A view of a tensor that is on the host, or a copy of one that is on the GPU."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        if self._native.gpu is None:
            return np.asarray(self._native)
        copy = np.empty(self.shape, self.dtype)
        self._native.download(copy)
        return copy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        wanted = self.dtype if dtype is None else np.dtype(dtype)
        is_on_host = self._native.gpu is None
        if copy is False and (not is_on_host or wanted != self.dtype):
            raise ValueError(f"a {self.dtype} tensor on {self.device} cannot become a {wanted} array without a copy")
        return self.numpy().astype(wanted, copy=bool(copy) and is_on_host)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._native.gpu is None else (CUDA, self._native.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        is_versioned = max_version is not None and max_version[0] >= 1
        device = self.__dlpack_device__() if dl_device is None else tuple(dl_device)
        if copy or device != self.__dlpack_device__():
            if copy is False or device != (CPU, 0):
                raise BufferError(f"the tensor is on {self.device}: take it as it is, then copy it with your library")
            return _native.Tensor.of_numpy(self.__array__(copy=True)).to_capsule(is_versioned, is_copy=True)
        if stream != NO_SYNCHRONISATION:
            self._native.make_stream_wait(stream or LEGACY_DEFAULT_STREAM)
        return self._native.to_capsule(is_versioned, is_copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing to another process, so a pickled tensor comes back on the host."""
        return _on_host, (self.numpy(), self.letterboxes)

    def __repr__(self) -> str:
        return f"<Tensor: {self.dtype} {self.shape} on {self.device}>"


def _on_host(array: NDArray[Any], letterboxes: tuple[Letterbox, ...]) -> Tensor:
    return Tensor(_native.Tensor.of_numpy(array), letterboxes)
