"""Input that would give a useless tensor gives none. What is only a warning also shows in the diagnostics."""

import array
import io
import itertools
import time
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor import Engine, PreprocessingWarning, Recipe
from image_to_tensor_client import to_numpy
from image_to_tensor_msgs.msg import Region, Regions
from PIL import Image as Pillow

from support import cpp_api, oracle, recordings
from support.offline import tool
from support.rig import header, image, noise, values

TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (48, 64, 1), np.uint16)
TWELVE_BITS[7, 9] = 65535


def test_the_node_makes_no_tensor_of_twelve_bits_until_they_are_stated(ros):
    node = ros.start(resize_mode="none", color_order="gray")
    tensors, reports = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    camera = ros.connected_camera(tensors)
    camera.publish(image(TWELVE_BITS, "mono16", 2e6))
    ros.wait_for_warning(reports, "set `input_bits`")
    assert not tensors and "set `input_bits`" in node.log
    assert ros.change(input_bits=12).successful
    found = to_numpy(ros.ask(camera, image(TWELVE_BITS, "mono16", 3e6), tensors))
    assert np.abs(found - oracle.nchw((TWELVE_BITS / 4095 * 255).clip(0, 255))).max() < 1e-4

    assert ros.change(input_range=[-200.0, -100.0]).successful
    ros.ask(camera, image(TWELVE_BITS, "mono16", 4e6), tensors)
    ros.wait_for_warning(reports, "outside the `input_range`")
    assert node.totals()["dropped_ambiguous"] == 1


def test_nor_do_the_tool_python_and_cpp(engine, backend, tmp_path):
    cv2.imwrite(tmp_path / "deep.png", TWELVE_BITS)
    result = tool("convert", tmp_path / "deep.png", "-o", tmp_path / "out")
    assert result.returncode != 0 and "`input_bits`" in result.stderr and not list(tmp_path.glob("out/*.npy"))
    with pytest.raises(ValueError, match="`input_bits`"):
        engine.convert(Recipe(), TWELVE_BITS)
    with pytest.raises(ValueError, match=r"`input_range: \[0, 1\]`"):
        engine.convert(Recipe(), noise(64, 48).astype(np.float32) / 255, encoding="rgb32f")
    printed, tensor = cpp_api.convert(tmp_path, [image(TWELVE_BITS, "mono16")], backend)
    assert "`input_bits`" in printed and not tensor


def test_in_python_one_cameras_range_vouches_for_no_other(engine):
    rig, bright = Recipe(image_topics=["a", "b"]), TWELVE_BITS * 16
    for _ in range(2):
        engine.convert(rig.of_camera(0), bright)
        engine.convert(rig.of_camera(0), TWELVE_BITS)
    for recipe, frames in (rig.of_camera(1), TWELVE_BITS), (rig, [bright, TWELVE_BITS]), (Recipe(), TWELVE_BITS):
        with pytest.raises(ValueError, match="`input_bits`"):
            engine.convert(recipe, frames)
    engine.convert(Recipe(image_topics=["front"]), bright)
    with pytest.raises(ValueError, match="`input_bits`"):
        engine.convert(Recipe(image_topics=["rear"]), TWELVE_BITS)


def test_boxes_on_0_to_1_give_no_tensor_and_invalid_ones_are_counted(ros):
    node = ros.start(use_regions=True, width=16, height=16)
    tensors, reports = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    camera, lists = ros.camera(), ros.camera("regions", Regions)

    def send(stamp, *boxes):
        camera.publish(image(noise(64, 48), stamp=stamp))
        lists.publish(Regions(header=header(stamp), boxes=boxes or [Region(x2=9.0, y2=9.0)]))

    ros.connect(send, tensors)
    send(2e6, Region(x1=0.1, y1=0.2, x2=0.6, y2=0.9))
    ros.wait_for_warning(reports, "on 0..1")
    assert not tensors
    send(3e6, Region(x1=30.0, x2=9.0, y2=9.0), Region(x2=float("nan"), y2=9.0), Region(x2=9.0, y2=9.0))
    ros.wait_for_warning(reports, "inside out")
    ros.wait_for(lambda: tensors)
    assert [it.source_width for it in tensors[0].info.letterboxes] == [0, 0, 64]
    assert node.totals()["boxes_invalid"] == 2


def test_a_clock_that_is_provably_ahead_makes_no_batch_and_one_behind_is_warned_of(ros):
    ros.start(image_topics="[a,b]", width=16, height=16)
    ros.collect()
    reports = ros.collect("/diagnostics", DiagnosticArray)
    cameras = ros.camera("a"), ros.camera("b")

    def send(offset, now=None):
        now = now or time.time()
        for camera, stamp in zip(cameras, (now, now + offset), strict=True):
            camera.publish(image(noise(8, 8), stamp=stamp))

    ros.wait_for_warning(reports, "the clock of /b is", meanwhile=lambda: send(0.3), period=1 / 30)
    # Until one frame has come in time, nothing proves that its clock is ahead. After that, a late one changes nothing.
    made = int(values(reports)["tensors"])
    taken = time.time()
    ros.spin(0.3)
    send(0.3, taken)
    reports.clear()
    ros.wait_for(lambda: len(reports) >= 2, meanwhile=lambda: send(0.3), period=1 / 30)
    assert int(values(reports)["tensors"]) == made
    ros.wait_for_warning(reports, "the frames of /b are", meanwhile=lambda: send(-0.3), period=1 / 30)
    assert int(values(reports)["tensors"]) > made


@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_exif_orientation_gets_one_warning_whose_settings_give_opencvs_picture(orientation, tmp_path):
    exif, file, engine = Pillow.Exif(), io.BytesIO(), Engine(backend="cpu")
    exif[0x0112] = orientation
    Pillow.fromarray(noise(48, 32)).save(file, "jpeg", exif=exif)
    with pytest.warns(PreprocessingWarning, match="EXIF") as warnings:
        for _ in range(2):
            engine.convert(Recipe.preset("yolox"), file.getvalue())
    (warning,) = warnings
    settings = dict(it.split(": ") for it in str(warning.message).split("`")[1::2])
    found = engine.convert(Recipe(resize_mode="none", color_order="bgr", **settings), file.getvalue())
    oracle.assert_same(found, oracle.nchw(cv2.imdecode(np.frombuffer(file.getvalue(), np.uint8), cv2.IMREAD_COLOR)))
    (tmp_path / "turned.jpg").write_bytes(file.getvalue())
    assert tool("convert", tmp_path / "turned.jpg", "-o", tmp_path / "out").stderr.count("EXIF") == 1


def test_the_tool_speaks_up_about_settings_that_are_for_a_live_node(tmp_path):
    convert = "convert", recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(8, 8))]}), "--hashes-only"
    padded = tool(*convert, "-o", tmp_path / "a", "-p", "batch_size:=8")
    assert padded.returncode == 0 and "`batch_size`" in padded.stderr and "7" in padded.stderr
    limited = tool(*convert, "-o", tmp_path / "b", "-p", "max_rate:=2")
    assert limited.returncode == 2 and "`max_rate`" in limited.stderr


def test_oversize_input_is_refused_before_it_is_copied(engine):
    pixel, frame = np.uint8(1), noise(8, 8)
    fields = {"width": 20000, "height": 20000, "step": 20000, "encoding": "mono8", "is_bigendian": 0}
    message = SimpleNamespace(data=memoryview(array.array("B", bytes(4 * 10**6)))[::2], **fields)
    cases = [
        ({"frames": np.broadcast_to(pixel, (20000, 20000, 3))}, "16384 pixels a side"),
        ({"frames": message}, "16384 pixels a side"),
        ({"frames": np.broadcast_to(pixel, (10**6, 2, 2, 3))}, "has 1000000"),
        ({"frames": [frame] * 10**5}, "has 100000"),
        ({"frames": frame, "boxes": np.broadcast_to(9.0, (10**7, 4))}, "10000000 tiles or regions"),
        ({"frames": [frame], "boxes": itertools.repeat([[0, 0, 9, 9]])}, "an array for each frame"),
    ]
    tracemalloc.start()
    try:
        for arguments, cause in cases:
            with pytest.raises(ValueError, match=cause):
                engine.convert(Recipe(), encoding="rgb8", **arguments)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
