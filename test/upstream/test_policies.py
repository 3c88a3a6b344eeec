"""The presets for robot policies against openpi's and LeRobot's own code."""

import ast
import importlib.metadata
import itertools
import sys

import numpy as np
import torch
from openpi_client.image_tools import resize_with_pad
from std_msgs.msg import Float32MultiArray

from support import REPOSITORY, oracle, recordings
from support.presets import assert_equal_to
from support.rig import image, preset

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


class Summary(torch.nn.Module):
    """It stands in for a policy: for each camera, some of its values and whether it is there."""

    def forward(self, images, are_present):
        return torch.cat([images[:, :, ::37, ::37].flatten(1), are_present[:, None].float()], 1)


def test_the_example_gets_lerobots_images_and_a_mask(ros, tmp_path):
    program = torch.export.export(Summary(), (torch.zeros(3, 3, 224, 224), torch.ones(3, dtype=torch.bool)))
    torch.export.save(program, tmp_path / "policy.pt2")
    example = REPOSITORY / "examples/three_camera_policy"
    ros.start(*preset("lerobot_pi0"), "--params-file", example.with_suffix(".yaml"))
    ros.spawn(sys.executable, example.with_suffix(".py"), "--ros-args", "-p", f"model:={tmp_path}/policy.pt2")
    actions, stamps = ros.collect("actions", Float32MultiArray), itertools.count(1)
    # The third camera never sends.
    cameras = [ros.camera(f"/{name}/image_raw") for name in ("base", "left_wrist")]
    rgbs = [recordings.photographs()[name] for name in ("coffee", "rocket")]

    def send():
        stamp = next(stamps)
        for camera, rgb in zip(cameras, rgbs, strict=True):
            camera.publish(image(rgb, stamp=stamp))

    resize = lerobots("resize_with_pad_torch")
    images = torch.cat([*(resize(floats(rgb), 224, 224) for rgb in rgbs), torch.zeros(1, 3, 224, 224)]) * 2 - 1
    expected = Summary()(images, torch.tensor([True, True, False])).flatten()

    def has_come():
        return any(np.abs(np.array(it.data) - expected.numpy()).max() <= FLOAT_TOLERANCE for it in actions)

    ros.wait_for(has_come, send, period=0.2, patience=120)
