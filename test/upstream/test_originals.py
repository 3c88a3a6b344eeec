"""The presets and `import` against torchvision, Ultralytics, MMDetection, timm and published models."""

import json
import re

import mmcv
import numpy as np
import pytest
import timm
import torch
import transformers
import ultralytics
from huggingface_hub import snapshot_download
from image_to_tensor import Engine, Recipe
from mmengine.model import ImgDataPreprocessor
from PIL import Image
from torchvision import transforms
from ultralytics.data.augment import LetterBox

from support import oracle
from support.offline import tool
from support.presets import assert_equal_to
from support.rig import noise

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


def test_rtdetr(tmp_path):
    transformers.RTDetrImageProcessorPil().save_pretrained(tmp_path / "model")
    assert_equal_to_processor(tmp_path / "model", tmp_path, "--preset", "rtdetr")


def test_mmdetection(tmp_path):
    resize = mmcv.transforms.Resize((1333, 800), keep_ratio=True)
    # MMDetection's DetDataPreprocessor leaves the image to this, its base class.
    statistics = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
    finish = ImgDataPreprocessor(**statistics, bgr_to_rgb=True, pad_size_divisor=32)

    def original(rgb):
        resized = resize({"img": np.ascontiguousarray(rgb[..., ::-1])})["img"]
        return finish({"inputs": [torch.from_numpy(resized).permute(2, 0, 1)]})["inputs"]

    assert_equal_to(original, tmp_path, "--preset", "mmdetection", count=COUNT)


def assert_equal_to_timm(folder, pretrained_cfg):
    original = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=pretrained_cfg))
    recipe, engine = Recipe.from_model(folder), Engine(backend="cpu")
    for rgb in noise(597, 371), noise(371, 598), noise(45, 33), noise(333, 333):
        found = np.asarray(engine.convert(recipe, rgb, encoding="rgb8"))
        np.testing.assert_allclose(found, original(Image.fromarray(rgb))[None], rtol=0, atol=1e-6)


def test_import_of_a_published_timm_model():
    name = "timm/resnet18.a1_in1k"
    assert_equal_to_timm(configuration(name), timm.create_model(f"hf-hub:{name}").pretrained_cfg)


def test_every_setting_that_timm_ships_is_equal_or_refused_by_name(tmp_path):
    keys = "input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std"
    shipped = (timm.get_pretrained_cfg(name).to_dict() for name in timm.list_pretrained())
    distinct, refused = {repr([it[key] for key in keys]): it for it in shipped}, []
    for settings in distinct.values():
        (tmp_path / "config.json").write_text(json.dumps({"architecture": "any", "pretrained_cfg": settings}))
        try:
            assert_equal_to_timm(tmp_path, settings)
        except ValueError as refusal:
            refused.append(re.search(r"`(\w+: .*?)` cannot be reproduced", str(refusal))[1])
    print(f"{len(distinct) - len(refused)} settings equal; refused: {refused}")
    assert len(refused) < len(distinct) / 10


@pytest.mark.parametrize(
    ("architecture", "arguments"),
    [
        ("yolo11n", {"imgsz": [384, 640]}),
        ("yolo11n", {"dynamic": True}),
        ("yolo11n-seg", {"imgsz": 320, "batch": 2}),
        ("yolo26n-pose", {"imgsz": 320}),
        ("yolo26n-obb", {"imgsz": 320}),
        ("yolo26n-sem", {"imgsz": 320}),
        ("yolo26n-depth", {"imgsz": 320}),
        ("yolo11n-cls", {"imgsz": 224}),
        ("yolo11n-cls", {"imgsz": [192, 256]}),
        ("rtdetr-l", {"imgsz": 320}),
    ],
)
def test_import_of_an_ultralytics_export(tmp_path, monkeypatch, architecture, arguments):
    """The weights are random, which does not matter to the preprocessing."""
    monkeypatch.chdir(tmp_path)
    kind = ultralytics.RTDETR if architecture.startswith("rtdetr") else ultralytics.YOLO
    file = kind(f"{architecture}.yaml").export(format="onnx", simplify=False, **arguments)
    (tmp_path / "imported.yaml").write_text(tool("import", file, check=True).stdout)
    settings = "--params-file", tmp_path / "imported.yaml"
    assert tool("doctor", "--model", file, *settings).returncode == 0

    exported = kind(file)
    exported.predict([noise(64, 48)] * arguments.get("batch", 1), verbose=False)

    def original(rgb):
        return exported.predictor.preprocess([np.ascontiguousarray(rgb[..., ::-1])])

    assert_equal_to(original, tmp_path, *settings)
