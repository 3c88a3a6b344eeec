"""The way back for masks and for many boxes, against the plain formulas."""

import image_to_tensor_client as client
import numpy as np
import pytest
from image_to_tensor import Calibration, Engine, Recipe
from image_to_tensor_client import (
    batch_boxes_to_source,
    boxes_to_raw,
    boxes_to_source,
    camera_matrix,
    mask_to_source,
    points_to_raw,
)
from image_to_tensor_msgs.msg import Letterbox
from sensor_msgs.msg import CameraInfo

TENSOR = 40, 24
RANDOM = np.random.default_rng(0)


def letterbox_of(width, height, **recipe):
    recipe = Recipe(width=TENSOR[0], height=TENSOR[1], placement="center", **recipe)
    (letterbox,) = Engine(backend="cpu").convert(recipe, np.zeros((height, width), np.uint8)).letterboxes
    return letterbox


def assert_each_pixel_is_right(letterbox):
    to_tensor = np.linalg.inv(np.reshape([*letterbox.to_source, 0, 0, 1], (3, 3)))
    rows, columns = np.indices((letterbox.source_height, letterbox.source_width)) + 0.5
    x, y = (a * columns + b * rows + c for a, b, c in to_tensor[:2])
    is_seen = (x >= letterbox.pad_left) & (x < letterbox.pad_left + letterbox.content_width)
    is_seen &= (y >= letterbox.pad_top) & (y < letterbox.pad_top + letterbox.content_height)
    for shape, dtype in ((24, 40), np.uint8), ((2, 48, 80), np.float32), ((2, 1, 7, 11), np.int64):
        mask = RANDOM.integers(1, 250, shape).astype(dtype)
        expected = np.zeros(shape[:-2] + is_seen.shape, dtype)
        down, across = y[is_seen] * shape[-2] / TENSOR[1], x[is_seen] * shape[-1] / TENSOR[0]
        expected[..., is_seen] = mask[..., down.astype(int), across.astype(int)]
        found = mask_to_source(mask, letterbox, TENSOR, interpolation="nearest", fill=0)
        np.testing.assert_array_equal(found, expected)
        assert found.dtype == dtype
        assert not np.shares_memory(found, mask)


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", ["none", "horizontal"])
def test_each_pixel_of_a_mask_comes_from_under_its_centre(rotate, flip):
    for size in (40, 24), (24, 40), (20, 12), (17, 9), (131, 57), (1, 1):
        assert_each_pixel_is_right(letterbox_of(*size, rotate=rotate, flip=flip))
    assert_each_pixel_is_right(letterbox_of(131, 57, rotate=rotate, flip=flip, crop=[9, 4, 70, 31]))


def test_a_mask_follows_a_slanted_letterbox():
    sizes = {"source_width": 50, "source_height": 30, "content_width": 40, "content_height": 24}
    assert_each_pixel_is_right(Letterbox(to_source=[1.1, 0.3, 2.0, -0.3, 1.1, 5.0], **sizes))


def test_a_batch_gives_each_box_its_own_entrys_result():
    letterboxes = [letterbox_of(131, 57, rotate=rotate) for rotate in (0, 90, 180)]
    boxes = RANDOM.uniform(-5, 45, (3, 2000, 4))
    boxes[0, 0, 0] = np.nan
    expected = np.array([boxes_to_source(*pair) for pair in zip(boxes, letterboxes, strict=True)])
    np.testing.assert_array_equal(batch_boxes_to_source(boxes, letterboxes), expected)
    order = RANDOM.permutation(6000)
    mixed = batch_boxes_to_source(boxes.reshape(-1, 4)[order], letterboxes, order // 2000)
    np.testing.assert_array_equal(mixed, expected.reshape(-1, 4)[order])
    for entry in -1, 3, 0.5:
        with pytest.raises(ValueError, match="do not fit 3 entries"):
            batch_boxes_to_source([[0, 0, 1, 1]], letterboxes, [entry])


def test_many_boxes_go_through_a_lens_as_each_does_alone():
    k = np.array([[300.0, 0, 160], [0, 300, 120], [0, 0, 1]])
    matrices = {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.pad(k, ((0, 0), (0, 1))).ravel()}
    info = CameraInfo(width=320, height=240, distortion_model="plumb_bob", d=[-0.3, 0.1, 0.0, 0.0, 0.0], **matrices)
    boxes = RANDOM.uniform(0, 240, (150, 4))
    np.testing.assert_allclose(boxes_to_raw(boxes, info), [boxes_to_raw(box, info) for box in boxes], atol=1e-9)

    scored, calibration = np.hstack([boxes, RANDOM.uniform(-9, 999, (150, 2))]), Calibration(info)
    for found in boxes_to_raw(scored, info), calibration.boxes_to_raw(scored):
        np.testing.assert_allclose(found, np.hstack([boxes_to_raw(boxes, info), scored[:, 4:]]), atol=1e-9)
    for found in points_to_raw(scored, info), calibration.points_to_raw(scored):
        np.testing.assert_allclose(found, np.hstack([points_to_raw(boxes[:, :2], info), scored[:, 2:]]), atol=1e-9)


def test_a_calibration_gives_k_for_a_raw_frame_and_p_for_a_rectified_one():
    k, p = np.array([[300.0, 0, 160], [0, 300, 120], [0, 0, 1]]), np.array([[250.0, 0, 150], [0, 260, 110], [0, 0, 1]])
    matrices = {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.pad(p, ((0, 0), (0, 1))).ravel()}
    info = CameraInfo(width=320, height=240, distortion_model="plumb_bob", d=[-0.3, 0.1, 0.0, 0.0, 0.0], **matrices)
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 30, 10, *TENSOR
    letterbox, shift = letterbox_of(*TENSOR), np.array([[0, 0, 30], [0, 0, 10], [0, 0, 0]])
    for camera in info, Calibration(info):
        np.testing.assert_allclose(letterbox.camera_matrix(camera, rectified=False), k - shift)
        np.testing.assert_allclose(letterbox.camera_matrix(camera, rectified=True), p - shift)
    with pytest.raises(ValueError, match="give rectified=True"):
        camera_matrix(info, letterbox)
    with pytest.raises(ValueError, match="describes 40x24 frames, but this one is 20x12"):
        camera_matrix(info, letterbox_of(20, 12), rectified=True)
    with pytest.raises(ValueError, match="not calibrated"):
        camera_matrix(CameraInfo(), letterbox)


@pytest.mark.parametrize("seed", range(40))
def test_the_client_and_the_wheel_move_labels_alike(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(2, 200, 2).tolist()
    steps = {"rotate": int(random.choice([0, 90, 180, 270])), "flip": str(random.choice(["none", "vertical"]))}
    it = letterbox_of(width, height, crop=[1, 0, width - 1, height - 1] if seed % 3 == 0 else [], **steps)
    rows = random.uniform(-9, 60, (random.choice([0, 3, 700]), 6))
    for name in "points", "boxes", "oriented_boxes":
        for function in f"{name}_to_source", f"{name}_to_tensor":
            np.testing.assert_allclose(getattr(it, function)(rows), getattr(client, function)(rows, it), atol=1e-9)
    for dtype in bool, "u1", ">i2", "i4", "i8", "f2", "f4", ">f4", "f8", "c16":
        for function, shape in ("mask_to_source", (2, 6, 10)), ("mask_to_tensor", (2, height, width)):
            masks = random.integers(0, 9, shape).astype(dtype)[..., ::-1]
            found, expected = getattr(it, function)(masks, fill=1), getattr(client, function)(masks, it, TENSOR, fill=1)
            np.testing.assert_allclose(found, expected, atol=0.01 if dtype == "f2" else 1e-5)
            assert found.dtype == masks.dtype
