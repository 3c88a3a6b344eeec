"""A real ROS 2 client for the installed nodes, in a domain of its own. It waits on conditions, never for a set time."""

import array
import fcntl
import itertools
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import rclpy
from ament_index_python import get_package_share_directory
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from image_to_tensor_msgs.msg import Tensor
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from support import REPOSITORY
from support.process import PATIENCE, Process

DOMAINS = itertools.count(os.getpid() * 13)
PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
CONFIG = REPOSITORY / "config"
CAMERA_PROFILE = dict.fromkeys(PROFILE_VARIABLES, str(CONFIG / "fastdds_large_images.xml"))
NO_PROFILE = dict.fromkeys(PROFILE_VARIABLES, "")
IS_FAST_DDS = "fastrtps" in get_rmw_implementation_identifier()
needs_fast_dds = pytest.mark.skipif(not IS_FAST_DDS, reason="this is about Fast DDS")
needs_cyclone = pytest.mark.skipif("cyclone" not in get_rmw_implementation_identifier(), reason="needs Cyclone DDS")


def preset(name):
    return "--params-file", f"{get_package_share_directory('image_to_tensor')}/config/{name}.yaml"


def qos(depth=200, reliable=True):
    policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=policy)


def header(seconds=1.0, frame_id="camera"):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def noise(width, height, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def image(pixels, encoding="rgb8", stamp=1.0, frame_id="camera", **fields):
    height, width = pixels.shape[:2]
    given = {"width": width, "height": height, "step": pixels[0].nbytes, "data": array.array("B", pixels.tobytes())}
    return Image(header=header(stamp, frame_id), encoding=encoding, **{**given, **fields})


def pixels_of(message, dtype=np.uint8):
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width, -1)


def without_data(tensor):
    return Tensor(header=tensor.header)


def stream(ros, camera, frame, stamps, rate=30):
    """Like a real camera, this waits for no answer, and never catches up in a burst after it was held up."""
    for stamp in stamps:
        start = time.monotonic()
        frame.header = header(stamp)
        camera.publish(frame)
        ros.spin(1 / rate - (time.monotonic() - start))


def values(diagnostics):
    """The keys and values of the latest report."""
    return {it.key: it.value for it in diagnostics[-1].status[0].values} if diagnostics else {}


def as_parameters(values):
    return [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]


class Rig:
    def __init__(self, backend="cpu", prefix=()):
        self.backend, self.prefix = backend, list(prefix)
        # Linux's ephemeral ports start above domain 101.
        self.domain = 1 + next(DOMAINS) % 100
        self._segments_before = set(Path("/dev/shm").glob("fast*"))
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context, domain_id=self.domain, signal_handler_options=SignalHandlerOptions.NO)
        # The manual asks this of every subscriber under Cyclone. The nodes must manage without it.
        with patch.dict(os.environ, CYCLONEDDS_URI=f"file://{CONFIG}/cyclonedds_large_images.xml"):
            self.node = rclpy.create_node("rig", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.popen.send_signal(signal.SIGCONT)
            try:
                process.stop()
            except subprocess.TimeoutExpired:
                process.stop(signal.SIGKILL)
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.destroy()
        self._remove_dead_segments()

    def _remove_dead_segments(self):
        """What Fast DDS left of the processes that a test killed. A live owner holds its lock."""
        for lock in set(Path("/dev/shm").glob("fast*_el")) - self._segments_before:
            with suppress(OSError), lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.with_name(lock.name.removesuffix("_el")).unlink()
                lock.unlink()

    def spawn(self, *command, **environment):
        process = Process(list(map(str, command)), {**os.environ, "ROS_DOMAIN_ID": str(self.domain), **environment})
        self.processes.append(process)
        return process

    def spawn_program(self, name, *arguments, **environment):
        """Starts one of the programs in this package."""
        path = os.pathsep.join(sys.path)
        return self.spawn(sys.executable, "-m", f"support.{name}", *arguments, PYTHONPATH=path, **environment)

    def spawn_node(self, *arguments, executable="image_to_tensor_node", environment=None, **parameters):
        for name, value in {"backend": self.backend, **parameters}.items():
            arguments += "-p", f"{name}:={value}"
        process = self.spawn(*self.prefix, executable, "--ros-args", *arguments, **(environment or {}))
        process.is_wrapped = bool(self.prefix)
        return process

    def start(self, *arguments, **parameters):
        """Starts a node, and waits for the line that gives its recipe."""
        process = self.spawn_node(*arguments, **parameters)
        self.wait_for(lambda: re.search(r"\[INFO\].* -> ", process.log) or process.status is not None)
        assert process.status is None and "Error" not in process.log, process.log
        return process

    def replay(self, bag):
        """Starts to play a bag through the node, as fast as the subscribers follow."""
        self.wait_for(lambda: self.node.count_publishers("/tensor"))
        return self.spawn("replay_node", "--ros-args", "-p", f"bag:={bag}", "-p", "rate:=0")

    def spin(self, duration):
        """Takes messages for a while. This paces a camera; it is not a way to wait for a result."""
        end = time.monotonic() + duration
        while True:
            self.executor.spin_once(timeout_sec=max(0.0, end - time.monotonic()))
            if time.monotonic() >= end:
                return

    def wait_for(self, condition, meanwhile=None, period=0.05, patience=PATIENCE):
        """Spins until `condition` gives something true, calling `meanwhile` once in each period."""
        end = time.monotonic() + patience
        due = 0
        while not (result := condition()):
            assert time.monotonic() < end, "timed out\n" + "\n".join(it.log[-3000:] for it in self.processes)
            if meanwhile and time.monotonic() >= due:
                meanwhile()
                due = time.monotonic() + period
            self.executor.spin_once(timeout_sec=min(period, 0.02))
        return result

    def wait_for_log(self, process, text, **options):
        self.wait_for(lambda: text in process.log, **options)

    def wait_for_warning(self, diagnostics, text, **options):
        def is_reported():
            return any(
                text in it.status[0].message and it.status[0].level >= DiagnosticStatus.WARN for it in diagnostics
            )

        self.wait_for(is_reported, **options)

    def camera(self, topic="image", kind=Image, **policies):
        return self.node.create_publisher(kind, topic, qos(**policies))

    def collect(self, topic="tensor", kind=Tensor, keep=lambda message: message, **policies):
        """A list that receives the topic's messages, or what `keep` makes of each, while the rig spins."""
        messages = []
        self.node.create_subscription(kind, topic, lambda message: messages.append(keep(message)), qos(**policies))
        return messages

    def connect(self, send, *outputs):
        """Calls `send(stamp)` until each output has answered and the last answers are in, and empties them."""
        stamps = itertools.count(1_000_000)
        self.wait_for(lambda: all(outputs), lambda: send(next(stamps)))
        # A frame can still be lost while the two ends match, so this tries until one has come through.
        stamped = [output for output in outputs if hasattr(output[0], "header")]
        for _ in range(PATIENCE):
            last = next(stamps)
            send(last)
            with suppress(AssertionError):
                self.wait_for(lambda: all(seconds(output[-1]) == last for output in stamped), patience=1)  # noqa: B023
                break
        else:
            raise AssertionError("no frame reached every output")
        for output in outputs:
            output.clear()

    def connected_camera(self, *outputs, frame=None, **options):
        """A camera whose frames are known to reach these outputs."""
        camera = self.camera(**options)
        frame = frame or image(noise(8, 8))

        def send(stamp):
            frame.header = header(stamp)
            camera.publish(frame)

        self.connect(send, *outputs)
        return camera

    def ask(self, camera, frame, output):
        """Publishes one frame, and returns what comes out for it."""
        camera.publish(frame)
        return self.wait_for(lambda: next((it for it in reversed(output) if it.header == frame.header), None))

    def call(self, service, kind, **fields):
        client = self.node.create_client(kind, service)
        self.wait_for(client.service_is_ready)
        # A new client's first answer can be lost to discovery, so the request is repeated.
        futures = []
        answer = self.wait_for(
            lambda: next((future for future in futures if future.done()), None),
            lambda: futures.append(client.call_async(kind.Request(**fields))),
            period=2,
        )
        self.node.destroy_client(client)
        return answer.result()

    def change(self, **values):
        service = "/image_to_tensor/set_parameters_atomically"
        return self.call(service, SetParametersAtomically, parameters=as_parameters(values)).result
