"""`import` and `doctor --model` on ONNX files."""

import os
import random
import re
import resource

import numpy as np
import onnx
import pytest
from image_to_tensor import Engine, Recipe
from onnx import TensorProto, helper

from support.offline import checked_tool, tool
from support.rig import noise

YOLO = {"author": "Ultralytics", "task": "detect", "stride": "32", "imgsz": "[384, 640]", "head": "Detect"}


def write(folder, shape, kind=TensorProto.FLOAT, metadata=None, name="images", others=()):
    """Its weight has an image's shape, and is among the inputs, as older exporters have it."""
    weight = onnx.numpy_helper.from_array(np.zeros((8, 3, 7, 7), np.float32), "weight")
    inputs = [("weight", TensorProto.FLOAT, weight.dims), (name, kind, shape), *others]
    values = [helper.make_tensor_value_info(*it) for it in [*inputs, ("output", kind, shape)]]
    nodes = [helper.make_node("Identity", [name], ["output"])]
    model = helper.make_model(helper.make_graph(nodes, "graph", values[:-1], values[-1:], [weight]))
    helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_the_input_gives_the_shape_and_the_preset_the_rest(tmp_path):
    file = write(tmp_path, [4, 320, 416, 3], TensorProto.FLOAT16, name="two\nlines: 1")
    refused = tool("import", file)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "float16 nhwc [4, 320, 416, 3]" in refused.stderr and "--preset" in refused.stderr
    (tmp_path / "model.yaml").write_text(tool("import", file, "--preset", "yolox", check=True).stdout)
    expected = Recipe.preset("yolox", width=416, height=320, layout="nhwc", dtype="float16")
    assert Recipe.load(tmp_path / "model.yaml") == Recipe.from_model(file, preset="yolox") == expected

    # The model's size wins over a given one, and a camera's settings are kept.
    turned = tool("import", file, "--preset", "yolox", "-p", "width:=64", "-p", "rotate:=180", check=True)
    (tmp_path / "turned.yaml").write_text(turned.stdout)
    found = Recipe.from_model(file, preset="yolox", width=64, rotate=180)
    assert Recipe.load(tmp_path / "turned.yaml") == found == Recipe(**expected.values | {"rotate": 180})
    rig = "-p", "image_topics:=[front, rear]", "-p", "camera1.rotate:=180", "-p", "queue_size:=7"
    (tmp_path / "rig.yaml").write_text(tool("import", file, "--preset", "yolox", *rig, check=True).stdout)
    assert Recipe.load(tmp_path / "rig.yaml").of_camera(1).values["rotate"] == 180
    assert "queue_size: 7" in (tmp_path / "rig.yaml").read_text()
    guess = tool("import", file, "-p", "rotate:=90")
    assert (guess.returncode, guess.stdout) == (2, "") and "--preset" in guess.stderr

    free = write(tmp_path, ["batch_size", "num_channels", "height", "width"])
    assert Recipe.from_model(free, preset="detr") == Recipe.preset("detr")
    larger = Recipe.from_model(write(tmp_path, [-1, 3, 299, 299]), preset="torchvision")
    assert larger == Recipe.preset("torchvision", width=299, height=299, shortest_edge=342)


def test_settings_complete_a_preset_that_does_not_fit_by_itself(tmp_path):
    quantised = write(tmp_path, [1, 3, 64, 64], TensorProto.INT8, others=[("points", 1, [1, 1, 1, 2])])
    rules = "-p", "quant_scale:=0.00392", "-p", "quant_zero_point:=-128"
    result = tool("import", quantised, "--preset", "ultralytics", *rules, check=True)
    assert 'dtype: "int8"' in result.stdout and 'also takes ["points"]' in result.stderr
    fixed = write(tmp_path, ["batch", 3, 800, 1344])
    for settings in {"pad_to_size": [1344, 800]}, {"resize_mode": "stretch"}:
        recipe = Recipe.from_model(fixed, preset="detr", **settings)
        assert Engine(backend="cpu").convert(recipe, noise(128, 72), encoding="rgb8").numpy().shape == (1, 3, 800, 1344)
    with pytest.raises(ValueError, match="no larger"):
        Recipe.from_model(write(tmp_path, [1, 3, 96, 128]), preset="detr", pad_to_size=[128, 96])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 3, 384, 640], {}),
        (["batch", 3, "height", "width"], {"pad_multiple": 32}),
        (["batch", 1, 384, 640], {"color_order": "gray"}),
    ],
)
def test_an_ultralytics_export_needs_no_preset(tmp_path, shape, expected):
    found = Recipe.from_model(write(tmp_path, shape, metadata=YOLO))
    assert found == Recipe.preset("ultralytics", height=384, **expected)


@pytest.mark.parametrize(
    ("arguments", "preset", "cause"),
    [
        ({"shape": [1, 5, 64, 64]}, "yolox", r"\[1, 5, 64, 64\]"),
        ({"shape": ["a", "b", "c", "d"]}, "yolox", "none of its inputs"),
        ({"shape": [1, 3, 64, 64], "kind": TensorProto.DOUBLE}, "yolox", "float64"),
        ({"shape": [1, 3, 64, 64], "kind": TensorProto.UINT8}, "torchvision", "would not fit"),
        ({"shape": [1, 3, 64, 64]}, "detr", "Set `pad_to_size`"),
        ({"shape": [1, 3, 2**40, 64]}, "yolox", "`height`"),
        ({"shape": [1, 3, 64, 64], "others": [("depth", 1, [1, 1, 32, 32])]}, "yolox", "unlike images"),
        ({"shape": [1, 3, 64, 64], "metadata": YOLO | {"task": "new"}}, None, 'task "new"'),
    ],
)
def test_a_model_that_no_recipe_fits_is_refused(tmp_path, arguments, preset, cause):
    with pytest.raises(ValueError, match=cause):
        Recipe.from_model(write(tmp_path, **arguments), preset=preset)


def test_a_damaged_file_is_read_or_refused(tmp_path):
    file, rng = write(tmp_path, [1, 3, 384, 640], metadata=YOLO), random.Random(0)
    whole = file.read_bytes()
    file.write_bytes(whole[:1000])
    with pytest.raises(ValueError, match="cut short"):
        Recipe.from_model(file)
    statuses = set()
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.randrange(-250, 80)] = rng.randrange(256)
        file.write_bytes(damaged)
        result = checked_tool("import", file)
        statuses.add(result.returncode)
        assert result.returncode or "divide_by: 255" in result.stdout
    assert statuses == {0, 2}


def test_two_gigabytes_of_weights_are_not_read(tmp_path):
    def varint(number):
        return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])

    # Protobuf merges a second graph into the first. This one has one initializer, whose data is a hole in the file.
    file, size, head = write(tmp_path, [1, 3, 384, 640], metadata=YOLO), 2 * 10**9, b""
    for field in 9, 5, 7:
        head = bytes([field << 3 | 2]) + varint(len(head) + size) + head
    file.write_bytes(file.read_bytes() + head)
    os.truncate(file, file.stat().st_size + size)
    result = tool("import", file, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (64 << 20, 64 << 20)))
    assert "height: 384" in result.stdout, result.stderr


def doctor(file, preset, *rules, size=()):
    result = tool("doctor", "--model", file, "--preset", preset, *size, *(word for it in rules for word in ("-p", it)))
    assert result.returncode == ("FAIL model" in result.stdout), result.stderr
    return "\n".join(line for line in result.stdout.splitlines() if line.startswith("FAIL"))


def test_doctor_says_what_to_change_until_the_settings_fit(tmp_path):
    file = write(tmp_path, [2, 3, 384, 640], TensorProto.FLOAT16, YOLO)
    fixes = ["dtype: float16", "layout: nchw", "height: 384", "placement: center"]
    fixes += ["size_rounding: half_even", "color_order: rgb", "divide_by: 255.0"]
    advice = doctor(file, "yolox", "layout:=nhwc")
    assert [fix for fix in fixes if f"`{fix}`" not in advice] == []
    assert not doctor(file, "yolox", *(fix.replace(": ", ":=") for fix in fixes))

    fitting = "ultralytics", "height:=384", "dtype:=float16", "image_topics:=[left, right]"
    assert not doctor(file, *fitting)
    assert "`pad_multiple: 0`" in doctor(file, *fitting, "pad_multiple:=32")
    free = write(tmp_path, ["batch", 3, "height", "width"], metadata=YOLO)
    assert "multiples of 32" in doctor(free, "ultralytics", "width:=500")


@pytest.mark.parametrize(
    ("size", "metadata", "settings", "advice"),
    [
        ([384, 384], {}, ["torchvision"], "`shortest_edge: 439`"),
        (["h", "w"], YOLO | {"task": "classify", "imgsz": "[224, 224]"}, ["ultralytics"], "`width: 224`"),
        (
            [384, 640],
            YOLO,
            ["ultralytics", "width:=320", "height:=320", "pad_to_size:=[640, 384]"],
            "`pad_to_size: []`",
        ),
        (["h", "w"], YOLO, ["mmdetection"], "`resize_mode: letterbox`"),
        ([299, 299], {}, ["rtdetr", "size_multiple:=32"], "`size_multiple: 0`"),
        ([640, 640], {}, ["yolox", "pad_to_multiple:=100"], "`pad_to_multiple: 0`"),
        ([448, 448], {}, ["rtdetr", "center_crop_size:=224", "pad_to_size:=500"], "`pad_to_size: []`"),
        ([1344, 1344], {}, ["mmdetection"], "`pad_to_size: [1344, 1344]`"),
        ([518, 518], {}, ["rtdetr", "resize_mode:=nearest_scale"], "`resize_mode: stretch`"),
    ],
)
def test_doctors_advice_on_the_size_works_at_the_first_try(tmp_path, size, metadata, settings, advice):
    file = write(tmp_path, ["batch", 3, *size], metadata=metadata)
    printed = doctor(file, *settings)
    assert advice in printed
    assert not doctor(file, *settings, *map(":=".join, re.findall(r"`(\w+): (.*?)`", printed)))


def test_doctor_judges_a_size_that_follows_the_frame_by_the_cameras(tmp_path):
    file = write(tmp_path, [1, 3, 800, 1088])
    assert "--size" in doctor(file, "mmdetection")
    assert not doctor(file, "mmdetection", size=("--size", "640x480"))
    assert "1280x720 frames become 1344x768" in doctor(file, "mmdetection", size=("--size", "1280x720"))
    assert "are not checked" in tool("doctor", "--model", file).stdout
    assert tool("doctor", "--model", __file__).returncode == 2


def notes(file, *rules):
    result = tool("doctor", "--model", file, *(word for it in rules for word in ("-p", it)), check=True)
    return "\n".join(line for line in result.stdout.splitlines() if line.startswith("note model"))


def test_neither_import_nor_doctor_leads_to_a_split(tmp_path):
    file, rig = write(tmp_path, [1, 3, 640, 640]), "image_topics:=[a, b, c, d]"
    assert "batch_size" not in tool("import", file, "--preset", "yolox", "-p", rig, check=True).stdout
    assert "batch" not in notes(file)
    for rule in rig, "tile_size:=300", "use_regions:=true":
        assert "`slices`" in notes(file, rule) and "batch_size" not in notes(file, rule)
        assert "`batch_size: 1` splits" in notes(file, rule, "batch_size:=1")
    assert "`batch_size: 8` pads it" in notes(write(tmp_path, [8, 3, 640, 640]), rig)

    stereo = write(tmp_path, [1, 3, 640, 640], name="left", others=[("right", 1, [1, 3, 640, 640])])
    found = notes(stereo, "image_topics:=[a, b]")
    assert 'entry 0 feeds "left", entry 1 feeds "right"' in found and "batch_size" not in found


def test_doctor_says_what_it_has_checked(tmp_path):
    known = tool("doctor", "--model", write(tmp_path, [1, 3, 640, 640], metadata=YOLO), "--preset", "ultralytics")
    assert "its own resizing" in known.stdout and "not checked" not in known.stdout
    file = write(tmp_path, [1, 3, 640, 640], metadata=YOLO | {"task": "world"})
    assert 'are not checked: Ultralytics\' task "world"' in notes(file)
    assert "give its --size" in notes(file, "crop:=[0, 0, 2000, 2000]")
    assert "reaches outside" in doctor(file, "yolox", "crop:=[0, 0, 2000, 2000]", size=("--size", "640x480"))
    assert "264 tiles" in doctor(file, "yolox", "tile_size:=224", size=("--size", "3840x2160"))
    free, rig = write(tmp_path, ["batch", 3, "h", "w"]), ("image_topics:=[a, b]", "camera1.rotate:=90")
    assert "one shape" in doctor(free, "yolox", "pad_multiple:=32", *rig, size=("--size", "1280x720"))


def test_an_export_with_its_own_recipe_keeps_the_cameras_settings(tmp_path):
    file = write(tmp_path, [1, 3, 640, 640], metadata=YOLO)
    result = tool("import", file, "--preset", "yolox", "-p", "rotate:=180", "-p", "input_bits:=12", check=True)
    (tmp_path / "model.yaml").write_text(result.stdout)
    assert Recipe.load(tmp_path / "model.yaml") == Recipe.preset("ultralytics", rotate=180, input_bits=12)


def test_import_warns_of_a_parameter_that_does_not_fit_the_export(tmp_path):
    file = write(tmp_path, [1, 3, 640, 640], metadata=YOLO)
    result = tool("import", file, "-p", "width:=320", check=True)
    assert "width: 320" in result.stdout
    assert "`doctor --model` would fail: the tensor is 320x640" in result.stderr and "`width: 640`" in result.stderr
    assert tool("import", file, "-p", "rotate:=180", check=True).stderr == ""


def test_a_dynamic_exports_size_is_rounded_up_to_its_stride(tmp_path):
    file = write(tmp_path, ["batch", 3, "height", "width"], metadata=YOLO | {"stride": "64", "imgsz": "[416, 416]"})
    (tmp_path / "model.yaml").write_text(tool("import", file, check=True).stdout)
    assert Recipe.load(tmp_path / "model.yaml") == Recipe.preset("ultralytics", width=448, height=448, pad_multiple=64)
    tool("doctor", "--model", file, "--params-file", tmp_path / "model.yaml", check=True)


@pytest.mark.parametrize(
    ("channels", "group", "note"),
    [
        ([4], "camera1.input_encoding:=depth16", ""),
        ([4], "camera1.color_order:=gray", ""),
        ([4, 1], "camera1.input_encoding:=depth16", ""),
        ([1, 3], "camera0.input_encoding:=depth16", 'channels 0:1 feed "images"'),
        ([6], "camera1.flip:=none", ""),
        ([3, 1], "camera1.input_encoding:=depth32f", 'channels 0:3 feed "images", channels 3:4 feed "second"'),
    ],
)
def test_a_model_of_several_cameras_gets_a_stack(tmp_path, channels, group, note):
    others = [("second", TensorProto.FLOAT, [1, count, 48, 64]) for count in channels[1:]]
    model, file = write(tmp_path, [1, channels[0], 48, 64], others=others), tmp_path / "model.yaml"
    imported = tool("import", model, "--preset", "ultralytics", check=True)
    assert 'stack: "channels"' in imported.stdout and "list the cameras" in imported.stderr
    file.write_text(imported.stdout)
    doctor = "doctor", "--model", model, "--size", "640x480", "--params-file", file
    alone = tool(*doctor)
    assert alone.returncode == 1 and "`image_topics`" in alone.stdout
    assert note in tool(*doctor, "-p", "image_topics:=[a, b]", "-p", group, check=True).stdout


def test_depth_fits_a_model_of_one_channel(tmp_path):
    depth = "-p", "input_encoding:=depth16", "-p", "width:=64", "-p", "height:=48"
    tool("doctor", "--model", write(tmp_path, [1, 1, 48, 64]), "--size", "640x480", *depth, check=True)
    assert "the tensor is depth" in tool("doctor", "--model", write(tmp_path, [1, 3, 48, 64]), *depth).stdout
