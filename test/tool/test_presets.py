"""Each preset against OpenCV, Pillow and NumPy. test/upstream has the heavy originals."""

import cv2
import numpy as np
import pytest
from PIL import Image

from support import oracle
from support.presets import assert_equal_to, tensors
from support.rig import image

JETSON_MEAN = np.float32([104.0069879, 116.6687676, 122.6789143])


def centre_crop(rgb):
    height, width = rgb.shape[:2]
    size = (256, int(256 * height / width)) if width <= height else (int(256 * width / height), 256)
    left, top = (round((side - 224) / 2) for side in size)
    return oracle.imagenet(oracle.nchw(oracle.resize(rgb, size, "pillow_bilinear")[top : top + 224, left : left + 224]))


def bilinear_in_float64(rgb, size=(416, 416)):
    for axis, side in enumerate(reversed(size)):
        length = rgb.shape[axis]
        position = ((np.arange(side) + 0.5) * length / side - 0.5).clip(0, length - 1)
        before, weight = position.astype(int), np.expand_dims(position % 1, (1 - axis, 2))
        rgb = rgb.take(before, axis) * (1 - weight) + rgb.take(before + 1, axis, mode="clip") * weight
    return rgb.transpose(2, 0, 1)[None]


def policy(side, resize, padding_before):
    def original(rgb):
        ratio = max(rgb.shape[1] / side, rgb.shape[0] / side)
        height, width = (int(length / ratio) for length in rgb.shape[:2])
        top, left = padding_before(side - height), padding_before(side - width)
        padded = np.zeros((1, 3, side, side))
        padded[..., top : top + height, left : left + width] = resize(rgb, (width, height))
        return padded / 255 * 2 - 1

    return original


def pillow_bilinear(rgb, size):
    return oracle.nchw(oracle.resize(rgb, size, "pillow_bilinear"))


def mmdetection(rgb):
    scale = min(1333 / max(rgb.shape[:2]), 800 / min(rgb.shape[:2]))
    height, width = (int(side * scale + 0.5) for side in rgb.shape[:2])
    values = (cv2.resize(rgb, (width, height)) - np.float32([123.675, 116.28, 103.53])) / np.float32(
        [58.395, 57.12, 57.375]
    )
    return oracle.nchw(np.pad(values, [(0, -height % 32), (0, -width % 32), (0, 0)]))


ORIGINALS = {
    "rtdetr": lambda rgb: oracle.nchw(oracle.resize(rgb, (640, 640), "pillow_bilinear")) / 255,
    "mmdetection": mmdetection,
    "openpi": policy(224, pillow_bilinear, lambda padding: padding // 2),
    "lerobot_pi0": policy(224, bilinear_in_float64, lambda padding: padding // 2),
    "smolvla": policy(512, bilinear_in_float64, lambda padding: padding),
    "yolox": lambda rgb: oracle.letterbox(rgb[..., ::-1])[0],
    "yolox_legacy": lambda rgb: oracle.imagenet(oracle.letterbox(rgb)[0]),
    "torchvision": centre_crop,
    "yolox_ros_cuda": bilinear_in_float64,
    "jetson_imagenet": lambda rgb: oracle.nchw(oracle.nearest_float32(rgb, (224, 224))[..., ::-1] - JETSON_MEAN),
    "jetson_superres": lambda rgb: oracle.nchw(oracle.nearest_float32(rgb, (224, 224))) * np.float32(1 / 255),
    "paddle_normalize": lambda rgb: oracle.imagenet(oracle.nchw(rgb)).transpose(0, 2, 3, 1),
    "resize_uint8": lambda rgb: cv2.resize(rgb, (960, 540))[None, ..., ::-1],
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_preset_equals_its_original(tmp_path, name):
    if name in ("torchvision", "rtdetr", "openpi") and int(Image.__version__.split(".")[0]) < 13:
        pytest.skip("Pillow before 13 orders its passes differently")
    assert_equal_to(ORIGINALS[name], tmp_path, "--preset", name, tolerance=0.01 if name == "yolox_ros_cuda" else 1e-6)


@pytest.mark.parametrize("mean", [JETSON_MEAN, np.float32([0, 0, 0])])
def test_jetson_imagenet_takes_rgba_float_frames(tmp_path, mean):
    rgba = np.random.default_rng(0).uniform(0, 255, (721, 1283, 4)).astype(np.float32)
    without_mean = [] if mean.any() else ["-p", "mean:=0"]
    settings = "--preset", "jetson_imagenet", "-p", "input_encoding:=rgba32f", *without_mean
    (found,) = tensors(tmp_path, [image(rgba, "32FC4")], *settings)
    np.testing.assert_array_equal(found, oracle.nchw(oracle.nearest_float32(rgba, (224, 224))[..., 2::-1] - mean))
