"""What a dead subscriber, a crash or a missing facility costs the running node."""

import ctypes
import os
import platform
import signal
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from image_to_tensor_msgs.msg import SharedTensor
from rcl_interfaces.srv import ListParameters
from rclpy.qos import DurabilityPolicy, QoSProfile

from support import containers
from support.process import PATIENCE, Process
from support.rig import image, needs_fast_dds, noise, seconds, stream, without_data


def start_viewer(ros, camera, frame):
    viewer = ros.spawn_program("detector", "viewer", "tensor", 0)
    ros.wait_for_log(viewer, "got", meanwhile=lambda: camera.publish(frame), period=0.2)
    return viewer


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_subscriber_does_not_hold_up_the_other_outputs(ros, fate):
    # Publishing one of these to a dead subscriber takes longer than the camera's period.
    ros.start(width=1280, height=1280)
    shared, frame = ros.collect("tensor/shared", SharedTensor), image(noise(64, 4))
    camera = ros.connected_camera(shared)
    start_viewer(ros, camera, frame).popen.send_signal(fate)
    stream(ros, camera, frame, range(100, 220))
    ros.wait_for(lambda: seconds(shared[-1]) == 219)
    # Such a message can still hold the middleware's lock for two frames, once a second.
    assert len([it for it in shared if seconds(it) >= 100]) >= 110


@needs_fast_dds
def test_a_hung_subscriber_does_not_starve_the_others(ros):
    node, frame = ros.start(), image(noise(320, 240))
    tensors = ros.collect(keep=without_data)
    camera = ros.connected_camera(tensors)
    start_viewer(ros, camera, frame).popen.send_signal(signal.SIGSTOP)
    stream(ros, camera, frame, range(100, 120), rate=20)
    settled = node.memory_mb()
    stream(ros, camera, frame, range(120, 180), rate=20)
    ros.wait_for(lambda: seconds(tensors[-1]) == 179)
    assert list(map(seconds, tensors[-60:])) == list(range(120, 180))
    assert node.memory_mb() < settled + 10


def test_a_backlog_is_bounded_in_bytes_and_its_memory_comes_back(ros):
    # So small that a full history of them counts for nothing.
    small = {"width": 64, "height": 64}
    node, frame, megabytes = ros.start(queue_size=100, queue_memory=128, **small), image(noise(64, 4)), 48
    camera = ros.camera()
    viewer = start_viewer(ros, camera, frame)
    before = node.memory_mb()
    viewer.popen.send_signal(signal.SIGSTOP)
    assert ros.change(width=2000, height=2000).successful
    for stamp in range(12):
        stream(ros, camera, frame, [stamp], rate=4)
        # One is being made and one sent, and each of the two queues holds one. The middleware copies what it sends.
        assert node.memory_mb() < before + 6 * megabytes
    viewer.popen.send_signal(signal.SIGCONT)
    assert ros.change(**small).successful
    ros.wait_for(lambda: node.memory_mb() < before + megabytes, lambda: camera.publish(frame), period=0.1)
    frame = image(noise(64, 4), stamp=99)
    ros.wait_for_log(viewer, "got 99", meanwhile=lambda: camera.publish(frame))


def segments(process):
    mapped = {line.split()[-1] for line in Path(f"/proc/{process.popen.pid}/maps").read_text().splitlines()}
    return {Path(it) for it in mapped if it.startswith("/dev/shm/fast") and "port" not in it}


@needs_fast_dds
def test_a_start_reclaims_what_our_dead_nodes_left_and_nothing_else(ros):
    def born(start):
        before = set(Path("/dev/shm").iterdir())
        process = start()
        own = max(segments(process) - before, key=lambda it: it.stat().st_size)
        return process, own

    def stranger():
        process = ros.spawn_program("detector", "stranger", "tensor", 0)
        ros.wait_for_log(process, "ready")
        return process

    (killed, left), (_, in_use), (other, foreign) = born(ros.start), born(ros.start), born(stranger)
    killed.stop(signal.SIGKILL), other.stop(signal.SIGKILL)
    with left.open() as still_mapped_by_a_peer:
        ros.start()
        assert os.fstat(still_mapped_by_a_peer.fileno()).st_blocks * 512 < 1 << 20
    assert [it.exists() for it in (left, Path(f"{left}_el"), in_use, foreign)] == [False, False, True, True]


def forbid_memfd():
    """As a container's seccomp profile, or a kernel without seals, would."""
    load_number, jump_if, give = 0x20, 0x15, 0x06
    memfd_create, not_permitted, allowed = {"x86_64": 319, "aarch64": 279}[platform.machine()], 0x50001, 0x7FFF0000
    rules = [(load_number, 0, 0, 0), (jump_if, 0, 1, memfd_create), (give, 0, 0, not_permitted), (give, 0, 0, allowed)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    no_new_privileges, seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0


def test_a_node_that_cannot_share_serves_its_other_outputs(ros, monkeypatch):
    monkeypatch.setattr(
        Process, "start", lambda *words, **options: subprocess.Popen(*words, **options, preexec_fn=forbid_memfd)
    )
    node, tensors = ros.start(shared_memory="host"), ros.collect()
    assert "tensor/shared is not served" in node.log
    shared, diagnostics = ros.collect("tensor/shared", SharedTensor), ros.collect("/diagnostics", DiagnosticArray)
    camera, frame = ros.connected_camera(tensors), image(noise(8, 8))
    ros.wait_for(
        lambda: diagnostics and "were not sent" in diagnostics[-1].status[0].message, lambda: camera.publish(frame)
    )
    assert diagnostics[-1].status[0].level == DiagnosticStatus.WARN
    assert ros.ask(camera, image(noise(8, 8), stamp=5), tensors).data
    assert not shared


@pytest.mark.parametrize("host", ["executable", "rcl"])
def test_an_answer_that_cannot_be_delivered_does_not_deafen_the_node(ros, host):
    containers.start_node(ros, host)
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    # This client's requests arrive, but its reader never matches, like one that discovery has yet to announce.
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    client = ros.node.create_client(ListParameters, "/image_to_tensor/list_parameters", qos_profile=latched)
    for _ in range(5):
        client.call_async(ListParameters.Request())
        ros.spin(0.2)
    assert ros.ask(camera, image(noise(8, 8), stamp=2e6), tensors)
    assert ros.change(width=32).successful


def test_a_log_that_nobody_reads_does_not_keep_the_node_from_stopping(ros):
    reading, writing = os.pipe()
    command = "image_to_tensor_node", "--ros-args", "-p", "backend:=cpu"
    node = subprocess.Popen(command, stderr=writing, env={**os.environ, "ROS_DOMAIN_ID": str(ros.domain)})
    try:
        camera = ros.connected_camera(ros.collect())
        os.set_blocking(writing, False)
        with suppress(BlockingIOError):
            while True:
                os.write(writing, b"x")
        os.set_blocking(writing, True)
        # A new size is worth a line in the log.
        camera.publish(image(noise(9, 8)))
        ros.spin(0.3)
        node.terminate()
        assert node.wait(PATIENCE) == 1
    finally:
        node.kill()
        node.wait()
        os.close(reading)
        os.close(writing)
