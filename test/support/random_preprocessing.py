"""Random preprocessing, written as training code writes it. Nothing here comes from the product."""

import math
import random
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from PIL import Image

from support import oracle

ROUNDINGS = {"int": int, "round": round, "half up": lambda it: int(it + 0.5), "ceil": math.ceil}
STATISTICS = [
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]),
    ([0.5] * 3, [0.5] * 3),
]
# Pillow before 13 orders its passes differently.
HAS_OUR_PILLOW = int(Image.__version__.split(".")[0]) >= 13


def opencv_float(pixels, size):
    return cv2.resize(pixels.astype(np.float32), size)


def torch_float(pixels, size, **arguments):
    import torch

    batch = torch.from_numpy(np.atleast_3d(pixels).transpose(2, 0, 1).astype(np.float32))[None]
    return torch.nn.functional.interpolate(batch, size[::-1], **arguments)[0].permute(1, 2, 0).numpy()


def torchvision_bytes(pixels, size, name):
    import torch
    from torchvision.transforms.v2 import InterpolationMode, functional

    planes = torch.from_numpy(np.atleast_3d(pixels).transpose(2, 0, 1).copy())
    return functional.resize(planes, size[::-1], InterpolationMode(name)).permute(1, 2, 0).numpy()


FILTERS = {
    "opencv": [*(partial(oracle.resize, interpolation=it) for it in ("linear", "nearest", "area")), opencv_float],
    "pillow": [partial(oracle.resize, interpolation=f"pillow_{it}") for it in ("bilinear", "bicubic", "nearest")],
    "pytorch": [
        *(partial(torch_float, mode=it) for it in ("bilinear", "bicubic", "area", "nearest", "nearest-exact")),
        *(partial(torch_float, mode=it, antialias=True) for it in ("bilinear", "bicubic")),
        *(partial(torchvision_bytes, name=it) for it in ("bilinear", "bicubic")),
    ],
}


def pad(pixels, size, where, color):
    spare = [max(wanted - side, 0) for wanted, side in zip(size[::-1], pixels.shape, strict=False)]
    top, left = ({"after": 0, "around": it // 2, "before": it}[where] for it in spare)
    height, width, channels = pixels.shape
    canvas = np.empty((height + spare[0], width + spare[1], channels), pixels.dtype)
    canvas[:] = color[:channels]
    canvas[top : top + height, left : left + width] = pixels
    return canvas


def crop(pixels, size, rounding):
    top, left = (ROUNDINGS[rounding]((side - kept) / 2) for side, kept in zip(pixels.shape, size[::-1], strict=False))
    return pixels[top : top + size[1], left : left + size[0]]


@dataclass
class Preprocessing:
    """A function of an RGB picture. Its fields are shown when a test fails."""

    rule: str
    width: int
    height: int
    rounding: str
    multiple: int
    margin: int
    where: str
    pad_color: list
    resize: object
    turn: str
    colors: str
    scaling: str
    mean: list
    std: list
    is_half: bool
    is_channels_first: bool
    has_batch_axis: bool
    is_tensor: bool

    def __call__(self, rgb):
        pixels = {"none": rgb, "mirror": rgb[:, ::-1], "quarter": np.rot90(rgb)}[self.turn]
        pixels = np.ascontiguousarray(pixels[..., ::-1] if self.colors == "bgr" else pixels)
        if self.colors == "gray":
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        values = self.normalize(self.frame(np.atleast_3d(self.resize(pixels, self.size(*pixels.shape[1::-1])))))
        if self.is_half and values.dtype.kind == "f":
            values = values.astype(np.float16)
        values = values.transpose(2, 0, 1) if self.is_channels_first else values
        values = values[None] if self.has_batch_axis else values
        if self.is_tensor:
            import torch

            return torch.from_numpy(values.copy())
        return values

    def size(self, width, height):
        whole = ROUNDINGS[self.rounding]
        short, long = sorted([width, height])
        if self.rule == "stretch":
            return self.width, self.height
        if self.rule == "stretch and crop":
            return self.width + self.margin, self.height + self.margin
        if self.rule in ("shortest edge", "shortest edge and crop"):
            edge = max(self.width, self.height) + self.margin
            return (edge, int(edge * long / short))[:: 1 if width <= height else -1]
        if self.rule == "within edges":
            scale = min(2 * self.width / long, (self.width + self.margin) / short)
            return whole(width * scale), whole(height * scale)
        if self.rule == "nearest scale":
            scale = min(self.height / height, self.width / width, key=lambda it: abs(1 - it))
            return tuple(max(whole(side * scale / self.multiple), 1) * self.multiple for side in (width, height))
        if self.rule == "letterbox by dividing":
            ratio = max(width / self.width, height / self.height)
            return min(whole(width / ratio), self.width), min(whole(height / ratio), self.height)
        scale = min(self.width / width, self.height / height)
        if self.rule == "letterbox that only shrinks":
            scale = min(scale, 1)
        return min(whole(width * scale), self.width), min(whole(height * scale), self.height)

    def frame(self, pixels):
        height, width, _ = pixels.shape
        size = self.width, self.height
        if self.rule.endswith("crop"):
            return crop(pixels, size, self.rounding)
        if self.rule == "letterbox to a stride":
            size = width + (self.width - width) % self.multiple, height + (self.height - height) % self.multiple
        elif self.rule == "within edges":
            size = width + -width % self.multiple, height + -height % self.multiple
        elif not self.rule.startswith("letterbox"):
            return pixels
        return pad(pixels, size, self.where, self.pad_color)

    def normalize(self, pixels):
        mean, std = (np.array(it[: pixels.shape[2]]) for it in (self.mean, self.std))
        floats = pixels.astype(np.float32)
        if self.scaling == "none" or (self.scaling.startswith("int8") and pixels.dtype != np.uint8):
            return pixels
        return {
            "0..1": lambda: floats / 255,
            "times 1/255": lambda: floats * np.float32(1 / 255),
            "-1..1": lambda: floats / 127.5 - 1,
            "statistics": lambda: (floats / 255 - np.float32(mean)) / np.float32(std),
            "statistics in float64": lambda: (pixels / 255.0 - mean) / std,
            "statistics on 0..255": lambda: (floats - np.float32(mean * 255)) / np.float32(std * 255),
            "int8 shifted": lambda: (floats - 128).astype(np.int8),
            "int8 quantized": lambda: quantize((floats / 255 - np.float32(mean)) / np.float32(std), 0.0187, -14),
        }[self.scaling]()


def quantize(values, scale, zero_point):
    return (np.rint(values / np.float32(scale)) + zero_point).clip(-128, 127).astype(np.int8)


def draw(seed, library):
    chance = random.Random(seed)
    letterboxes = ["letterbox", "letterbox by dividing", "letterbox that only shrinks", "letterbox to a stride"]
    others = ["stretch", "stretch and crop", "shortest edge", "shortest edge and crop", "within edges", "nearest scale"]
    floats = ["0..1", "times 1/255", "-1..1", "statistics", "statistics in float64", "statistics on 0..255"]
    own_statistics = tuple([round(chance.uniform(low, 0.6), 3) for _ in range(3)] for low in (0.3, 0.15))
    mean, std = chance.choice([*STATISTICS, own_statistics])
    rule = chance.choice(letterboxes + others)
    width = chance.choice([64, 96, 112, 128, 160, 224, chance.randint(48, 200)])
    is_square = rule == "nearest scale" or chance.random() < 0.5
    return Preprocessing(
        rule=rule,
        width=width,
        height=width if is_square else chance.randint(48, 200),
        rounding=chance.choice(list(ROUNDINGS)),
        multiple=chance.choice([8, 14, 16, 32]),
        margin=chance.choice([1, 8, 21, 32]),
        where=chance.choice(["after", "around", "before"]),
        pad_color=chance.choice([[0] * 3, [114] * 3, [255] * 3, [chance.randrange(256) for _ in range(3)]]),
        resize=chance.choice(FILTERS[library]),
        turn=chance.choice(["none"] * 8 + ["mirror", "quarter"]),
        colors=chance.choice(["rgb", "rgb", "rgb", "bgr", "bgr", "gray"]),
        scaling=chance.choice([*floats, "none", "int8 shifted", "int8 quantized"]),
        mean=mean,
        std=std,
        is_half=chance.random() < 0.15,
        is_channels_first=chance.random() < 0.7,
        has_batch_axis=chance.random() < 0.5,
        is_tensor=library == "pytorch",
    )


def assert_same_tensors(recipe, engine, function, seed):
    """Mostly at sizes that the search did not choose. Only a float filter may be more than 0.0001 of a level off."""
    chance = np.random.default_rng([1, seed])
    values = recipe.values
    level = 1 / (values["divide_by"] * min(values["std"]))
    is_float = values["interpolation"].endswith("_float") or values["interpolation"] == "torch_area"
    for height, width in [(720, 1280), *chance.integers(150, 1100, (4, 2)).tolist()]:
        rgb = chance.integers(0, 256, (height, width, 3), np.uint8)
        found = np.asarray(engine.convert(recipe, rgb, encoding="rgb8")).squeeze()
        expected = np.asarray(function(rgb.copy())).squeeze()
        assert found.shape == expected.shape
        assert found.dtype == (np.float32 if expected.dtype == np.float64 else expected.dtype)
        bound = (
            0 if found.dtype.kind != "f" else level * (max(0.01, height / 20_000, width / 20_000) if is_float else 1e-4)
        )
        if found.dtype == np.float16:
            bound = bound + np.spacing(np.abs(expected)).astype(np.float64)
        assert (np.abs(found.astype(np.float64) - expected) <= bound).all(), (width, height)
