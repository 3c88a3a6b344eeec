"""Starts image_to_tensor with the `detr` preset, and the example detector behind it."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import FindExecutable, LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    examples = Path(__file__).parent
    preprocessing = PythonLaunchDescriptionSource(str(examples.parent / "launch" / "image_to_tensor.launch.py"))
    detector = Node(
        executable=FindExecutable(name="python3"),
        arguments=[str(examples / "detr_detector.py")],
        namespace=LaunchConfiguration("namespace"),
        remappings=[("image", LaunchConfiguration("image"))],
        output="screen",
    )
    return LaunchDescription(
        [DeclareLaunchArgument("preset", default_value="detr"), IncludeLaunchDescription(preprocessing), detector]
    )
