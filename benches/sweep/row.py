"""One job that is timed, and what its settings mean to a peer."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import encodings

Array = NDArray[Any]
Size = tuple[int, int]

PAD_VALUE = 114
DEFAULTS = {
    "resize_mode": "letterbox",
    "interpolation": "linear",
    "color_order": "rgb",
    "dtype": "float32",
    "layout": "nchw",
    "divide_by": 1,
    "mean": [0],
    "std": [1],
    "quant_scale": 1,
    "quant_zero_point": 0,
}


@dataclass(frozen=True)
class Row:
    encoding: str
    size: Size
    settings: dict[str, Any] = field(default_factory=dict)
    """The recipe's parameters."""
    batch: int = 1
    boxes: int = 0
    """How many new boxes each call has."""
    has_new_sizes: bool = False
    """Whether each call's frame has another size, a little under `size`."""
    is_rectified: bool = False
    is_channels_first: bool = False
    memory: str = "ordinary"
    """Where the frames are: ordinary, pinned or gpu."""

    def __getitem__(self, parameter: str) -> Any:
        return self.settings.get(parameter, DEFAULTS.get(parameter))

    @property
    def name(self) -> str:
        frames = "{}x{} {}".format(*self.size, self.encoding)
        words: list[tuple[object, str]] = [
            (True, frames if self.batch == 1 else f"{self.batch} x {frames}"),
            (self["input_bits"], f"{self['input_bits']}-bit"),
            (self["input_range"], "ranged"),
            (self.is_channels_first, "channels-first"),
            (self.memory != "ordinary", self.memory),
            (self.has_new_sizes, "new-sizes"),
            (self.boxes, f"{self.boxes} boxes"),
            (self["tile_size"], "tiles"),
            (self.is_rectified, "rectified"),
            (self["crop"], "crop"),
            (self["rotate"], f"rotate{self['rotate']}"),
            (self["flip"], "flip"),
            (True, f"> {self['resize_mode']}"),
            (self["width"], f"{self['width']}x{self['height']}"),
            (self["longest_edge"], f"{self['shortest_edge']}..{self['longest_edge']}"),
            (self["resize_mode"] != "none", self["interpolation"]),
            (True, f"{self['color_order']} {self['dtype']} {self['layout']}"),
            (self["divide_by"] != 1, "mean-std" if "mean" in self.settings else "/255"),
        ]
        return " ".join(word for applies, word in words if applies)

    @property
    def sample_type(self) -> np.dtype[Any]:
        return encodings.sample_type(self.encoding)

    @property
    def channels(self) -> int:
        """Those of the tensor."""
        return 1 if self["color_order"] == "gray" else 3

    @property
    def has_new_geometry(self) -> bool:
        return self.has_new_sizes or self.boxes > 0

    @property
    def is_nearest(self) -> bool:
        return "nearest" in self["interpolation"]

    @property
    def turns_gray_first(self) -> bool:
        """Whether that cannot wait until after resizing: a cubic filter would clip each colour on its own."""
        return self.channels == 1 and "cubic" in self["interpolation"]

    @property
    def is_unrounded(self) -> bool:
        """Whether we resize in float32."""
        return bool(self.sample_type != np.uint8 or self["interpolation"] == "linear_float")

    @property
    def largest_sample(self) -> int:
        if self.sample_type == np.uint16:
            return int(2 ** (self["input_bits"] or 12)) - 1
        return 1 if self["input_range"] else 255

    @property
    def levels(self) -> tuple[float, float]:
        """The samples that become 0 and 255."""
        low, high = self["input_range"] or (0, self.largest_sample)
        return low, high

    @property
    def is_clamped(self) -> bool:
        return self.levels != (0, self.largest_sample)

    def gain_and_bias(self, levels: tuple[float, float] = (0, 255)) -> tuple[Array, Array]:
        """element = sample * gain + bias, for each of the tensor's channels."""
        low, high = levels
        mean, std = (np.broadcast_to(self[name], self.channels) for name in ("mean", "std"))
        gain = 255 / (high - low) / self["divide_by"] / std / self["quant_scale"]
        bias = self["quant_zero_point"] - mean / std / self["quant_scale"] - low * gain
        return gain.astype(np.float32), bias.astype(np.float32)

    def padding(self) -> Array:
        """Its element, for each of the tensor's channels."""
        gain, bias = self.gain_and_bias()
        return to_elements(PAD_VALUE * gain + bias, np.dtype(self["dtype"]))

    def channels_last(self, tensor: Array) -> Array:
        """A view of a tensor as (entries, height, width, channels)."""
        return tensor.transpose(0, 2, 3, 1) if self["layout"] == "nchw" else tensor


def overrides(settings: dict[str, Any]) -> list[str]:
    """As after `-p`."""
    return [f"{name}:={json.dumps(value)}" for name, value in settings.items()]


def to_elements(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
