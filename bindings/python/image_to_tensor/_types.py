"""What a caller may give as a frame."""

from __future__ import annotations

import os
from typing import Any, Protocol, TypeAlias

import numpy as np

from ._native import VideoPicture


class SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


class Message(Protocol):
    """A sensor_msgs Image or CompressedImage, from any library."""

    @property
    def data(self) -> Any: ...


class PillowImage(Protocol):
    """A PIL.Image.Image. Naming that class would make type checkers need Pillow."""

    def getbands(self) -> tuple[str, ...]: ...


File: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview"
FrameLike: TypeAlias = "np.ndarray[Any, Any] | SupportsDLPack | PillowImage | File | Message | VideoPicture"
