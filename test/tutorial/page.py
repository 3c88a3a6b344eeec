"""Follows docs/tutorial.md in the current folder, with the files and commands that the page itself gives."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from support import REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
FILES = dict(re.findall(r"Save this as `(\S+)`:\n\n```python\n(.*?)```", PAGE, re.S))
# The PyPI wheels of ROS have neither this command nor `launch`.
HAS_ROS2 = shutil.which("ros2") is not None


def blocks(step: int, language: str) -> list[str]:
    section = re.search(rf"^## {step}\. .*?(?=^## )", PAGE, re.S | re.M)[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.S)


def save_files() -> None:
    for name, text in FILES.items():
        Path(name).write_text(text)


def run(commands: str) -> None:
    """Runs commands that end by themselves."""
    if not HAS_ROS2:
        commands = commands.replace("ros2 run image_to_tensor ", "")
    subprocess.run(["bash", "-e", "-c", commands], check=True)


def start(ros, command: str):
    """Starts a command as if in a terminal of its own. Of a launch file's processes, it returns the last."""
    words = shlex.split(command)
    if HAS_ROS2 or words[:2] != ["ros2", "launch"]:
        return ros.spawn(*words, PYTHONUNBUFFERED="1")

    file = words[3]
    arguments = dict(word.split(":=") for word in words[4:])
    remappings = "-r", f"image:={arguments['image']}", "-r", f"__ns:=/{arguments.get('namespace', '')}"
    node = ros.start("--params-file", arguments["params_file"], *remappings)
    if file == "replay.launch.py":
        parameters = "-p", f"bag:={arguments['bag']}", "-p", f"patience:={arguments['patience']}"
        return ros.spawn("replay_node", "--ros-args", *parameters, *remappings)
    return node
