"""The presets and `import` against torchvision, Ultralytics and Transformers themselves."""

import json

import numpy as np
import oracle
import pytest
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from test_presets import assert_equal_to
from test_tool import tool
from torchvision import transforms
from ultralytics.data.augment import LetterBox

COUNT = 60


def test_torchvision(tmp_path):
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    original = transforms.Compose([*steps, transforms.Normalize(oracle.IMAGENET_MEAN, oracle.IMAGENET_STD)])
    assert_equal_to(lambda rgb: original(Image.fromarray(rgb))[None], tmp_path, "--preset", "torchvision", count=COUNT)


def test_torchvision_pads_a_crop_that_is_too_large(tmp_path):
    steps = (
        transforms.Resize(201, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
    )
    rules = "shortest_edge:=201", "interpolation:=pillow_bicubic", "mean:=0", "std:=1"
    settings = "--preset", "torchvision", *(word for rule in rules for word in ("-p", rule))
    assert_equal_to(lambda rgb: transforms.Compose(steps)(Image.fromarray(rgb))[None], tmp_path, *settings, count=COUNT)


@pytest.mark.parametrize(("auto", "scaleup"), [(False, True), (True, True), (False, False), (True, False)])
def test_ultralytics(tmp_path, auto, scaleup):
    original = LetterBox((480, 640), auto=auto, scaleup=scaleup)
    rules = "height:=480", f"pad_multiple:={32 * auto}", f"allow_upscale:={scaleup}"
    settings = "--preset", "ultralytics", *(word for rule in rules for word in ("-p", rule))
    assert_equal_to(lambda rgb: oracle.nchw(original(image=rgb)) / 255, tmp_path, *settings, count=COUNT)


def assert_equal_to_processor(folder, tmp_path, *settings, count=COUNT):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    assert type(processor).__name__.endswith("Pil")
    if not settings:
        (tmp_path / "imported.yaml").write_text(tool("import", folder, check=True).stdout)
        settings = "--params-file", tmp_path / "imported.yaml"
    assert_equal_to(
        lambda rgb: np.array(processor(Image.fromarray(rgb)).pixel_values), tmp_path, *settings, count=count
    )


def configuration(model):
    return snapshot_download(model, allow_patterns=["config.json", "preprocessor_config.json"])


def test_detr(tmp_path):
    assert_equal_to_processor(configuration("facebook/detr-resnet-50"), tmp_path, "--preset", "detr")


@pytest.mark.parametrize(
    "model", ["facebook/detr-resnet-50", "microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"]
)
def test_import_of_a_published_model(tmp_path, model):
    assert_equal_to_processor(configuration(model), tmp_path)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        *((family, {}) for family in ("ViT", "Siglip", "ConvNext", "Bit", "CLIP", "Detr")),
        ("CLIP", {"size": 201, "crop_size": {"height": 224, "width": 250}}),
        ("Bit", {"size": {"shortest_edge": 300, "longest_edge": 400}, "do_center_crop": False}),
        ("ViT", {"size": {"height": 100, "width": 300}, "do_normalize": False, "rescale_factor": 0.002}),
        ("Detr", {"size": 500, "max_size": 700}),
    ],
)
def test_import_of_each_processor(tmp_path, family, config):
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": f"{family}ImageProcessor", **config})
    )
    assert_equal_to_processor(tmp_path, tmp_path, count=12)
