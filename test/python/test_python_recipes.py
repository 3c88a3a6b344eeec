"""The Python package's recipes and engines, and the manual's first examples."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from image_to_tensor import Engine, GpuError, PreprocessingWarning, Recipe

from support import REPOSITORY
from support.python_helpers import SMALL


@pytest.mark.parametrize("file", ["README.md", "docs/python.md"])
def test_the_manuals_first_example_runs(tmp_path, file):
    page = (REPOSITORY / file).read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    result = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    shape, box = result.stdout.splitlines()
    assert shape == "(1, 3, 416, 416)"
    assert [float(number) for number in box.strip("[]").split()] == pytest.approx([0, 0, 640, 360])


def test_a_file_gives_the_recipe_of_the_named_node(tmp_path):
    file = tmp_path / "robot.yaml"
    section = "/{}/image_to_tensor:\n  ros__parameters: {{width: {}, queue_size: 5}}\n"
    file.write_text(section.format("front", 32) + section.format("rear", 96))
    assert Recipe.load(file, node="/rear/image_to_tensor", height=16) == Recipe(width=96, height=16)
    with pytest.raises(ValueError, match=r"robot\.yaml.*node="):
        Recipe.load(file)
    with pytest.raises(FileNotFoundError):
        Recipe.load(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"widht": 3}, ValueError, "^`widht` is not a parameter.*width"),
        ({"width": 0}, ValueError, "^`width` is 0: expected"),
        ({"mean": [0.5, 0.5, 0.5]}, ValueError, "divide_by"),
        ({"backend": "cpu"}, ValueError, "give it to Engine"),
        ({"width": object()}, TypeError, "`width`"),
    ],
)
def test_a_wrong_parameter_is_named(values, error, message):
    with pytest.raises(error, match=message):
        Recipe(**values)


def test_a_recipe_takes_numpys_values_and_pickles():
    recipe = Recipe.preset("torchvision", width=np.int64(32), std=np.full(3, 1e-5), dtype=np.float16, rotate=90)
    assert (recipe.values["width"], recipe.values["std"], recipe.values["dtype"]) == (32, [1e-5] * 3, "float16")
    assert {pickle.loads(pickle.dumps(recipe)), Recipe(**recipe.values)} == {recipe}
    assert recipe != SMALL
    alike = Recipe(image_topics=["/left", "/right"])
    assert pickle.loads(pickle.dumps(alike)).of_camera(1) == alike.of_camera(1)


def test_a_doubtful_recipe_warns_at_the_callers_line():
    with pytest.warns(PreprocessingWarning, match="`quant_scale` is set, but has no effect") as caught:
        Recipe(quant_scale=0.5)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"backend": "cpu", "threads": -1}, {"gpu": 256}])
def test_a_wrong_engine_option_is_named(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        Engine(**options)


def test_a_missing_gpu_is_an_error_or_a_warning():
    with pytest.raises(GpuError, match="not available"):
        Engine(backend="cuda", gpu=255)
    with pytest.warns(PreprocessingWarning, match="using the CPU, because") as caught:
        assert Engine(gpu=255).backend == "cpu"
    assert [warning.filename for warning in caught] == [__file__]
