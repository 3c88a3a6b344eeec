"""Starts the image_to_tensor node, and starts it again if it fails in mid-run."""

from __future__ import annotations

from pathlib import Path

from ament_index_python import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, TimerAction
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription

OVERRIDES = ("width", "height", "backend", "image_transport", "queue_size")
ARGUMENTS = {
    "image": ("image", "The camera's image topic."),
    "preset": ("default", "A parameter file in config/, such as yolox or ultralytics."),
    "params_file": ("", "Your own parameter file, which wins over the preset."),
    "namespace": ("", "The node's namespace."),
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


def supervised_node(context: LaunchContext) -> list[Action]:
    values = {name: context.launch_configurations[name] for name in ARGUMENTS}
    # Not launch_ros's `parameters`, which would skip a missing file and start with the wrong recipe.
    arguments = ["--params-file", str(preset_file(values["preset"]))]
    if values["params_file"]:
        arguments += ["--params-file", str(Path(values["params_file"]).expanduser())]
    for name in filter(values.get, OVERRIDES):
        arguments += ["-p", f"{name}:={values[name]}"]

    # A respawn happens outside any group that included this file, so the group's namespace is taken along.
    configurations = dict(context.launch_configurations)

    def node_again(context: LaunchContext) -> list[Action]:
        context.launch_configurations.update(configurations)
        return [node()]

    def node() -> Node:
        return Node(
            package="image_to_tensor",
            executable="image_to_tensor_node",
            namespace=values["namespace"] or None,
            remappings=[("image", values["image"])] if values["image"] != "image" else None,
            ros_arguments=arguments,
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
