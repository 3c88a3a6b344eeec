"""Plays a bag through the live node without losing frames, once the tensors have a subscriber, and then ends.

It takes image_to_tensor.launch.py's arguments too.
"""

from __future__ import annotations

import json
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription

# For the last tensors to reach their subscribers.
LINGER = 2.0
MISCONFIGURED = 2


def fail(_: LaunchContext) -> None:
    raise RuntimeError("the replay has failed; the log says why")


def finish(event: ProcessExited, context: LaunchContext) -> list[Action]:
    end = OpaqueFunction(function=fail) if event.returncode else Shutdown(reason="the replay has ended")
    return [] if context.is_shutdown else [TimerAction(period=LINGER, actions=[end])]


def fail_if_misconfigured(event: ProcessExited, _: LaunchContext) -> list[Action]:
    """Without the node, the player would wait for ever."""
    return [OpaqueFunction(function=fail)] if event.returncode == MISCONFIGURED else []


def player(context: LaunchContext) -> list[Action]:
    values = context.launch_configurations
    texts = {"bag": str(Path(values["bag"]).expanduser()), "topic": values["topic"]}
    # A JSON string is a YAML string, whatever the name holds.
    parameters = [f"{name}:={json.dumps(text, ensure_ascii=False)}" for name, text in texts.items()]
    return [
        Node(
            package="image_to_tensor",
            executable="replay_node",
            namespace=values["namespace"] or None,
            remappings=[("image", values["image"])],
            ros_arguments=[word for rule in [*parameters, f"rate:={values['rate']}"] for word in ("-p", rule)],
            output="screen",
            on_exit=finish,
        )
    ]


def generate_launch_description() -> LaunchDescription:
    node = PythonLaunchDescriptionSource(str(Path(__file__).with_name("image_to_tensor.launch.py")))
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2 folder, or an .mcap or .db3 file."),
            DeclareLaunchArgument("topic", default_value="", description="The image topic, if the bag has several."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Relative speed; 0 for the fastest."),
            DeclareLaunchArgument("queue_size", default_value="100", description="Tensors kept for a slow detector."),
            RegisterEventHandler(OnProcessExit(on_exit=fail_if_misconfigured)),
            IncludeLaunchDescription(node),
            OpaqueFunction(function=player),
        ]
    )
