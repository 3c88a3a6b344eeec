"""Mapping results back, with letterboxes that the node made."""

import numpy as np
import pytest
from image_to_tensor_client import boxes_to_source, mask_to_source, points_to_source, to_numpy
from rig import image, preset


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
        np.testing.assert_array_equal(mask_to_source(mask, letterbox), [pixels[..., 0] > 0] * 3, strict=True)
        halved = mask_to_source(mask[0, ::2, ::2], letterbox, tensor_size=(80, 80))
        np.testing.assert_array_equal(halved, pixels[..., 0] > 0)
        assert mask_to_source(np.ones((80, 80), np.uint8), letterbox).sum() == 40 * 20

    assert boxes_to_source([], letterbox).shape == (0, 4)
    with pytest.raises(ValueError, match="tensor_size"):
        mask_to_source(mask[0, ::2, ::2], letterbox)
    with pytest.raises(ValueError, match="shape"):
        boxes_to_source(np.zeros((2, 6)), letterbox)
