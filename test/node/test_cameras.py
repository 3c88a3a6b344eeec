"""Several cameras in one batch. src/pipeline/matcher/simulation.rs tests the matching itself in depth."""

import itertools

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor_client import to_numpy

from support import oracle
from support.rig import header, image, noise, seconds

FRAMES = {"left": (noise(64, 48), "bgr8"), "right": (noise(30, 50, 1), "mono8")}


def frame(name, stamp):
    return image(*FRAMES[name], stamp, name)


def expected(name):
    return oracle.letterbox(oracle.message_to_rgb(frame(name, 0)), 32, 32)[0][0]


def start(ros, **parameters):
    node = ros.start(image_topics=["/left/image", "/right/image"], width=32, height=32, **parameters)
    cameras = {name: ros.camera(f"/{name}/image") for name in FRAMES}
    return node, ros.collect(), lambda name, stamp: cameras[name].publish(frame(name, stamp))


def test_free_running_cameras_make_one_tensor(ros):
    _, tensors, send = start(ros)
    ticks = itertools.count(1)

    def tick():
        stamp = next(ticks) / 30
        send("right", stamp + 0.012)
        send("left", stamp)

    ros.wait_for(lambda: len(tensors) >= 10, tick, period=1 / 30)
    tensor = tensors[-1]
    np.testing.assert_array_equal(to_numpy(tensor), [expected("left"), expected("right")])
    left, right = tensor.info.letterboxes
    assert tensor.header == left.header
    assert (left.header.frame_id, left.source_width, right.header.frame_id, right.source_width) == (
        "left",
        64,
        "right",
        30,
    )
    assert seconds(right) - seconds(left) == pytest.approx(0.012)


@pytest.mark.parametrize("on_missing", ["drop", "pad"])
def test_a_stalled_camera_is_named_and_never_stands_in_for_itself(ros, on_missing):
    node, tensors, send = start(ros, on_missing=on_missing)
    diagnostics, stamps = ros.collect("/diagnostics", DiagnosticArray), itertools.count(1)

    def both():
        stamp = next(stamps)
        send("left", stamp), send("right", stamp)

    def whole_batches():
        return [it for it in tensors if all(box.source_width for box in it.info.letterboxes)]

    ros.wait_for(whole_batches, both)
    stall = next(stamps)
    report = "the camera /left/image has stalled"
    ros.wait_for(
        lambda: diagnostics and report in diagnostics[-1].status[0].message and report in node.log,
        lambda: send("right", next(stamps)),
    )
    during = [it for it in tensors if seconds(it) > stall]
    assert bool(during) == (on_missing == "pad")
    for tensor in during:
        np.testing.assert_array_equal(to_numpy(tensor), [np.full((3, 32, 32), 114), expected("right")])
        assert tensor.header.frame_id == "right"
        assert tensor.info.letterboxes[0].header == header(0, "")
    ros.wait_for(lambda: seconds(whole_batches()[-1]) > stall, both)
    assert all(seconds(it.info.letterboxes[1]) == seconds(it) for it in whole_batches())


def test_clocks_that_disagree_are_explained(ros):
    node, tensors, send = start(ros)
    stamps = itertools.count(1)
    ros.wait_for_log(node, "`sync_tolerance`", meanwhile=lambda: (send("left", next(stamps)), send("right", 1e6)))
    assert not tensors


def test_without_stamps_the_frames_that_arrive_together_are_matched(ros):
    ros.start(image_topics=["fast", "slow"], width=8, height=8)
    tensors, cameras, ticks = ros.collect(), [ros.camera("fast"), ros.camera("slow")], itertools.count()

    def tick():
        number = next(ticks)
        for camera in cameras[: 2 if number % 3 == 0 else 1]:
            camera.publish(image(noise(8, 8), stamp=0, frame_id=str(number)))

    ros.wait_for(lambda: len(tensors) >= 15, tick)
    assert all(len({it.header.frame_id for it in tensor.info.letterboxes}) == 1 for tensor in tensors[5:])


def test_entries_of_different_shapes_are_refused(ros):
    node, tensors, send = start(ros, resize_mode="none")
    ros.wait_for_log(node, "would be 30x50 after 64x48", meanwhile=lambda: (send("left", 1), send("right", 1)))
    assert not tensors


@pytest.mark.parametrize(
    ("remapping", "topics", "warning"),
    [
        ("image:=/front", ["/left", "/right"], "`image` is remapped to /front"),
        ("image:=/front", ["/image", "/right"], None),
        ("camera_info:=/calibration", ["/left", "/right"], "`camera_info` is remapped to /calibration"),
        ("left:=/right", ["/left", "/right"], "names /right twice"),
    ],
)
def test_names_that_are_probably_not_meant_get_a_warning(ros, remapping, topics, warning):
    log = ros.start("-r", remapping, image_topics=topics).log.split(" -> ")[0]
    assert warning in log if warning else "WARN" not in log
