"""The C++ API, built and used as a detector's package would."""

import subprocess

import containers
import numpy as np
import oracle
import pytest
from rclpy.serialization import serialize_message
from rig import image, noise, preset
from sensor_msgs.msg import CompressedImage


def convert(folder, messages, backend="cpu", memory="host", params_file=None):
    """What the program printed, and the tensor's bytes."""
    files = [folder / f"{n}.{type(it).__name__}" for n, it in enumerate(messages)]
    for file, message in zip(files, messages, strict=True):
        file.write_bytes(serialize_message(message))
    output = folder / "tensor"
    output.write_bytes(b"")
    command = [
        containers.program("convert_messages"),
        params_file or preset("yolox")[1],
        backend,
        memory,
        output,
        *files,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 2), result.stderr
    return result.stdout, output.read_bytes()


@pytest.mark.parametrize(
    "memory", ["host", *(pytest.param(it, marks=pytest.mark.gpu) for it in ("device", "stream", "resident"))]
)
def test_a_batch_fills_the_callers_buffer_and_maps_back(tmp_path, backend, memory):
    pictures = noise(333, 100), noise(120, 701, seed=1)
    printed, tensor = convert(tmp_path, [image(it, "bgr8") for it in pictures], backend, memory)
    assert printed.split() == ["2", "3", "640", "640", "0", "0", "120", "701"]
    assert tensor == np.concatenate([oracle.letterbox(it)[0] for it in pictures]).tobytes()


@pytest.mark.parametrize(
    ("messages", "options", "advice"),
    [
        ([image(noise(8, 8), "rgb9")], {}, "rgb9"),
        ([image(noise(8, 8), step=25, height=9)], {}, "bytes"),
        ([CompressedImage(format="jpeg")], {}, "JPEG"),
        ([], {}, "frame"),
        ([image(noise(8, 8))], {"memory": "small"}, "takes 4915200"),
        ([image(noise(8, 8))], {"memory": "large"}, "takes 4915200"),
        ([image(noise(8, 8))], {"memory": "null"}, "null"),
        ([image(noise(8, 8))], {"memory": "inside"}, "overlaps"),
        pytest.param(
            [image(noise(8, 8))], {"backend": "cuda", "memory": "misplaced"}, "not an address", marks=pytest.mark.gpu
        ),
        ([image(noise(8, 8))], {"params_file": "absent.yaml"}, "cannot be read"),
        ([image(noise(8, 8))], {"backend": "cdua"}, "cuda"),
    ],
)
def test_mistakes_are_exceptions_that_name_the_cause(tmp_path, messages, options, advice):
    printed, tensor = convert(tmp_path, messages, **options)
    assert printed.startswith("Error: ") and advice in printed
    assert not tensor
