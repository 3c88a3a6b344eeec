"""The filters that are named after PyTorch's, against PyTorch's own over seeded sizes."""

import numpy as np
import pytest
import torch
from image_to_tensor import Engine, Recipe
from torch.nn.functional import interpolate
from torchvision.transforms.v2 import InterpolationMode, functional

ENGINE = Engine(backend="cpu")
CAMERAS = [(1920, 1080, 224, 224), (1280, 720, 640, 360), (848, 480, 512, 289), (3840, 2160, 1333, 750)]

EXACT = {
    "torch_bilinear": lambda planes, size: functional.resize(planes, size, InterpolationMode.BILINEAR),
    "torch_bicubic": lambda planes, size: functional.resize(planes, size, InterpolationMode.BICUBIC),
    "nearest_exact": lambda planes, size: interpolate(planes, size, mode="nearest-exact"),
    "nearest_float32": lambda planes, size: interpolate(planes, size, mode="nearest"),
}
FLOAT = {
    "torch_bilinear_float": {"mode": "bilinear", "antialias": True},
    "torch_bicubic_float": {"mode": "bicubic", "antialias": True},
    "linear_float": {"mode": "bilinear"},
    "cubic_float": {"mode": "bicubic"},
    "torch_area": {"mode": "area"},
}


def cases(count):
    """Noise with its channels first, in either order in memory, and a height and width for it."""
    rng = np.random.default_rng(0)
    drawn = np.exp(rng.uniform(0, np.log(900), (count, 4))).astype(int).tolist()
    for number, (width, height, *size) in enumerate([*CAMERAS, *drawn]):
        planes = torch.from_numpy(rng.integers(0, 256, (1, height, width, 3), np.uint8)).permute(0, 3, 1, 2)
        yield (planes.contiguous() if number % 2 else planes), size[::-1]


def ours(planes, size, name, **settings):
    recipe = Recipe(resize_mode="stretch", height=size[0], width=size[1], interpolation=name, **settings)
    return ENGINE.convert(recipe, planes.permute(0, 2, 3, 1).numpy(), encoding="rgb8").numpy()


@pytest.mark.parametrize("name", EXACT)
def test_a_filter_of_bytes_is_equal(name):
    for planes, size in cases(600):
        np.testing.assert_array_equal(ours(planes, size, name), EXACT[name](planes, size), f"{planes.shape} to {size}")


def test_the_pixels_that_a_crop_removes_count_for_the_precision():
    for planes, size in cases(200):
        height, width = (side - side // 4 * 2 for side in size)
        expected = functional.center_crop(EXACT["torch_bicubic"](planes, size), [height, width])
        np.testing.assert_array_equal(ours(planes, size, "torch_bicubic", center_crop_size=[width, height]), expected)


@pytest.mark.parametrize("name", FLOAT)
def test_a_filter_of_floats_is_as_near_as_the_manual_says(name):
    for planes, size in cases(300):
        found = ours(planes, size, name)
        in_float64, in_float32 = (
            interpolate(it, size, **FLOAT[name]).numpy() for it in (planes.double(), planes.float())
        )
        assert np.abs(found - in_float64).max() <= 0.001, (planes.shape, size)
        assert np.abs(found - in_float32).max() <= max(0.01, max(planes.shape) / 20_000), (planes.shape, size)
