"""`Recipe.from_function` on every preset's original, on libraries' own pipelines, and on 200 random recipes."""

import numpy as np
import pytest
import torch
import transformers
from image_to_tensor import Engine, NoEqualRecipeError, Recipe
from openpi_client.image_tools import resize_with_pad
from PIL import Image
from test_policies import floats, lerobots
from tool.test_presets import ORIGINALS
from torchvision import transforms
from torchvision.transforms import v2
from ultralytics.data.augment import LetterBox

from support import REPOSITORY, oracle
from support.random_preprocessing import FILTERS, assert_same_tensors, draw

ENGINE = Engine(backend="cpu")


def processor(kind):
    return lambda rgb: kind()(Image.fromarray(rgb), return_tensors="pt").pixel_values


def torchvision_v2(rgb):
    steps = [v2.ToImage(), v2.Resize(232), v2.CenterCrop(224), v2.ToDtype(torch.float32, scale=True)]
    return v2.Compose([*steps, v2.Normalize(oracle.IMAGENET_MEAN.tolist(), oracle.IMAGENET_STD.tolist())])(rgb)


PRESETS = ORIGINALS | {
    "default": lambda rgb: oracle.letterbox(rgb)[0],
    "detr": processor(transformers.DetrImageProcessorPil),
    "ultralytics": lambda rgb: oracle.nchw(LetterBox()(image=rgb)) / 255,
    "openpi": lambda rgb: oracle.nchw(resize_with_pad(rgb, 224, 224)) / np.float32(255) * 2 - 1,
    "lerobot_pi0": lambda rgb: lerobots("resize_with_pad_torch")(floats(rgb), 224, 224) * 2 - 1,
    "smolvla": lambda rgb: lerobots("resize_with_pad")(floats(rgb), 512, 512, pad_value=0) * 2 - 1,
}
PIPELINES = {
    "torchvision v2": torchvision_v2,
    "Ultralytics with auto": lambda rgb: LetterBox(auto=True)(image=rgb),
    "CLIP": processor(transformers.CLIPImageProcessor),
    "YOLOS": processor(transformers.YolosImageProcessorPil),
    "SAM": processor(transformers.SamImageProcessorPil),
}


@pytest.mark.parametrize("name", sorted(file.stem for file in REPOSITORY.glob("config/*.yaml")))
def test_a_presets_original_gives_an_equal_recipe(name):
    recipe, preset = Recipe.from_function(PRESETS[name], encoding="rgb8"), Recipe.preset(name)
    assert_same_tensors(recipe, ENGINE, PRESETS[name], seed=0)
    assert_same_tensors(recipe, ENGINE, lambda rgb: ENGINE.convert(preset, rgb, encoding="rgb8"), seed=1)


@pytest.mark.parametrize("name", PIPELINES)
def test_a_librarys_pipeline_gives_an_equal_recipe(name):
    assert_same_tensors(Recipe.from_function(PIPELINES[name]), ENGINE, PIPELINES[name], seed=0)


@pytest.mark.parametrize("seed", range(200))
def test_a_random_recipe_is_found_and_saved(tmp_path, seed):
    function = draw(seed, list(FILTERS)[seed % len(FILTERS)])
    recipe = Recipe.from_function(function, encoding="rgb8")
    assert_same_tensors(recipe, ENGINE, function, seed)
    recipe.save(tmp_path / "robot.yaml")
    assert Recipe.load(tmp_path / "robot.yaml") == recipe


def test_torchvisions_transforms_are_refused_with_the_remedy():
    with pytest.raises(NoEqualRecipeError, match=r"lambda rgb: transform\(Image.fromarray\(rgb\)\)"):
        Recipe.from_function(transforms.Compose([transforms.Resize(256), transforms.ToTensor()]))


def test_a_tensor_with_gradients_is_taken_and_bfloat16_is_not():
    def preprocess(rgb):
        return torch.nn.functional.interpolate(floats(rgb).requires_grad_(), (32, 32))

    expected = Recipe(resize_mode="stretch", width=32, height=32, interpolation="nearest_float32", divide_by=255)
    assert Recipe.from_function(preprocess) == expected
    with pytest.raises(TypeError, match="bfloat16"):
        Recipe.from_function(lambda rgb: preprocess(rgb).bfloat16())
