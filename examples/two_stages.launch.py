"""Starts the example detector, a second image_to_tensor that cuts out its boxes, and a classifier for those."""

from pathlib import Path

from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import FindExecutable, LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    examples = Path(__file__).parent
    namespace = LaunchConfiguration("namespace")
    detector = IncludeLaunchDescription(PythonLaunchDescriptionSource(str(examples / "detr.launch.py")))
    cutter = Node(
        package="image_to_tensor",
        executable="image_to_tensor_node",
        name="boxes_to_tensor",
        namespace=namespace,
        parameters=[str(examples / "resnet_classifier.yaml")],
        remappings=[("image", LaunchConfiguration("image")), ("tensor", "crops"), ("letterbox", "crops/letterbox")],
        output="screen",
    )
    classifier = Node(
        executable=FindExecutable(name="python3"),
        arguments=[str(examples / "resnet_classifier.py")],
        namespace=namespace,
        output="screen",
    )
    return LaunchDescription([detector, cutter, classifier])
