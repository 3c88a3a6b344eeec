"""`import` of Transformers and timm folders. test/upstream compares with those libraries themselves."""

import json
import resource

import cv2
import numpy as np
import pytest
from image_to_tensor import Engine, PreprocessingWarning, Recipe

from support import oracle
from support.offline import digest, records, tool
from support.rig import noise


def write(folder, name="preprocessor_config.json", family=None, **settings):
    named = {"image_processor_type": f"{family}ImageProcessor"} if family else {}
    (folder / name).write_text(json.dumps(named | settings))
    return folder


def convert(recipe, width=597, height=371):
    return np.asarray(Engine(backend="cpu").convert(recipe, noise(width, height), encoding="rgb8"))


def test_the_file_means_the_same_over_any_preset_and_in_python(tmp_path):
    write(tmp_path, family="Bit", size={"shortest_edge": 256}, do_pad=False, pad_size=None)
    file = tmp_path / "model.yaml"
    file.write_text(tool("import", tmp_path, check=True).stdout)
    assert Recipe.load(file) == Recipe.from_model(tmp_path) and "[]" not in file.read_text()
    assert Recipe.from_model(tmp_path, dtype="float16").values["dtype"] == "float16"
    pictures = [tmp_path / f"{width}.png" for width in (64, 333, 517)]
    for picture in pictures:
        cv2.imwrite(picture, noise(int(picture.stem), 97))
    engine = Engine(backend="cpu")
    expected = [digest(engine.convert(Recipe.load(file), picture).numpy().tobytes()) for picture in pictures]
    for preset in "detr", "mmdetection":
        settings = "--preset", preset, "--params-file", file
        tool("convert", *pictures, *settings, "--output", tmp_path / preset, check=True)
        assert [line["hash"] for line in records(tmp_path / preset)] == expected
        described = json.loads(tool("bench", *settings, "--size", "64x48", "--json").stdout)
        assert described["shape"] == [1, 3, 224, 224]
        assert 0 < described["median_us"] <= described["p99_us"]


@pytest.mark.parametrize(
    ("family", "settings", "frame", "size"),
    [
        ("ViT", {"size": 224, "default_to_square": False}, (597, 371), (360, 224)),
        ("Siglip", {"size": 200, "default_to_square": True}, (597, 371), (200, 200)),
        ("Detr", {"max_size": 1000}, (597, 371), (1287, 800)),
        ("DPT", {"size": 518, "keep_aspect_ratio": True, "ensure_multiple_of": 14}, (1280, 720), (924, 518)),
        ("Yolos", {}, (100, 1327), (96, 1328)),
        ("Mask2Former", {}, (640, 480), (1088, 800)),
        ("DeiT", {}, (597, 371), (224, 224)),
    ],
)
def test_sizes_are_those_of_transformers(tmp_path, family, settings, frame, size):
    assert convert(Recipe.from_model(write(tmp_path, family=family, **settings)), *frame).shape[:1:-1] == size


def test_sam_pads_with_zero_after_normalising(tmp_path):
    resized = oracle.imagenet(oracle.nchw(oracle.resize(noise(597, 371), (1024, 636), "pillow_bilinear")))
    found = convert(Recipe.from_model(write(tmp_path, family="Sam")))
    oracle.assert_same(found, np.pad(resized, [(0, 0), (0, 0), (0, 1024 - 636), (0, 0)]))


def test_a_folder_is_read_as_transformers_reads_it(tmp_path):
    def values():
        return Recipe.from_model(tmp_path).values

    write(tmp_path, size=200, do_normalize=None)
    with pytest.raises(ValueError, match="names no processor"):
        values()
    write(tmp_path, "config.json", model_type="vit")
    assert (values()["width"], values()["mean"]) == (200, [0, 0, 0])
    write(tmp_path, "processor_config.json", processor_class="CLIPProcessor")
    assert values()["width"] == 200
    write(tmp_path, "processor_config.json", image_processor={"size": 336})
    assert values()["width"] == 336 == Recipe.from_model(tmp_path / "processor_config.json").values["width"]
    with pytest.warns(PreprocessingWarning, match="import the folder"):
        assert Recipe.from_model(tmp_path / "preprocessor_config.json").values["width"] == 200

    timms = {"input_size": [3, 288, 288], "crop_pct": 0.95, "mean": [0.5], "std": [0.25]}
    (tmp_path / "config.json").write_text("\ufeff" + json.dumps({"architecture": "any", "pretrained_cfg": timms}))
    assert [values()[key] for key in ("width", "shortest_edge", "std")] == [288, 303, [0.25] * 3]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"family": "Bit", "resample": 1}, "`resample: 1`"),
        ({"family": "Bit", "do_sharpen": True}, "`do_sharpen: true`"),
        ({"family": "Bit", "do_resize": "yes"}, "`do_resize"),
        ({"family": "Bit", "size": {"longest_edge": 5}}, "`size"),
        ({"family": "Bit", "size": 2**31}, "`shortest_edge`"),
        ({"family": "Bit", "do_pad": True, "pad_size": 300}, "`pad_size: 300`"),
        ({"family": "Bit", "image_std": [1, 2]}, "`image_std"),
        ({"family": "RTDetr", "size": 640}, "`size: 640`"),
        ({"family": "ViT", "auto_map": {"AutoImageProcessor": "own.Processor"}}, "`auto_map"),
        ({"image_processor_type": "ViTImageProcessorOfMyOwn"}, "OfMyOwn"),
        ({"family": "Owlv2"}, "Owlv2ImageProcessor"),
        ({"name": "config.json", "pretrained_cfg": {"input_size": [3, 8, 8]}}, "`mean` is missing"),
        ({"name": "config.json", "pretrained_cfg": {"input_size": [1, 8, 8]}}, "`input_size"),
        ({"name": "config.json", "model_type": "vit"}, "has no preprocessor_config.json"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, settings, name):
    result = tool("import", write(tmp_path, **settings))
    assert (result.returncode, result.stdout) == (2, "")
    assert name in result.stderr


def test_a_setting_on_the_command_line_adjusts_a_folders_recipe(tmp_path):
    write(tmp_path, family="ViT")
    result = tool("import", tmp_path, "-p", "dtype:=float16", "-p", "queue_size:=7", check=True)
    (tmp_path / "model.yaml").write_text(result.stdout)
    assert Recipe.load(tmp_path / "model.yaml") == Recipe.from_model(tmp_path, dtype="float16")
    assert "changed by hand: dtype." in result.stdout and "queue_size: 7" in result.stdout


def test_millions_of_values_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "preprocessor_config.json").write_text('{"a":[' + '{"":0},' * 2_200_000 + "0]}")
    result = tool("import", tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (128 << 20,) * 2))
    assert result.returncode == 2 and "past the limit" in result.stderr
