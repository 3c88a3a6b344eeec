"""Starts the image_to_tensor node, and again if it fails in mid-run. Or loads it into a component container."""

from __future__ import annotations

from pathlib import Path
from typing import List  # noqa: UP035 (Humble's launch knows only this spelling)

from ament_index_python import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, TimerAction
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import LoadComposableNodes, Node
from launch_ros.descriptions import ComposableNode
from launch_ros.parameter_descriptions import Parameter, ParameterValue

from launch import Action, LaunchContext, LaunchDescription

TOPICS = ("image", "camera_info", "regions", "tensor", "letterbox")
OVERRIDES = ("width", "height", "backend", "image_transport", "queue_size")
ARGUMENTS = {
    **{topic: (topic, "Where this topic is remapped to. Its sub-topics follow.") for topic in TOPICS},
    "remap": ("", "Any other remappings, as from:=to, with spaces between them."),
    "preset": ("default", "A parameter file in config/, such as yolox or ultralytics."),
    "params_file": ("", "Your own parameter file, which wins over the preset."),
    "namespace": ("", "The node's namespace."),
    "node_name": ("", "The node's name, if not image_to_tensor."),
    "container": ("", "A running component container to load the node into, such as the camera's."),
    **dict.fromkeys(OVERRIDES, ("", "The parameter of this name, which wins over both files.")),
}
# The node was told to stop, or cannot work with its settings.
FINAL_EXIT_CODES = (0, 2)
RESPAWN_DELAY = 1.0


def preset_file(name: str) -> Path:
    folder = Path(get_package_share_directory("image_to_tensor"), "config")
    presets = {file.stem: file for file in folder.glob("*.yaml")}
    if name.lower() not in presets:
        raise ValueError(f"there is no preset {name!r}: use one of {', '.join(sorted(presets))}")
    return presets[name.lower()]


def parameter_files(values: dict[str, str]) -> list[Path]:
    # The defaults need no file, and as one they would hide the parameters that a parent sets for all its nodes.
    files = [] if values["preset"].lower() == "default" else [preset_file(values["preset"])]
    if values["params_file"]:
        files.append(Path(values["params_file"]).expanduser().absolute())
        # launch_ros would skip it, and start the node with the wrong recipe.
        if not files[-1].is_file():
            raise ValueError(f"params_file {files[-1]} cannot be read: there is no such file")
    return files


def remapping_rules(values: dict[str, str]) -> list[str]:
    return [f"{topic}:={values[topic]}" for topic in TOPICS if values[topic] != topic] + values["remap"].split()


def component(values: dict[str, str]) -> Action:
    # The node reads the files itself, so that they mean what they mean to its executable.
    words = [word for file in parameter_files(values) for word in ("--params-file", str(file))]
    words += [word for name in OVERRIDES if values[name] for word in ("-p", f"{name}:={values[name]}")]
    node = ComposableNode(
        package="image_to_tensor",
        plugin="image_to_tensor::ImageToTensorNode",
        # launch_ros gives a component without a name none of a parent's parameter files.
        name=values["node_name"] or "image_to_tensor",
        namespace=values["namespace"] or None,
        parameters=[{"ros_arguments": ParameterValue(words, value_type=List[str])}] if words else None,  # noqa: UP006
    )

    def load(context: LaunchContext) -> list[Action]:
        # The first rule for a name counts, and a component's own would come after a parent's.
        ours = [rule.partition(":=")[::2] for rule in remapping_rules(values)]
        context.launch_configurations["ros_remaps"] = [*ours, *context.launch_configurations.get("ros_remaps", [])]
        return [
            LogInfo(msg=f"loading image_to_tensor into {values['container']}, as soon as that is running"),
            LoadComposableNodes(target_container=values["container"], composable_node_descriptions=[node]),
        ]

    return GroupAction([OpaqueFunction(function=load)])


def supervised_node(context: LaunchContext, values: dict[str, str]) -> Action:
    # A respawn happens outside any group that included this file, so the group's settings are taken along.
    configurations = dict(context.launch_configurations)

    def node_again(context: LaunchContext) -> list[Action]:
        context.launch_configurations.update(configurations)
        return [node()]

    def node() -> Node:
        overrides = [Parameter(name, LaunchConfiguration(name)) for name in OVERRIDES if values[name]]
        return Node(
            package="image_to_tensor",
            executable="image_to_tensor_node",
            name=values["node_name"] or None,
            namespace=values["namespace"] or None,
            parameters=[*parameter_files(values), *overrides],
            # The first rule for a name counts, and these come before a parent's.
            ros_arguments=[word for rule in remapping_rules(values) for word in ("-r", rule)],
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

    return node()


def node_or_component(context: LaunchContext) -> list[Action]:
    values = {name: context.launch_configurations[name] for name in ARGUMENTS}
    return [component(values) if values["container"] else supervised_node(context, values)]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=node_or_component)])
