"""Plays a bag through the live node at its readers' pace, and fails unless each of them had every tensor.

It takes image_to_tensor.launch.py's arguments too.
"""

from __future__ import annotations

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
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import Parameter

from launch import Action, LaunchContext, LaunchDescription

# For the last tensors to reach their subscribers.
LINGER = 2.0
MISCONFIGURED = 2
TOPICS_IN_BAG = {
    "topic": "The image topic, if the bag has several.",
    "camera_info_topic": "The calibration's topic in the bag, if it is not beside the image topic.",
}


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
    texts = {"bag": str(Path(values["bag"]).expanduser()), **{name: values[name] for name in TOPICS_IN_BAG}}
    parameters = [Parameter(name, text, value_type=str) for name, text in texts.items()]
    parameters += [Parameter(name, LaunchConfiguration(name)) for name in ("rate", "patience")]
    rules = [f"{topic}:={values[topic]}" for topic in ("image", "tensor") if values[topic] != topic]
    return [
        Node(
            package="image_to_tensor",
            executable="replay_node",
            namespace=values["namespace"] or None,
            parameters=parameters,
            ros_arguments=[word for rule in rules + values["remap"].split() for word in ("-r", rule)],
            output="screen",
            on_exit=finish,
        )
    ]


def generate_launch_description() -> LaunchDescription:
    node = PythonLaunchDescriptionSource(str(Path(__file__).with_name("image_to_tensor.launch.py")))
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2 folder, or an .mcap or .db3 file."),
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in TOPICS_IN_BAG.items()),
            DeclareLaunchArgument("rate", default_value="1.0", description="Relative speed; 0 for the fastest."),
            DeclareLaunchArgument("patience", default_value="30.0", description="Seconds for a reader's one tensor."),
            DeclareLaunchArgument("queue_size", default_value="100", description="Tensors kept for a slow detector."),
            RegisterEventHandler(OnProcessExit(on_exit=fail_if_misconfigured)),
            IncludeLaunchDescription(node),
            OpaqueFunction(function=player),
        ]
    )
