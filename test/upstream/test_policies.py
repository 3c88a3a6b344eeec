"""The presets for robot policies against openpi's and LeRobot's own code."""

import ast
import importlib.metadata

import numpy as np
import torch
from openpi_client.image_tools import resize_with_pad

from support import oracle
from support.presets import assert_equal_to

COUNT = 60
# A tenth of a level, which is the manual's bound for PyTorch's float filters at these sizes.
FLOAT_TOLERANCE = 0.1 / 127.5


def lerobots(name):
    """One function of LeRobot's, without the rest of that package, which needs far more than PyTorch."""
    file = importlib.metadata.distribution("lerobot").locate_file("lerobot/policies/common/vla_utils.py")
    (function,) = (it for it in ast.parse(file.read_text()).body if getattr(it, "name", None) == name)
    names = {"torch": torch, "F": torch.nn.functional}
    exec(ast.unparse(function), names)
    return names[name]


def floats(rgb):
    return torch.from_numpy(oracle.nchw(rgb)) / 255


def test_openpi(tmp_path):
    def original(rgb):
        return oracle.nchw(resize_with_pad(rgb, 224, 224)) / np.float32(255) * 2 - 1

    assert_equal_to(original, tmp_path, "--preset", "openpi", tolerance=0, count=COUNT)


def test_lerobot_pi0(tmp_path):
    resize = lerobots("resize_with_pad_torch")
    settings = "--preset", "lerobot_pi0"
    assert_equal_to(
        lambda rgb: resize(floats(rgb), 224, 224) * 2 - 1, tmp_path, *settings, tolerance=FLOAT_TOLERANCE, count=COUNT
    )


def test_smolvla(tmp_path):
    resize = lerobots("resize_with_pad")

    def original(rgb):
        return resize(floats(rgb), 512, 512, pad_value=0) * 2 - 1

    assert_equal_to(original, tmp_path, "--preset", "smolvla", tolerance=FLOAT_TOLERANCE, count=COUNT)
