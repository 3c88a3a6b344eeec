"""The way back to the camera's pixels, in Python and C++, against vectors.json. src/tests/vectors.rs has Rust's."""

import json
import subprocess

import image_to_tensor_client as client
import numpy as np
import pytest
import yaml
from image_to_tensor import Calibration, Engine, Recipe
from image_to_tensor_msgs.msg import Letterbox
from sensor_msgs.msg import CameraInfo, RegionOfInterest

from support import REPOSITORY, cmake

VECTORS = json.loads((REPOSITORY / "test/vectors.json").read_text())
# These are in pixels. OpenCV computes in float32.
TOLERANCE = 0.001
# The vectors follow a bent edge through every pixel, and the product does so in 32 steps.
BENT_BOX_TOLERANCE = 0.05


def given(pairs):
    return [numbers for numbers, _ in pairs]


def assert_matches(found, pairs, tolerance=TOLERANCE):
    expected = [numbers for _, numbers in pairs]
    assert np.shape(found) == np.shape(expected)
    assert np.abs(np.subtract(found, expected)).max() <= tolerance, (found, expected)


def ask_cpp(library, subject, description, case):
    """The points and the boxes that support/cpp/map_back.cpp answers with."""
    lines = [description]
    lines += [["point", *point] for point in given(case["points"])]
    lines += [["box", *box] for box in given(case["boxes"])]
    question = "\n".join(" ".join(map(str, line)) for line in lines)
    answer = subprocess.check_output([cmake.program("map_back"), library, subject], input=question, text=True)
    rows = [list(map(float, line.split())) for line in answer.splitlines()]
    return rows[: len(case["points"])], rows[len(case["points"]) :]


def map_to_source(library, case):
    width, height = case["source_size"]
    points, boxes = given(case["points"]), given(case["boxes"])
    if library == "wheel":
        settings = (word.split(":=") for word in case["recipe"].split())
        recipe = Recipe(**{name: yaml.safe_load(value) for name, value in settings})
        (letterbox,) = Engine(backend="cpu").convert(recipe, np.zeros((height, width), np.uint8)).letterboxes
        return letterbox.points_to_source(points), letterbox.boxes_to_source(boxes)
    if library == "Python client":
        letterbox = Letterbox(source_width=width, source_height=height, to_source=case["to_source"])
        return client.points_to_source(points, letterbox), client.boxes_to_source(boxes, letterbox)
    return ask_cpp(library.removeprefix("C++ "), "letterbox", [width, height, *case["to_source"]], case)


def camera_info(case, model):
    info = CameraInfo(distortion_model=model, **{name: case[name] for name in "dkrp"})
    info.width, info.height = case["size"]
    info.binning_x, info.binning_y = case["binning"]
    info.roi = RegionOfInterest(**dict(zip(("x_offset", "y_offset", "width", "height"), case["roi"], strict=True)))
    return info


def map_to_raw(library, case, model):
    points, boxes = given(case["points"]), given(case["boxes"])
    info = camera_info(case, model)
    if library == "wheel":
        return Calibration(info).points_to_raw(points), Calibration(info).boxes_to_raw(boxes)
    if library == "Python client":
        return client.points_to_raw(points, info), client.boxes_to_raw(boxes, info)
    sensor = [*case["size"], *case["binning"], *case["roi"]]
    matrices = [len(case["d"]), *case["d"], *case["k"], *case["r"], *case["p"]]
    return ask_cpp(library.removeprefix("C++ "), "lens", [json.dumps(model), *sensor, *matrices], case)


every_library = pytest.mark.parametrize("library", ["wheel", "Python client", "C++ engine", "C++ client"])


@every_library
@pytest.mark.parametrize("case", VECTORS["letterboxes"], ids=lambda case: case["recipe"])
def test_a_letterbox_leads_back_to_the_source(library, case):
    points, boxes = map_to_source(library, case)
    assert_matches(points, case["points"])
    assert_matches(boxes, case["boxes"])


@every_library
@pytest.mark.parametrize("case", VECTORS["lenses"])
def test_a_lens_leads_back_to_the_raw_frame(library, case):
    for model in case["names"]:
        points, boxes = map_to_raw(library, case, model)
        assert_matches(points, case["points"])
        assert_matches(boxes, case["boxes"], BENT_BOX_TOLERANCE)
