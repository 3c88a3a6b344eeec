"""Starts the installed launch files."""

import sys
from pathlib import Path

from ament_index_python import get_package_share_directory

# What `ros2 launch` does, which the wheels lack.
LAUNCH = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace, SetParameter, SetRemap
arguments = dict(word.split(":=", 1) for word in sys.argv[2:])
group = arguments.pop("group", None)
action = IncludeLaunchDescription(PythonLaunchDescriptionSource(sys.argv[1]), launch_arguments=arguments.items())
service = LaunchService(noninteractive=True)
for_all = {"robot_name": "r1", "use_sim_time": True, "width": 1280, "height": 48, "rate": 0.001}
parent = [*(SetParameter(*it) for it in for_all.items()), SetRemap("letterbox", "box")]
action = GroupAction([PushRosNamespace(group), *parent, action]) if group else action
service.include_launch_description(LaunchDescription([action]))
sys.exit(service.run())
"""


def launch(ros, file="launch/image_to_tensor.launch.py", **arguments):
    path = Path(get_package_share_directory("image_to_tensor"), file)
    words = [f"{name}:={value}" for name, value in {"backend": ros.backend, **arguments}.items()]
    return ros.spawn(sys.executable, "-u", "-c", LAUNCH, path, *words)
