"""Processes that host the component: ROS's own container, or one built on rcl alone where there is no rclcpp."""

import json
import os
import re
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix, has_resource

from support import cmake
from support.rig import CAMERA_PROFILE, CONFIG, as_parameters

KINDS = "rcl", "rclcpp"
HOSTS = "executable", *KINDS
# The manual asks this of a container whose frames or tensors cross to another process.
PROFILES = {**CAMERA_PROFILE, "CYCLONEDDS_URI": f"file://{CONFIG}/cyclonedds_large_images.xml"}


def start_node(ros, host, *arguments, **parameters):
    """Starts the node in one of the hosts, and returns its process or its container."""
    if host == "executable":
        return ros.start(*arguments, **parameters)
    container = start(ros, host)
    assert not container.load(arguments=arguments, **parameters)
    return container


def start(ros, kind):
    return RclContainer(ros) if kind == "rcl" else RclcppContainer(ros)


class RclContainer:
    def __init__(self, ros, **environment):
        self.ros = ros
        reading, writing = os.pipe()
        self.commands = os.fdopen(writing, "w", buffering=1)
        # The path is opened by the child, so this end stays open until that has answered.
        self.process = ros.spawn(
            cmake.program("rcl_container"), f"/proc/{os.getpid()}/fd/{reading}", **PROFILES, **environment
        )
        # The container ends when its commands do, so they stay open for as long as the rig has the process.
        self.process.commands = self.commands
        self.ask("")
        os.close(reading)

    def ask(self, *lines, **options):
        """Sends commands, and waits for all their answers. Returns the last one's refusal, or an empty string."""
        # The log grows long, and searching all of it again and again would take as long as the commands do.
        start = len(self.process.log)
        print(*lines, sep="\n", file=self.commands)

        def answers():
            assert self.process.status is None, self.process.log[-5000:]
            return re.findall(r"^(?:done|refused: (.*))\n", self.process.log[start:], re.MULTILINE)

        self.ros.wait_for(lambda: len(answers()) == len(lines), **options)
        return answers()[-1]

    def load(self, name="image_to_tensor", arguments=(), remap=(), **parameters):
        words = [f"~{rule}" for rule in remap]
        for key, value in {"backend": self.ros.backend, **parameters}.items():
            words += ["-p", f"{key}:={json.dumps(value)}"]
        quoted = [json.dumps(str(word)) for word in [*words, *arguments]]
        return self.ask(" ".join(["load", name, *quoted]))

    def unload(self, name="image_to_tensor"):
        self.ask(f"unload {name}")

    def finish(self):
        self.commands.close()
        self.ros.wait_for(lambda: self.process.status is not None)
        return self.process.status


class RclcppContainer:
    def __init__(self, ros):
        if not has_resource("rclcpp_components", "image_to_tensor"):
            pytest.skip("the component was left out of the build, since rclcpp is not installed")
        self.services = pytest.importorskip("composition_interfaces.srv")
        self.ros, self.loaded = ros, {}
        executable = Path(get_package_prefix("rclcpp_components"), "lib/rclcpp_components/component_container")
        prefixes = f"{os.environ['AMENT_PREFIX_PATH']}:{cmake.built()}"
        self.process = ros.spawn(
            executable, "--ros-args", "-r", "__node:=cameras", AMENT_PREFIX_PATH=prefixes, **PROFILES
        )
        # The rig repeats a request whose answer is lost to discovery, and a load must not be repeated.
        self.clients = {
            name: ros.node.create_client(kind, f"/cameras/_container/{name}")
            for name, kind in {"load_node": self.services.LoadNode, "unload_node": self.services.UnloadNode}.items()
        }
        ros.call("/cameras/_container/list_nodes", self.services.ListNodes)

    def call(self, name, **fields):
        client = self.clients[name]
        self.ros.wait_for(client.service_is_ready)
        future = client.call_async(client.srv_type.Request(**fields))
        self.ros.wait_for(future.done)
        return future.result()

    def load(self, name="image_to_tensor", arguments=(), remap=(), **parameters):
        if arguments:
            parameters["ros_arguments"] = list(map(str, arguments))
        answer = self.call(
            "load_node",
            package_name="image_to_tensor",
            plugin_name="image_to_tensor::ImageToTensorNode",
            node_name=name,
            remap_rules=list(remap),
            parameters=as_parameters({"backend": self.ros.backend, **parameters}),
        )
        self.loaded[name] = answer.unique_id
        return answer.error_message

    def load_neighbour(self, name, **parameters):
        """One of those in cpp/in_process.cpp."""
        plugin = {"package_name": "in_process", "plugin_name": f"in_process::{name}"}
        return self.call("load_node", **plugin, parameters=as_parameters(parameters)).error_message

    def unload(self, name="image_to_tensor"):
        assert self.call("unload_node", unique_id=self.loaded.pop(name)).success

    def finish(self):
        return self.process.stop()
