"""scripts/check-prerequisites names what a build lacks."""

import os
import subprocess
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix

from support import REPOSITORY

SCRIPT = REPOSITORY / "scripts/check-prerequisites"


def check(*arguments, **environment):
    result = subprocess.run([SCRIPT, *arguments], env={**os.environ, **environment}, capture_output=True, text=True)
    return result.returncode, result.stderr


def test_the_ros_that_built_the_nodes_lacks_nothing():
    assert check("--ros-only") == (0, "")


@pytest.mark.parametrize(
    ("environment", "advice"),
    [({"ROS_DISTRO": ""}, ["a sourced ROS 2"]), ({"PATH": "/usr/bin:/bin"}, ["colcon"])],
)
def test_what_is_missing_is_named(environment, advice):
    status, text = check(**environment)
    assert status == 1
    assert all(words in text for words in advice), text


def test_bindings_from_an_old_generator_are_refused(tmp_path):
    for package in Path(get_package_prefix("std_msgs"), "share").iterdir():
        if package.name != "action_msgs":
            (tmp_path / "share").mkdir(exist_ok=True)
            (tmp_path / "share" / package.name).symlink_to(package)
    (tmp_path / "share/action_msgs/rust").mkdir(parents=True)
    (tmp_path / "share/action_msgs/rust/Cargo.toml").write_text("[package.metadata.rclrs]\nreexport = true\n")
    status, text = check("--ros-only", AMENT_PREFIX_PATH=str(tmp_path))
    assert status == 1
    assert "0.4.12 or newer in action_msgs: sudo apt update" in text
