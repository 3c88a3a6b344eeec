"""The launch files, under the real `launch` and `launch_ros` wherever those are installed."""

import json
import os
import re
import signal

import pytest

from support import containers, recordings
from support.launching import launch
from support.offline import digest, tool
from support.rig import image, noise, seconds

pytest.importorskip("launch_ros", reason="launch and launch_ros are not installed")


def test_arguments_win_over_the_file_and_the_file_over_the_preset(ros, tmp_path):
    mine = tmp_path / "my params.yaml"
    mine.write_text("/front/image_to_tensor:\n  ros__parameters: {width: 99, height: 32, dtype: float16}")
    process = launch(ros, image="/camera/image_raw", preset="yolox", width=416, params_file=mine, namespace="front")
    tensors = ros.collect("/front/tensor")
    info = ros.ask(ros.connected_camera(tensors, topic="/camera/image_raw"), image(noise(8, 8)), tensors).info
    assert (list(info.shape), info.dtype_bits, info.color_order) == ([1, 3, 32, 416], 16, "bgr")
    assert process.stop() == 0
    assert "stopped: received=" in process.log


def test_a_node_that_dies_is_started_again_in_its_place(ros):
    process, tensors = launch(ros, group="robot", width=32), ros.collect("/robot/tensor")
    camera = ros.connected_camera(tensors, topic="/robot/image")
    for life in 1, 2:
        os.kill(int(re.findall(r"started with pid \[(\d+)\]", process.log)[-1]), signal.SIGKILL)
        ros.wait_for(lambda: process.log.count(" -> ") == life + 1)  # noqa: B023
    ros.wait_for(lambda: tensors, lambda: camera.publish(image(noise(8, 8))))
    assert list(tensors[0].info.shape) == [1, 3, 48, 32]
    assert ros.node.count_publishers("/robot/box")


def test_the_nodes_own_file_wins_over_a_parents_parameters_and_every_topic_can_be_remapped(ros, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("/**:\n  ros__parameters: {width: 416}")
    topics = {"image": "/cam/packed", "camera_info": "/calibration", "tensor": "input", "remap": "/diagnostics:=health"}
    launch(ros, group="robot", params_file=mine, node_name="front", **topics)
    tensors, frame = ros.collect("/robot/input"), recordings.compressed(noise(8, 8), ".png", "png")
    camera = ros.connected_camera(tensors, topic="/cam/packed", kind=type(frame), frame=frame)
    assert list(ros.ask(camera, frame, tensors).info.shape) == [1, 3, 48, 416]
    assert [it.node_name for it in ros.node.get_subscriptions_info_by_topic("/calibration")] == ["front"]
    assert ros.node.count_publishers("/robot/health") == 1


def test_the_same_arguments_load_a_component(ros, tmp_path):
    container, mine = containers.start(ros, "rclcpp"), tmp_path / "my: #params.yaml"
    mine.write_text("/robot/front:\n  ros__parameters: {width: 99, dtype: float16}")
    topics = {"image": "/raw", "letterbox": "ours"}
    launch(ros, container="/cameras", group="robot", node_name="front", params_file=mine, width=416, **topics)
    tensors = ros.collect("/robot/tensor")
    info = ros.ask(ros.connected_camera(tensors, topic="/raw"), image(noise(8, 8)), tensors).info
    assert (list(info.shape), info.dtype_bits) == ([1, 3, 48, 416], 16)
    assert "/raw -> /robot/tensor" in container.process.log
    ros.wait_for(lambda: ros.node.count_publishers("/robot/ours"))
    assert container.finish() == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({"width": 0}, "`width` is 0"), ({"params_file": "absent.yaml"}, "cannot be read"), ({"preset": "x"}, "yolox")],
)
def test_a_configuration_error_is_final(ros, arguments, advice):
    process = launch(ros, **arguments)
    ros.wait_for(lambda: process.status is not None)
    assert advice in process.log
    assert process.log.count("started with pid") <= 1


def test_a_replay_gives_every_offline_tensor(ros, tmp_path):
    bag = recordings.write_bag(tmp_path / "a: #bag", {"/camera": recordings.photograph_frames() * 3})
    assert (
        tool("convert", bag, "--output", tmp_path / "out", "--preset", "ultralytics", "--hashes-only").returncode == 0
    )
    offline = [json.loads(line) for line in (tmp_path / "out" / "frames.jsonl").read_text().splitlines()]
    process = launch(
        ros,
        "launch/replay.launch.py",
        bag=bag,
        preset="ultralytics",
        rate=0,
        group="robot",
        tensor="t",
        width=640,
        height=640,
    )
    live = ros.collect("/robot/t", keep=lambda tensor: (int(seconds(tensor)), digest(tensor.data)))
    ros.wait_for(lambda: process.status is not None)
    assert process.status == 0
    assert live == [(line["stamp"]["sec"], line["hash"]) for line in offline]


def test_a_replay_that_cannot_work_fails(ros, tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(8, 8))]})
    process = launch(ros, "launch/replay.launch.py", bag=bag, width=0)
    assert ros.wait_for(lambda: process.status) == 1
