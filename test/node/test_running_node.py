"""The node on a robot: delivery, load, silence, bad frames and stopping."""

import array
import itertools
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from image_to_tensor_client import to_numpy
from image_to_tensor_msgs.msg import Letterbox, SharedTensor
from sensor_msgs.msg import CompressedImage

from support import oracle
from support.rig import (
    CAMERA_PROFILE,
    IS_FAST_DDS,
    NO_PROFILE,
    header,
    image,
    needs_fast_dds,
    noise,
    seconds,
    stream,
    values,
    without_data,
)


@pytest.mark.parametrize(("size", "reliable"), [((1280, 720), True), ((1920, 1080), False)])
def test_30_hz_loses_no_tensor_with_nothing_configured_here(ros, size, reliable):
    """The camera runs freely in a process of its own, with the profile that the manual gives it."""
    node, tensors = ros.start(), ros.collect(keep=without_data, reliable=reliable)
    camera = ros.spawn_program("camera", *size, 30, **CAMERA_PROFILE)
    ros.wait_for(lambda: len(tensors) >= 130)
    camera.stop()
    numbers = [round(seconds(it) * 30) for it in tensors[30:130]]
    assert numbers == list(range(numbers[0], numbers[0] + 100)), node.totals()
    assert ros.backend == "cuda" or node.memory_mb() < 150


@needs_fast_dds
def test_a_small_dev_shm_is_enough(ros, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs mount namespaces")
    test = f"{__file__}::test_30_hz_loses_no_tensor_with_nothing_configured_here[size1-False]"
    script = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    inner = [sys.executable, "-m", "pytest", "-q", test, "--backend", ros.backend, "--basetemp", tmp_path / "inner"]
    assert subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *inner]).returncode == 0


@needs_fast_dds
def test_the_users_middleware_profile_is_left_alone(ros):
    node, tensors = ros.start(environment=CAMERA_PROFILE), ros.collect(reliable=False)
    ros.connected_camera(tensors)
    assert "the middleware is left as" in node.log
    assert "XMLPARSER" not in node.log


def test_cameras_of_either_reliability_may_come_and_go(ros):
    ros.start(width=32, height=32)
    tensors = ros.collect(reliable=False)
    for stamp, reliable in enumerate([False, False, True, False]):
        camera = ros.camera(reliable=reliable)
        frame = image(noise(8, 8), stamp=stamp)
        ros.wait_for(lambda: stamp in map(seconds, tensors), lambda: camera.publish(frame))  # noqa: B023
        ros.node.destroy_publisher(camera)


def test_silence_is_explained_within_five_seconds(ros):
    ros.camera("/only/compressed", CompressedImage), ros.camera("/mute"), ros.camera("/lossy", reliable=False)
    causes = {
        "/absent": "nothing publishes it",
        "/only": "set `image_transport: compressed`",
        "/mute": "rig has a publisher for it",
        "/lossy": "is best effort",
    }
    node = ros.start(image_topics=list(causes), input_reliability="reliable", use_sim_time=True)
    ros.wait_for(lambda: node.log.count("nothing has arrived") >= 4, patience=5)
    for topic, cause in causes.items():
        (line,) = [line for line in node.log.splitlines() if f"nothing has arrived on {topic} " in line]
        assert cause in line
        assert line.endswith("/lossy, /mute, /only/compressed")


def test_broken_frames_are_dropped_counted_and_logged(ros):
    node, tensors = ros.start(), ros.collect()
    camera, pixels = ros.connected_camera(tensors), noise(640, 480)
    huge = dict.fromkeys(["width", "height", "step"], 2**32 - 1)
    broken = {
        "the step is 640,": image(pixels[:, :500], width=640, step=640),
        "cut short": image(pixels, data=array.array("B", cv2.imencode(".jpg", pixels)[1][:9999].tobytes())),
        "110592 bytes": image(pixels, data=array.array("B", bytes(110_592))),
        "0x0": image(pixels, width=0, height=0),
        "4294967295x4294967295": image(pixels, **huge),
        "`input_encoding`": image(pixels, "8UC3"),
    }
    for stamp, (numbers, frame) in enumerate(broken.items()):
        camera.publish(frame)
        ros.wait_for_log(node, numbers)
        ros.ask(camera, image(pixels, stamp=stamp + 10), tensors)
    for stamp in range(20, 23):
        ros.ask(camera, image(noise(410, 308), stamp=stamp, data=array.array("B", bytes(399_360))), tensors)
    assert len(tensors) == 9
    assert node.log.count("takes 378840 bytes, but there are 399360") == 1
    assert node.totals()["dropped_malformed"] == 6


def test_stamps_are_never_interpreted(ros):
    ros.start(use_sim_time=True, queue_size=10, width=32, height=32)
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    frames = [image(noise(8, 8), stamp=stamp, frame_id=f"é {n}") for n, stamp in enumerate([10, 10.1, 5, 5, 0])]
    for frame in frames:
        camera.publish(frame)
    ros.wait_for(lambda: len(tensors) == 5)
    assert [it.header for it in tensors] == [it.header for it in frames]


def test_a_fast_camera_is_served_its_newest_frame(ros):
    slow_recipe = {"interpolation": "cubic_float", "rotate": 90, "layout": "nhwc", "width": 1800, "height": 1800}
    node, frame = ros.start(backend="cpu", shared_memory="host", dtype="float16", **slow_recipe), image(noise(64, 64))
    ros.collect("tensor/shared", SharedTensor)
    letterboxes, diagnostics = ros.collect("letterbox", Letterbox), ros.collect("/diagnostics", DiagnosticArray)
    camera, stamps = ros.connected_camera(letterboxes), itertools.count()

    def send():
        frame.header = header(next(stamps))
        camera.publish(frame)

    ros.wait_for(lambda: int(values(diagnostics).get("dropped_queue_full", 0)) > 100, send, period=0.002)
    last, served = next(stamps) - 1, len(letterboxes)
    ros.wait_for(lambda: seconds(letterboxes[-1]) == last)
    assert len(letterboxes) - served <= 4
    assert node.memory_mb() < 150
    totals = node.totals()
    assert totals["received"] == sum(count for name, count in totals.items() if name.startswith(("conv", "dropped")))


def test_a_deep_queue_makes_a_burst_lossless(ros):
    ros.start(queue_size=100)
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    frames = [image(noise(320, 240, seed=n), stamp=n) for n in range(20)]
    for frame in frames:
        camera.publish(frame)
    ros.wait_for(lambda: len(tensors) == 20)
    for frame, tensor in zip(frames, tensors, strict=True):
        assert tensor.header == frame.header
        np.testing.assert_array_equal(to_numpy(tensor), oracle.letterbox(oracle.message_to_rgb(frame))[0])


def test_the_rate_limit_holds_and_is_reported(ros):
    start = time.monotonic()
    node, frame = ros.start(max_rate=10, width=32, height=32), image(noise(8, 8))
    tensors, diagnostics, camera = ros.collect(), ros.collect("/diagnostics", DiagnosticArray), ros.camera()

    def send():
        frame.header = header(time.time())
        camera.publish(frame)

    ros.wait_for(lambda: len(tensors) > 10 and int(values(diagnostics).get("tensors", 0)) > 10, send, period=0.005)
    assert len(tensors) <= 10 * (time.monotonic() - start) + 1
    report = values(diagnostics)
    assert report["backend"] == ros.backend
    assert (report["tensor_topic"], report["tensor_subscribers"]) == ("/tensor", "1")
    assert int(report["dropped_rate_limit"]) > 0
    assert 0 < float(report["output_rate_hz"]) < min(12, float(report["input_rate_hz"]))
    assert 0 < float(report["processing_median_ms"]) <= float(report["processing_p99_ms"])
    assert 0 < float(report["frame_age_median_ms"]) <= float(report["frame_age_p99_ms"])
    assert diagnostics[-1].status[0].level == DiagnosticStatus.OK, node.log


def test_stale_frames_are_a_warning_and_unstamped_ones_have_no_age(ros):
    ros.start(width=32, height=32)
    tensors, diagnostics = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    camera = ros.connected_camera(tensors)

    def report_after(stamp, is_reached):
        ros.wait_for(lambda: is_reached(values(diagnostics)), lambda: camera.publish(image(noise(8, 8), stamp=stamp())))
        return diagnostics[-1].status[0]

    status = report_after(lambda: time.time() - 5, lambda it: 5000 <= float(it.get("camera0.age_ms", 0)) < 6000)
    assert status.level == DiagnosticStatus.WARN
    assert re.search(r"the frames of /image are 5\.\d s old", status.message)
    status = report_after(lambda: 0, lambda it: it["camera0.age_ms"] == "NaN" and float(it["camera0.rate_hz"]) > 0)
    assert (status.level, values(diagnostics)["frame_age_median_ms"]) == (DiagnosticStatus.OK, "NaN")


def test_a_lazy_node_leaves_the_camera_alone_while_nobody_listens(ros):
    node, camera = ros.start(lazy=True, width=32, height=32), ros.camera()
    ros.wait_for_log(node, "`lazy` is set")
    ros.wait_for(lambda: ros.node.count_publishers("tensor") == 1 and camera.get_subscription_count() == 0)
    tensors = ros.collect()
    ros.wait_for(lambda: tensors, lambda: camera.publish(image(noise(8, 8))))
    ros.node.destroy_subscription(next(iter(ros.node.subscriptions)))
    ros.wait_for(lambda: camera.get_subscription_count() == 0)


def test_an_idle_node_says_so_and_uses_under_one_percent_of_a_core(ros):
    node, diagnostics, camera = ros.start(), ros.collect("/diagnostics", DiagnosticArray), ros.camera()
    ros.wait_for_log(node, "none is converted until /tensor", meanwhile=lambda: camera.publish(image(noise(8, 8))))
    ros.wait_for(lambda: diagnostics)
    start, used, reports = time.monotonic(), node.cpu_seconds(), len(diagnostics)
    ros.wait_for(lambda: len(diagnostics) == reports + 2)
    assert (node.cpu_seconds() - used) / (time.monotonic() - start) < 0.01


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_refuses(ros):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    node = ros.start(backend="auto", environment=hidden)
    assert node.log.count("using the CPU, because") == 1
    assert "on cpu (" in node.log
    refused = ros.spawn_node(backend="cuda", environment=hidden)
    assert ros.wait_for(lambda: refused.status) == 2
    assert "the CUDA back end is not available" in refused.log
    assert "panicked" not in refused.log


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_node_cleanly(ros, signal_number, is_streaming):
    before = set(Path("/dev/shm").iterdir())
    node = ros.start(environment=NO_PROFILE)
    own_segments = {path for path in set(Path("/dev/shm").iterdir()) - before if path.stat().st_size > 8 << 20}
    assert len(own_segments) == IS_FAST_DDS
    if is_streaming:
        frame = image(noise(1280, 720))
        stream(ros, ros.connected_camera(ros.collect()), frame, range(5), rate=1000)
    node.popen.send_signal(signal_number)
    assert node.popen.wait(1) == 0
    assert "stopped: received=" in node.log
    assert not [path for path in own_segments if path.exists()]
