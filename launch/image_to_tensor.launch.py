"""Starts the image_to_tensor node, and starts it again if it fails in mid-run."""

from __future__ import annotations

from pathlib import Path

from ament_index_python import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, TimerAction
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import Parameter

from launch import Action, LaunchContext, LaunchDescription

TOPICS = ("image", "camera_info", "tensor", "letterbox")
OVERRIDES = ("width", "height", "backend", "image_transport", "queue_size")
ARGUMENTS = {
    **{topic: (topic, "Where this topic is remapped to. Its sub-topics follow.") for topic in TOPICS},
    "remap": ("", "Any other remappings, as from:=to, with spaces between them."),
    "preset": ("default", "A parameter file in config/, such as yolox or ultralytics."),
    "params_file": ("", "Your own parameter file, which wins over the preset."),
    "namespace": ("", "The node's namespace."),
    "node_name": ("", "The node's name, if not image_to_tensor."),
    **dict.fromkeys(OVERRIDES, ("", "The parameter of this name, which wins over both files.")),
}
# The node was told to stop, or cannot work with its settings.
FINAL_EXIT_CODES = (0, 2)
RESPAWN_DELAY = 1.0


def preset_file(name: str) -> Path:
    presets = {
        file.stem: file for file in Path(get_package_share_directory("image_to_tensor"), "config").glob("*.yaml")
    }
    if name.lower() not in presets:
        raise ValueError(f"there is no preset {name!r}: use one of {', '.join(sorted(presets))}")
    return presets[name.lower()]


def parameters(values: dict[str, str]) -> list[Path | Parameter]:
    """These win over the parameters that a parent launch file sets for all its nodes."""
    # The defaults need no file, and as one they would hide the parent's parameters.
    files = [] if values["preset"].lower() == "default" else [preset_file(values["preset"])]
    if values["params_file"]:
        files.append(Path(values["params_file"]).expanduser())
        # launch_ros would skip it, and start the node with the wrong recipe.
        if not files[-1].is_file():
            raise ValueError(f"params_file {files[-1]} cannot be read: there is no such file")
    return [*files, *(Parameter(name, LaunchConfiguration(name)) for name in OVERRIDES if values[name])]


def remapping_arguments(values: dict[str, str]) -> list[str]:
    """The first rule for a name counts, and these come before a parent's."""
    rules = [f"{topic}:={values[topic]}" for topic in TOPICS if values[topic] != topic] + values["remap"].split()
    return [word for rule in rules for word in ("-r", rule)]


def supervised_node(context: LaunchContext) -> list[Action]:
    values = {name: context.launch_configurations[name] for name in ARGUMENTS}
    # A respawn happens outside any group that included this file, so the group's settings are taken along.
    configurations = dict(context.launch_configurations)

    def node_again(context: LaunchContext) -> list[Action]:
        context.launch_configurations.update(configurations)
        return [node()]

    def node() -> Node:
        return Node(
            package="image_to_tensor",
            executable="image_to_tensor_node",
            name=values["node_name"] or None,
            namespace=values["namespace"] or None,
            parameters=parameters(values),
            ros_arguments=remapping_arguments(values),
            output="screen",
            on_exit=respawn,
        )

    def respawn(event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown or event.returncode in FINAL_EXIT_CODES:
            return []
        again = GroupAction([OpaqueFunction(function=node_again)])
        return [
            LogInfo(msg="image_to_tensor failed; starting it again"),
            TimerAction(period=RESPAWN_DELAY, actions=[again]),
        ]

    return [node()]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=supervised_node)])
