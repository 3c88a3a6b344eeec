"""Mapping results back, with letterboxes that the node made."""

import numpy as np
import pytest
from image_to_tensor_client import boxes_to_source, mask_to_source, mask_to_tensor, points_to_source, to_numpy

from support import oracle
from support.rig import image, noise, preset


def test_results_map_back_through_crop_rotation_and_flip(ros):
    ros.start(*preset("ultralytics"), crop=[10, 4, 40, 20], width=80, height=80, interpolation="nearest")
    tensors = ros.collect()
    pixels = np.zeros((30, 60, 1), np.uint8)
    pixels[8:14, 20:35] = 255
    camera = ros.connected_camera(tensors, frame=image(pixels, "mono8"))
    for rotate, flip in (0, "none"), (90, "none"), (180, "vertical"), (270, "horizontal"):
        assert ros.change(rotate=rotate, flip=flip).successful
        tensor = ros.ask(camera, image(pixels, "mono8", rotate), tensors)
        letterbox, mask = tensor.info.letterboxes[0], to_numpy(tensor)[0] == 1
        rows, columns = np.nonzero(mask[0])
        box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]

        assert boxes_to_source([box, [-99, -99, 999, 999]], letterbox).tolist() == [[20, 8, 35, 14], [0, 0, 60, 30]]
        assert points_to_source(np.reshape(box, (2, 2)).mean(0), letterbox).tolist() == [27.5, 11]
        oracle.assert_same(mask_to_source(mask, letterbox, info=tensor.info), [pixels[..., 0] > 0] * 3)
        oracle.assert_same(mask_to_tensor(pixels[..., 0] > 0, letterbox, info=tensor.info), mask[0])
        halved = mask_to_source(mask[0, ::2, ::2], letterbox, tensor_size=(80, 80))
        np.testing.assert_array_equal(halved, pixels[..., 0] > 0)
        assert mask_to_source(np.ones((80, 80), np.uint8), letterbox, (80, 80)).sum() == 40 * 20

    assert boxes_to_source([], letterbox).shape == (0, 4)
    with pytest.raises(ValueError, match="tensor_size"):
        mask_to_source(mask[0, ::2, ::2], letterbox)
    with pytest.raises(ValueError, match="shape"):
        boxes_to_source(np.zeros((2, 3)), letterbox)


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"placement": "center", "layout": "nhwc"},
        {"placement": "center", "allow_upscale": False},
        {"pad_multiple": 16},
        {"pad_multiple": 16, "placement": "center", "rotate": 90},
        {"resize_mode": "stretch"},
        {"resize_mode": "none"},
        {"resize_mode": "shortest_edge", "shortest_edge": 56, "center_crop": True},
    ],
    ids=str,
)
def test_a_mask_of_another_resolution_is_right_or_refused(ros, recipe):
    ros.start(width=64, height=48, **recipe)
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    for stamp, source in enumerate([(128, 72), (64, 36), (30, 91), (49, 13), (20, 20), (300, 2)]):
        message = ros.ask(camera, image(noise(*source), stamp=stamp), tensors)
        info, letterbox = message.info, message.info.letterboxes[0]
        height, width = info.shape[1:3] if info.layout == "nhwc" else info.shape[2:]
        labels = np.arange(1, width * height + 1).reshape(height, width)
        truth = mask_to_source(labels, letterbox, (width, height))
        assert truth.any()

        doubled = labels.repeat(2, 0).repeat(2, 1)
        np.testing.assert_array_equal(mask_to_source(doubled, letterbox, info=info), truth)
        for other in labels, doubled:
            with pytest.raises(ValueError, match=r"info=message\.info"):
                mask_to_source(other, letterbox)


def test_a_mask_needs_the_tensors_size_and_its_channels_first(ros):
    ros.start(width=64, height=64, allow_upscale=False)
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    info = ros.ask(camera, image(noise(20, 10)), tensors).info
    mask, letterbox = np.ones((64, 64)), info.letterboxes[0]
    assert mask_to_source(mask, letterbox, info=info).sum() == 20 * 10
    with pytest.raises(ValueError, match=r"info=message\.info"):
        mask_to_source(mask, letterbox)
    with pytest.raises(ValueError, match="not both"):
        mask_to_source(mask, letterbox, (64, 64), info=info)
    with pytest.raises(ValueError, match="does not fit a 8x8 tensor"):
        mask_to_source(mask, letterbox, (8, 8))
    with pytest.raises(ValueError, match="shape"):
        mask_to_source(mask[0], letterbox, info=info)
    for shape in (1, 32, 32, 1), (32, 32, 21), (1, 16, 16, 80), (20, 40, 1):
        with pytest.raises(ValueError, match="channels last"):
            mask_to_source(np.ones(shape), letterbox, info=info)
    for shape in (32, 32, 32), (1, 1, 24, 32), (3, 17, 16):
        assert mask_to_source(np.ones(shape), letterbox, info=info).shape == (*shape[:-2], 10, 20)
