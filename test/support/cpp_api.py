"""Runs the C++ API, through cpp/convert_messages.cpp."""

import subprocess

from rclpy.serialization import serialize_message

from support import cmake
from support.rig import preset


def convert(folder, messages, backend="cpu", memory="host", params_file=None):
    """What the program printed, and the tensor's bytes."""
    files = [folder / f"{n}.{type(it).__name__}" for n, it in enumerate(messages)]
    for file, message in zip(files, messages, strict=True):
        file.write_bytes(serialize_message(message))
    output = folder / "tensor"
    output.write_bytes(b"")
    command = [
        cmake.program("convert_messages"),
        params_file or preset("yolox")[1],
        backend,
        memory,
        output,
        *files,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 2), result.stderr
    return result.stdout, output.read_bytes()
