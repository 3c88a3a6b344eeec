"""The replay node: every reader gets every tensor, at its own pace, or the replay fails."""

import os
import signal

import pytest
from image_to_tensor_msgs.msg import SharedTensor

from support import recordings
from support.rig import image, noise, seconds


def write_bag(folder, count):
    frames = [image(noise(160, 120, seed=n), stamp=n + 1) for n in range(count)]
    return recordings.write_bag(folder / "bag", {"/camera": frames})


def start_detector(ros, name, topic, seconds_each):
    detector = ros.spawn_program("detector", name, topic, seconds_each)
    ros.wait_for_log(detector, "ready")
    return detector


def stamps(detector):
    return [int(line.split()[1]) for line in detector.log.splitlines() if line.startswith("got")]


def start_replay(ros, bag, *arguments, rate=0, **node_parameters):
    ros.spawn_node(width=64, height=64, shared_memory="host", **node_parameters)
    return ros.spawn("replay_node", "--ros-args", "-p", f"bag:={bag}", "-p", f"rate:={rate}", *arguments)


def status(ros, replay):
    ros.wait_for(lambda: replay.status is not None, patience=60)
    return replay.status


def test_slow_readers_with_queues_of_one_get_everything(ros, tmp_path):
    readers = [("a", "tensor/shared", 0.05), ("b", "tensor/shared", 0), ("c", "tensor", 0.08), ("d", "tensor", 0)]
    detectors = [start_detector(ros, *reader) for reader in readers]
    replay = start_replay(ros, write_bag(tmp_path, 40), "-p", "use_sim_time:=true", lazy=True)
    assert status(ros, replay) == 0, replay.log
    ros.wait_for(lambda: all(40 in stamps(it) for it in detectors))
    assert [stamps(it) for it in detectors] == [list(range(1, 41))] * 4


def test_each_tensor_of_a_split_frame_reaches_them_too(ros, tmp_path):
    detectors = [start_detector(ros, name, topic, 0.01) for name, topic in (("a", "tensor/shared"), ("b", "tensor"))]
    replay = start_replay(ros, write_bag(tmp_path, 5), tile_size=[40, 60], tile_overlap=0, batch_size=1)
    assert status(ros, replay) == 0, replay.log
    ros.wait_for(lambda: all(stamps(it) == sorted([*range(1, 6)] * 8) for it in detectors))


def test_a_reader_without_parameter_services_gets_everything_or_fails_it(ros, tmp_path):
    detector = start_detector(ros, "bare", "tensor", 0.05)
    replay = start_replay(ros, write_bag(tmp_path, 20))
    if status(ros, replay) == 0:
        ros.wait_for(lambda: stamps(detector) == list(range(1, 21)))
    else:
        assert "answers no parameter service" in replay.log


@pytest.mark.parametrize("image_transport", ["raw", "compressed"])
def test_compressed_frames_are_played_whatever_the_transport(ros, tmp_path, image_transport):
    frames = [recordings.compressed(noise(16, 16), ".png", "png", n) for n in range(5)]
    bag, tensors = recordings.write_bag(tmp_path / "bag", {"/camera": frames}), ros.collect()
    replay = start_replay(ros, bag, image_transport=image_transport)
    assert status(ros, replay) == 0, replay.log
    ros.wait_for(lambda: list(map(seconds, tensors)) == list(range(5)))


def test_half_a_bag_is_played_and_fails(ros, tmp_path):
    bag, tensors = write_bag(tmp_path, 100), ros.collect()
    (file,) = bag.glob("*.mcap")
    os.truncate(file, file.stat().st_size // 2)
    replay = start_replay(ros, bag)
    assert status(ros, replay) == 1
    assert "cut short" in replay.log
    assert len(tensors) > 40


def test_a_bad_frame_fails_it(ros, tmp_path):
    frames, tensors = [image(noise(8, 8), encoding) for encoding in ("rgb8", "8UC3", "rgb8")], ros.collect()
    replay = start_replay(ros, recordings.write_bag(tmp_path / "bag", {"/camera": frames}))
    assert status(ros, replay) == 1
    assert "only 2 of 3 frames" in replay.log
    ros.wait_for(lambda: len(tensors) == 2)


@pytest.mark.parametrize(
    ("event", "cause"),
    [("join", "came after"), ("leave", "left after"), ("freeze", "raise `patience`"), ("interrupt", "was stopped")],
)
def test_a_reader_that_misses_tensors_fails_it(ros, tmp_path, event, cause):
    tensors, detector = ros.collect(), start_detector(ros, "detector", "tensor", 0)
    replay = start_replay(ros, write_bag(tmp_path, 30), "-p", "patience:=3", rate=0.1)
    ros.wait_for(lambda: len(tensors) > 2)
    events = {
        "join": ros.collect,
        "leave": detector.stop,
        "freeze": lambda: detector.popen.send_signal(signal.SIGSTOP),
        "interrupt": replay.stop,
    }
    events[event]()
    assert status(ros, replay) == 1
    assert cause in replay.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("subscription", "cause"),
    [({"reliable": False}, "best effort"), ({"topic": "tensor/shared", "kind": SharedTensor}, "has not borrowed")],
)
def test_a_subscriber_that_cannot_be_vouched_for_fails_it(ros, tmp_path, subscription, cause):
    ros.collect(**subscription)
    replay = start_replay(ros, write_bag(tmp_path, 2), "-p", "patience:=3")
    assert status(ros, replay) == 1
    assert cause in replay.log.splitlines()[-1]
