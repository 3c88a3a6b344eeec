"""The C++ API, built and used as a detector's package would."""

import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage

from support import oracle
from support.cpp_api import convert
from support.rig import image, noise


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
