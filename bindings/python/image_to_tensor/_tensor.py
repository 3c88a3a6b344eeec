"""The result of a conversion."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _dlpack, _geometry, _native
from ._arrays import Array
from ._letterbox import Letterbox
from ._worker import download

# DLPack's numbers for these two are not streams' handles.
NO_SYNCHRONISATION, LEGACY_DEFAULT_STREAM = -1, 1


class GpuWork(NamedTuple):
    gpu: _native.Gpu
    done: _native.Event


class Tensor:
    """A batch of network inputs, from `Engine.convert`.

    `torch.from_dlpack(tensor)` and its like use it where it lies. `np.asarray(tensor)` gives it on the host.
    """

    def __init__(self, array: Array, letterboxes: tuple[Letterbox, ...], work: GpuWork | None) -> None:
        self._array = array
        self._letterboxes = letterboxes
        self._work = work

    @property
    def letterboxes(self) -> tuple[Letterbox, ...]:
        """Where each entry's frame lies in it."""
        return self._letterboxes

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch first, and then as the recipe's `layout` says."""
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def device(self) -> str:
        """As PyTorch spells it: "cpu", or such as "cuda:0"."""
        return "cpu" if self._array.gpu is None else f"cuda:{self._array.gpu}"

    def boxes_to_source(self, xyxy: ArrayLike, entries: ArrayLike | None = None) -> NDArray[np.float64]:
        """The boxes of all the entries, each in its whole frame.

        They have the shape (entries, ..., 4). Or `entries` has the number of each box's entry, and they have any shape.
        """
        return _geometry.batch_boxes_to_source(xyxy, self._letterboxes, entries)

    def numpy(self) -> NDArray[Any]:
        """A view of a tensor that is on the host, or a copy of one that is on the GPU."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        if self._work is None:
            return self._array.to_numpy()
        self._work.done.wait()
        return download(self._work.gpu, self._array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        wanted = self.dtype if dtype is None else np.dtype(dtype)
        if copy is False and (self._work is not None or wanted != self.dtype):
            raise ValueError(f"a {self.dtype} tensor on {self.device} cannot become a {wanted} array without a copy")
        return self.numpy().astype(wanted, copy=bool(copy) and self._work is None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._array)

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
            if copy is False or device != (_dlpack.CPU, 0):
                raise BufferError(f"the tensor is on {self.device}: take it as it is, then copy it with your library")
            return _dlpack.lend(Array.of_numpy(self.__array__(copy=True)), is_versioned, is_copy=True)
        if self._work is not None and stream != NO_SYNCHRONISATION:
            self._work.done.make_stream_wait(stream or LEGACY_DEFAULT_STREAM)
        return _dlpack.lend(self._array, is_versioned, is_copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing to another process, so a pickled tensor comes back on the host."""
        return _on_host, (self.numpy(), self._letterboxes)

    def __repr__(self) -> str:
        return f"<Tensor: {self.dtype} {self.shape} on {self.device}>"


def _on_host(array: NDArray[Any], letterboxes: tuple[Letterbox, ...]) -> Tensor:
    return Tensor(Array.of_numpy(array), letterboxes, None)
