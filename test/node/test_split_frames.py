"""A model with a fixed batch takes slices. Where `batch_size` splits a frame, no tensor is lost in silence."""

import itertools
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor_client import BorrowError, TensorReader, slices, to_numpy
from image_to_tensor_msgs.msg import Region, Regions, SharedTensor

from support import oracle
from support.rig import header, image, noise, seconds, values, without_data

RGB = noise(64, 48)
NAMES = "a", "b", "c", "d", "e"


def start_rig(ros, **settings):
    """Returns what sends a frame from each camera."""
    ros.start(image_topics=f"[{','.join(NAMES)}]", width=16, height=16, shared_memory="host", **settings)
    cameras = [ros.camera(name) for name in NAMES]

    def send(stamp):
        for seed, (camera, name) in enumerate(zip(cameras, NAMES, strict=True)):
            camera.publish(image(noise(16, 16, seed=seed), stamp=stamp, frame_id=name))

    return send


def start_regions(ros, **settings):
    """Returns what sends a frame with so many boxes."""
    ros.start(use_regions=True, resize_mode="stretch", shared_memory="host", **settings)
    camera, lists = ros.camera(), ros.camera("regions", Regions)

    def send(stamp, count=1):
        camera.publish(image(RGB, stamp=stamp))
        lists.publish(Regions(header=header(stamp), boxes=[Region(x2=40.0, y2=40.0)] * count))

    return send


def test_slices_show_every_entry_once(ros):
    send, tensors, shared = start_rig(ros), ros.collect(), ros.collect("tensor/shared", SharedTensor)
    ros.connect(send, tensors, shared)
    send(2e6)
    ros.wait_for(lambda: tensors and shared)
    whole, info = to_numpy(tensors[0]), shared[0].info
    with TensorReader().borrow(shared[0]) as borrowed:
        for tensor, batch_size in itertools.product([borrowed, whole], [1, 2, 3, 5, 8]):
            seen = []
            for part in slices(tensor, info, batch_size):
                assert list(np.shape(np.asarray(part.tensor))) == list(part.info.shape) == [batch_size, 3, 16, 16]
                for row, entry, letterbox in zip(
                    np.array(part.tensor), part.entries, part.info.letterboxes, strict=True
                ):
                    assert (entry is None) == (letterbox.source_width == 0)
                    if entry is not None:
                        oracle.assert_same(row, whole[entry])
                        seen.append((entry, letterbox.header.frame_id))
            assert seen == list(enumerate(NAMES))
        kept = borrowed[3:]
        if hasattr(np, "from_dlpack"):
            oracle.assert_same(np.from_dlpack(kept).copy(), whole[3:])
    with pytest.raises(BufferError, match="released"):
        np.asarray(kept)
    assert info == tensors[0].info


def test_tensors_that_a_short_queue_passes_over_are_counted(ros):
    send, reader = start_rig(ros, batch_size=1), TensorReader()

    def detect(message):
        with reader.borrow(message):
            time.sleep(0.02)

    ros.collect("tensor/shared", SharedTensor, keep=detect, depth=1)
    reports, stamps = ros.collect("/diagnostics", DiagnosticArray), itertools.count(1)
    ros.wait_for_warning(reports, "slices", meanwhile=lambda: send(next(stamps)), period=0.2)
    assert int(values(reports)["tensors_missed"]) > 0


def test_a_deep_queue_gets_all_of_a_hundred_tensors_or_each_loss_is_counted(ros):
    send, reader = start_regions(ros, batch_size=1, width=32, height=32), TensorReader()
    shared = ros.collect("tensor/shared", SharedTensor, depth=2000)
    reports = ros.collect("/diagnostics", DiagnosticArray)
    ros.connect(send, shared)

    def expired(stamp, count):
        send(stamp, count)
        ros.wait_for(lambda: len(shared) == count)
        lost = 0
        while shared:
            try:
                reader.borrow(shared.pop(0)).release()
            except BorrowError:
                lost += 1
        return lost

    assert expired(2e6, 100) == 0
    lost = expired(2e6 + 1, 1000)
    ros.wait_for(lambda: int(values(reports).get("tensors_missed", -1)) == lost)


def test_a_sudden_rise_in_the_number_of_boxes_loses_nothing(ros):
    send, tensors = start_regions(ros, width=224, height=224), ros.collect(keep=without_data)
    ros.connect(send, tensors)
    counts = [3] * 3 + [70] + [3] * 20
    for number, count in enumerate(counts):
        send(2e6 + number, count)
        ros.wait_for(lambda it=number: len(tensors) > it)
    assert list(map(seconds, tensors)) == [2e6 + number for number in range(len(counts))]
