"""The node inside somebody else's process."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor_client import TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import Image
from std_msgs.msg import Float32MultiArray

from support import containers, recordings
from support.rig import image, noise, preset, values

SMALL = {"width": 32, "height": 32}


@pytest.fixture(params=containers.KINDS)
def container(ros, request):
    container = containers.start(ros, request.param)
    yield container
    assert container.finish() == 0, container.process.log[-8000:]


def shape_from(ros, camera, tensors, stamp):
    return list(ros.ask(camera, image(noise(8, 8), stamp=stamp), tensors).info.shape)


def test_parameters_are_read_served_and_tuned(ros, container):
    assert not container.load(arguments=[*preset("yolox"), "-p", "height:=48"], queue_size=3, input_encoding="rgb8")
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    assert shape_from(ros, camera, tensors, 1) == [1, 3, 48, 640]
    assert ros.call("/image_to_tensor/get_parameters", GetParameters, names=["queue_size"]).values[0].integer_value == 3
    assert ros.change(width=64).successful
    assert "`width` is 0" in ros.change(width=0).reason
    assert shape_from(ros, camera, tensors, 2) == [1, 3, 48, 64]


def test_every_type_of_parameter_arrives_as_it_was_given(ros, container):
    given = {"mean": [0.5, 1.0, 2.0], "std": [1, 2, 4], "color_order": "bgr", "image_topics": ["/a"], "max_rate": 1e-7}
    assert not container.load(**given, use_sim_time=False)
    mean, std, order, topics, rate = ros.call(
        "/image_to_tensor/get_parameters", GetParameters, names=list(given)
    ).values
    found = [list(mean.double_array_value), list(std.double_array_value), order.string_value]
    assert [*found, list(topics.string_array_value), rate.double_value] == list(given.values())


def test_several_cameras_make_one_batch_and_one_report(ros, container):
    assert not container.load(image_topics=["/left", "/right"], **SMALL)
    tensors, diagnostics = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    cameras = {ros.camera("/left"): 10, ros.camera("/right"): 200}

    def send(stamp):
        for camera, level in cameras.items():
            camera.publish(image(np.full((8, 8, 3), level, np.uint8), stamp=stamp))

    ros.connect(send, tensors)
    send(2_000_000)
    batch = ros.wait_for(lambda: tensors)[0]
    assert [set(entry) for entry in np.frombuffer(batch.data, np.float32).reshape(2, -1)] == [{10}, {200}]
    ros.wait_for(lambda: int(values(diagnostics).get("converted", 0)) >= 4)


def test_a_compressed_camera_reaches_a_borrower(ros, container):
    quantised = {"dtype": "int8", "quant_scale": 0.5, "quant_zero_point": 3, "mean": [1, 2, 3], "std": [4, 5, 6]}
    assert not container.load(remap=["image:=/packed"], shared_memory="host", **SMALL, **quantised)
    tensors, shared = ros.collect(), ros.collect("tensor/shared", SharedTensor)
    frame = recordings.compressed(noise(9, 7), ".png", "png")
    camera = ros.connected_camera(tensors, shared, topic="/packed", kind=type(frame), frame=frame)
    frame.header.stamp.sec = 2_000_000
    tensor = ros.ask(camera, frame, tensors)
    message = ros.wait_for(lambda: shared)[-1]
    assert (message.header, message.info, message.device) == (tensor.header, tensor.info, "cpu")
    with TensorReader().borrow(message) as borrowed:
        assert np.asarray(borrowed).tobytes() == bytes(tensor.data)


def test_two_live_side_by_side_and_one_comes_back(ros, container):
    def load(name, width):
        assert not container.load(name, remap=[f"tensor:=/{name}"], width=width, height=16)

    load("first", 16)
    load("second", 24)
    first, second = ros.collect("/first"), ros.collect("/second")
    camera = ros.connected_camera(first, second)
    container.unload("first")
    assert re.search(r"\[first\].*stopped: received=[1-9]", container.process.log)
    ros.wait_for(lambda: ros.node.count_publishers("/first") == 0)
    assert shape_from(ros, camera, second, 1)[3] == 24
    load("first", 40)
    first.clear()
    ros.wait_for(lambda: first, lambda: camera.publish(image(noise(8, 8))))
    assert first[0].info.shape[3] == 40


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"width": 0}, "`width` is 0"),
        ({"arguments": ["--params-file", "absent.yaml"]}, "cannot be read"),
        ({"arguments": ["-r", "a:=b"]}, "takes only -p and --params-file"),
    ],
)
def test_a_mistake_fails_the_load_and_nothing_else(container, settings, advice):
    assert advice in container.load(**settings)
    assert not container.load(**SMALL)


def test_the_hosts_signals_are_left_alone(container):
    def dispositions():
        # Signals 32 and 33 belong to glibc, which takes them when a process first starts a thread.
        status = Path(f"/proc/{container.process.popen.pid}/status").read_text()
        return [int(mask, 16) & ~(3 << 31) for mask in re.findall(r"Sig(?:Blk|Ign|Cgt):\s+(\w+)", status)]

    before = dispositions()
    assert not container.load(**SMALL)
    assert dispositions() == before


def detections(container):
    return re.findall(r"frame (\d+) is (\d+), and came ([\w ]+)", container.process.log)


@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["in CPU memory", "in another back end's"])
def test_frames_and_tensors_pass_within_the_process(ros, is_elsewhere):
    container = containers.RclcppContainer(ros)
    assert not container.load(shared_memory="host", **SMALL)
    assert not container.load_neighbour("Detector")
    refusal = container.load_neighbour("Camera", is_elsewhere=is_elsewhere)
    if "keeps every message in CPU memory" in refusal:
        pytest.skip("rosidl::Buffer came with Lyrical")
    assert not refusal and "the C++ API gave 77" in container.process.log
    ros.wait_for(lambda: len(detections(container)) > 50)
    assert container.finish() == 0, container.process.log[-8000:]
    assert all(
        (int(level), way) == (int(frame) % 256, "within the process") for frame, level, way in detections(container)
    )


def test_no_loss_is_reported_for_frames_from_within_the_process(ros):
    container = containers.RclcppContainer(ros)
    assert not container.load(shared_memory="host", **SMALL)
    assert not container.load_neighbour("Detector") and not container.load_neighbour("Camera")
    # With a subscriber outside, each frame also goes through the middleware, where the node's copy is ignored.
    frames, reports = ros.collect("image", Image), ros.collect("/diagnostics", DiagnosticArray)
    ros.wait_for(lambda: frames and reports and detections(container))
    for _ in range(3):
        with container.process.paused():
            ros.spin(0.3)
        ros.spin(0.2)
    reports.clear()
    ros.wait_for(lambda: len(reports) >= 2)
    assert values(reports)["lost_in_transport"] == "0" and "lost on the way" not in container.process.log
    assert container.finish() == 0, container.process.log[-8000:]


def test_outputs_that_replace_their_publishers_at_once_take_turns(ros):
    container = containers.RclContainer(ros, LINGER_IN_RCL="1")
    assert not container.load(queue_size=100, queue_memory=1, **SMALL)
    tensors, arrays = ros.collect(), ros.collect("tensor/array", Float32MultiArray)
    camera = ros.connected_camera(tensors, arrays)

    def publishers():
        return [bytes(ros.node.get_publishers_info_by_topic(it)[-1].endpoint_gid) for it in ("tensor", "tensor/array")]

    before = publishers()
    assert ros.change(width=256, height=256).successful
    ros.wait_for(
        lambda: tensors and arrays and len(arrays[-1].data) == 3 * 256**2, lambda: camera.publish(image(noise(8, 8)))
    )
    assert not set(before) & set(publishers())
    assert container.finish() == 0, container.process.log[-8000:]


def test_a_thousand_loads_leak_nothing(ros):
    """The container is built with AddressSanitizer, whose leak check gives its exit status."""
    container = containers.RclContainer(ros)
    cycle = "load cycled -p backend:=cpu", "convert", "unload cycled"

    def held():
        """The numbers of threads and of open files."""
        return np.array([len(os.listdir(f"/proc/{container.process.popen.pid}/{kind}")) for kind in ("task", "fd")])

    def assert_nothing_is_kept(hundreds):
        container.ask(*cycle * 10)
        before = held()
        for _ in range(hundreds):
            container.ask(*cycle * 100, patience=120)
        ros.wait_for(lambda: (held() <= before).all())

    # The middleware ends with a process's last node, and starting it again costs as much as the rest of a cycle.
    assert_nothing_is_kept(hundreds=1)
    # A real container has a node of its own, which keeps the middleware running.
    assert not container.load("resident", remap=["tensor:=/resident"], backend="cpu")
    ros.wait_for(lambda: ros.node.count_publishers("/resident"))
    assert_nothing_is_kept(hundreds=9)
    assert "refused" not in container.process.log
    assert container.finish() == 0, container.process.log[-8000:]
