"""Labels on their way into a tensor and results on their way back, against the engine's own pixels and OpenCV."""

import dataclasses
import warnings

import cv2
import numpy as np
import pytest
from image_to_tensor import Engine, Recipe

from support.python_helpers import noise

ENGINE = Engine("cpu")
WIDTH, HEIGHT = 97, 61
FRAME = noise(HEIGHT, WIDTH) | 1
STEPS = [
    {},
    {"placement": "center", "rotate": 90, "width": 150, "height": 170},
    {"rotate": 180, "flip": "vertical", "crop": [9, 4, 70, 41], "width": 200, "height": 90},
    {"rotate": 270, "flip": "horizontal", "resize_mode": "stretch"},
    {"tile_size": [40, 30], "tile_full_frame": True, "flip": "horizontal", "placement": "center"},
    {"resize_mode": "shortest_edge", "shortest_edge": 56, "center_crop": True},
    {"width": 11, "height": 13},
]
each_geometry = pytest.mark.parametrize("steps", STEPS, ids=str)


def convert(frame, **steps):
    """Each entry's pixels and letterbox."""
    usual = {"width": 64, "height": 48, "color_order": "gray", "pad_value": 0, "interpolation": "linear_float"}
    tensor = ENGINE.convert(Recipe(**usual | steps), frame)
    return list(zip(tensor.numpy()[:, 0], tensor.letterboxes, strict=True))


def letterbox_of(**steps):
    return convert(FRAME, **steps)[0][1]


@each_geometry
def test_a_mask_lands_where_the_engine_puts_the_frames_pixels(steps):
    for pixels, letterbox in convert(FRAME, **steps):
        for dtype in np.float32, np.float64:
            found = letterbox.mask_to_tensor(FRAME.astype(dtype), fill=0)
            np.testing.assert_allclose(found, pixels, atol=0.01)
            assert found.dtype == dtype
        np.testing.assert_array_equal(np.isnan(letterbox.mask_to_tensor(FRAME.astype(np.float16))), pixels == 0)

    # Resizing a ramp gives each pixel's position in the frame, and a label must come from within half a pixel of it.
    for ramp in np.indices(FRAME.shape, np.uint8) + 1:
        for positions, letterbox in convert(ramp, **steps):
            labels = letterbox.mask_to_tensor([ramp, ramp], fill=255)
            assert labels.dtype == np.uint8
            assert np.abs(labels - np.where(positions == 0, 255, positions)).max() <= 0.5001


@pytest.mark.parametrize("steps", [{}, {"flip": "horizontal"}, {"rotate": 90}])
def test_a_centre_between_two_labels_takes_the_one_that_pillow_does(steps):
    frame = noise(96, 128)
    ((pixels, letterbox),) = convert(frame, interpolation="pillow_nearest", **steps, width=64, height=64)
    np.testing.assert_array_equal(letterbox.mask_to_tensor(frame), pixels)


@each_geometry
def test_a_point_lands_on_the_pixel_that_shows_it(steps):
    down, across = (convert(ramp, **steps) for ramp in np.indices(FRAME.shape, np.uint8) + 1)
    for (y, letterbox), (x, _) in zip(down, across, strict=True):
        # The outermost pixels may repeat the edge.
        rows, columns = cv2.erode((x > 0).astype(np.uint8), np.ones((5, 5)), borderValue=0).nonzero()
        scores = np.linspace(0, 1, len(rows))
        in_frame = np.stack([x[rows, columns] - 0.5, y[rows, columns] - 0.5, scores], -1)
        in_tensor = np.stack([columns + 0.5, rows + 0.5, scores], -1)
        for part in np.s_[:], np.s_[:3], np.s_[:, :2], np.s_[0], np.s_[:0], np.s_[None, :5]:
            np.testing.assert_allclose(letterbox.points_to_tensor(in_frame[part]), in_tensor[part], atol=1e-3)
            np.testing.assert_allclose(letterbox.points_to_source(in_tensor[part]), in_frame[part], atol=1e-3)

        k = np.array([[80.0, 0, 50], [0, 85, 30], [0, 0, 1]])
        rays = np.linalg.solve(k, [*(in_frame[:, :2] - 0.5).T, np.ones(len(rows))])
        np.testing.assert_allclose((letterbox.camera_matrix(k) @ rays)[:2], [columns, rows], atol=1e-3)


@each_geometry
@pytest.mark.parametrize("count", [7, 600])
def test_boxes_are_their_corners_sorted_and_clipped_and_keep_further_columns(steps, count):
    it = letterbox_of(**steps)
    boxes = np.random.default_rng(count).uniform(-20, 120, (count, 6))
    content = (it.pad_left, it.pad_top), (it.pad_left + it.content_width, it.pad_top + it.content_height)
    for map_boxes, map_points, bounds in [
        (it.boxes_to_tensor, it.points_to_tensor, content),
        (it.boxes_to_source, it.points_to_source, (0, (WIDTH, HEIGHT))),
    ]:
        corners = np.sort(map_points(boxes[:, :4].reshape(-1, 2, 2)), 1).clip(*bounds).reshape(-1, 4)
        np.testing.assert_allclose(map_boxes(boxes[:, :4]), corners, atol=1e-9)
        np.testing.assert_allclose(map_boxes(boxes), np.hstack([corners, boxes[:, 4:]]), atol=1e-9)


def test_a_batchs_boxes_keep_further_columns():
    tensor = ENGINE.convert(Recipe(width=64, height=48, tile_size=[60, 61]), FRAME)
    boxes = np.random.default_rng(0).uniform(0, 48, (2, 5, 6))
    each = np.array([it.boxes_to_source(own) for it, own in zip(tensor.letterboxes, boxes, strict=True)])
    np.testing.assert_array_equal(tensor.boxes_to_source(boxes), each)
    np.testing.assert_array_equal(tensor.boxes_to_source(boxes.reshape(10, 6), np.arange(10) // 5), each.reshape(10, 6))


def corners_of(box):
    return cv2.boxPoints((box[:2], box[2:4], np.degrees(box[4])))


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", ["none", "vertical"])
def test_an_oriented_box_keeps_its_corners(rotate, flip):
    it = letterbox_of(width=2 * WIDTH, height=2 * WIDTH, placement="center", rotate=rotate, flip=flip)
    boxes = np.random.default_rng(0).uniform((0, 0, 1, 1, -3, 0), (90, 60, 40, 40, 3, 1), (20, 6))
    moved = it.oriented_boxes_to_tensor(boxes)
    for box, found in zip(boxes, moved, strict=True):
        distances = np.linalg.norm(it.points_to_tensor(corners_of(box))[:, None] - corners_of(found), axis=-1)
        assert distances.min(1).max() < 1e-3
    np.testing.assert_allclose(it.oriented_boxes_to_source(moved), boxes, atol=1e-9)


@pytest.mark.parametrize("steps", [{}, {"flip": "horizontal"}, {"rotate": 90}])
def test_a_stretched_oriented_box_keeps_its_longer_side_and_its_area(steps):
    it = letterbox_of(resize_mode="stretch", width=200, height=50, **steps)
    for box, long_side in ([40, 30, 30, 2, 0.6], [0, 3]), ([40, 30, 2, 30, 0.6], [0, 1]):
        found = it.oriented_boxes_to_tensor(box)
        wanted = np.diff(it.points_to_tensor(corners_of(box)[long_side]), axis=0)[0]
        side = np.diff(corners_of(found)[long_side], axis=0)[0]
        np.testing.assert_allclose(side * np.sign(side @ wanted), wanted, atol=1e-3)
        assert found[2] * found[3] == pytest.approx(60 * it.scale_x * it.scale_y)
        np.testing.assert_allclose(it.oriented_boxes_to_source(found), box, atol=1e-9)


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("size", [(640, 320), (200, 100), (64, 32), (32, 16), (20, 10), (6, 3)])
@pytest.mark.parametrize("turns", [0, 1])
def test_logits_come_back_as_opencv_resizes_the_content(size, stride, turns):
    ((_, it),) = convert(np.zeros(size if turns else size[::-1], np.uint8), placement="center", rotate=90 * turns)
    logits = np.random.default_rng(0).normal(0, 10, (2, 48 // stride, 64 // stride)).astype(np.float32)
    wanted = [np.rot90(cv2.resize(plane[8 // stride : 40 // stride], size), turns) for plane in logits]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_allclose(it.mask_to_source(logits), wanted, atol=1e-3)


@pytest.mark.parametrize("odd", [np.nan, -np.inf])
@pytest.mark.parametrize("side", [30, 200])
def test_a_value_that_is_not_finite_reaches_only_its_neighbours(odd, side):
    it, mask = letterbox_of(width=side, height=side), FRAME.astype(np.float32)
    spot = np.zeros_like(mask)
    spot[20:25, 30:35] = 1
    is_reached = it.mask_to_tensor(spot, fill=0) > 0
    wanted = np.where(is_reached, odd, it.mask_to_tensor(mask, fill=0))
    assert is_reached.any()
    np.testing.assert_allclose(it.mask_to_tensor(np.where(spot, odd, mask), fill=0), wanted, atol=1e-3)


def test_unseen_pixels_of_logits_are_not_silently_a_class():
    it, logits = letterbox_of(crop=[10, 5, 64, 48]), np.ones((3, 12, 16), np.float32)
    is_seen = np.zeros(FRAME.shape, bool)
    is_seen[5:53, 10:74] = True
    with pytest.warns(UserWarning, match="class 0") as caught:
        found = it.mask_to_source(logits)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(found, [np.where(is_seen, 1, np.nan)] * 3, atol=1e-6)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_allclose(it.mask_to_source(logits, fill=-9)[1], np.where(is_seen, 1, -9), atol=1e-6)
        np.testing.assert_array_equal(np.isnan(it.mask_to_source(logits[0])), ~is_seen)
        np.testing.assert_array_equal(it.mask_to_source(logits[0].astype(int), fill=-1), np.where(is_seen, 1, -1))
        np.testing.assert_array_equal(it.mask_to_source(logits[0] > 0), is_seen)


def test_bad_labels_are_refused_with_their_cause():
    it = letterbox_of()
    padding = ENGINE.convert(Recipe(width=64, height=48), [FRAME, None]).letterboxes[1]
    slanted = dataclasses.replace(it, to_source=(1.1, 0.3, 2.0, -0.3, 1.1, 5.0))
    for call, message in [
        (lambda: it.mask_to_tensor(FRAME.T), r"needs \(\.\.\., 61, 97\)"),
        (lambda: it.mask_to_tensor(FRAME[..., None]), "moveaxis"),
        (lambda: it.mask_to_tensor(FRAME, fill=-1), "cannot hold"),
        (lambda: it.mask_to_tensor(FRAME, fill=np.nan), "cannot hold"),
        (lambda: it.mask_to_tensor(FRAME > 9, fill=255), "cannot hold"),
        (lambda: it.mask_to_tensor(FRAME, interpolation="linear"), "convert it to floats"),
        (lambda: it.mask_to_tensor(FRAME, interpolation="cubic"), "linear or nearest"),
        (lambda: slanted.mask_to_tensor(FRAME), "slanted"),
        (lambda: it.oriented_boxes_to_tensor(np.ones((3, 4))), r"\(\.\.\., 5\)"),
        (lambda: it.camera_matrix(np.eye(4)), "3x3 K"),
        (lambda: padding.boxes_to_tensor([0, 0, 1, 1]), "all padding"),
        (lambda: padding.mask_to_tensor(FRAME), "all padding"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert padding.oriented_boxes_to_source([5, 5, 2, 3, 1]).tolist() == [0, 0, 0, 0, 1]
