"""How `check` explains a difference."""

import os
import re
import shutil

import cv2
import numpy as np
import pytest

from support import recordings
from support.offline import contents, tool
from support.rig import image, noise

# These frames keep their size, and are padded above and below, so each pixel's place in the tensor is known.
SETTINGS = "-p", "width:=16", "-p", "height:=12", "-p", "placement:=center", "-p", "backend:=cpu"
PAD_TOP = 2
PIXELS = [noise(16, 8, seed=n) // 2 for n in range(20)]
FRAMES = [image(pixels, stamp=n) for n, pixels in enumerate(PIXELS)]
BAD = image(noise(8, 8), height=80)


def given(*rules):
    return [word for rule in rules for word in ("-p", rule)]


def summary(matching=0, changed=0, described=0, missing=0, extra=0):
    return (
        f"Frames: {matching} matching, {changed} changed, {described} with only another description, "
        f"{missing} missing, {extra} extra"
    )


class Scene:
    def __init__(self, folder):
        self.folder, self.expected, self.scratch = folder, folder / "expected", folder / "tmp"
        self.scratch.mkdir()

    def bag(self, frames):
        shutil.rmtree(self.folder / "bag", ignore_errors=True)
        return recordings.write_bag(self.folder / "bag", {"/camera": frames})

    def record(self, frames, *arguments):
        result = tool("convert", self.bag(frames), "-o", self.expected, *SETTINGS, *arguments)
        assert result.returncode == any(frame is BAD for frame in frames), result.stderr

    def check(self, frames, *arguments, status=1):
        """Asserts that nothing but `TMPDIR` is written to."""
        bag = self.bag(frames)
        before = contents(bag), contents(self.expected)
        command = "check", bag, "--expect", self.expected / "frames.jsonl", *SETTINGS, *arguments
        result = tool(*command, env={**os.environ, "TMPDIR": str(self.scratch)})
        assert result.returncode == status, result.stdout + result.stderr
        assert (contents(bag), contents(self.expected)) == before
        return result.stdout


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.mark.parametrize("has_stamps", [True, False])
def test_a_missing_or_extra_frame_leaves_the_later_ones_matching(scene, has_stamps):
    def frames(*numbers):
        return [image(PIXELS[n], stamp=n if has_stamps else 0) for n in numbers]

    scene.record(frames(0, 1, 2, 3, 4, 5))
    text = scene.check(frames(0, 1, 3, 4, 5))
    assert re.search(r"frame 2 .* is missing", text) and summary(matching=5, missing=1) in text
    text = scene.check(frames(0, 1, 8, 9, 2, 3, 4, 5))
    assert re.findall(r"frame (\d) .* is extra", text) == ["2", "3"] and summary(matching=6, extra=2) in text
    assert "their order" in scene.check(frames(0, 2, 1, 3, 4, 5))
    assert not list(scene.scratch.iterdir())

    changed = image(PIXELS[9], stamp=4 if has_stamps else 0)
    text = scene.check([*frames(0, 2, 3), changed, *frames(5)])
    assert "which was frame 4, has changed" in text and summary(matching=4, changed=1, missing=1) in text


def test_a_bad_frame_that_has_gone_fails_the_check(scene):
    scene.record([FRAMES[0], BAD, FRAMES[1]])
    assert "was frame 2" in scene.check(FRAMES[:2])


@pytest.mark.parametrize(
    ("rules", "largest"),
    [
        ([], "10"),
        (["layout:=nhwc", "color_order:=bgr", "divide_by:=255", "mean:=[0.5]", "std:=[0.5, 0.5, 0.25]"], "0.157"),
        (["dtype:=int8", "quant_scale:=2", "quant_zero_point:=-128"], "5"),
        (["dtype:=float16"], "10"),
    ],
)
def test_a_changed_frame_is_measured_and_drawn(scene, rules, largest):
    original = PIXELS[1] // 2 * 2
    scene.record([FRAMES[0], image(original, stamp=1)], *given(*rules))
    changed = original.copy()
    changed[3:5, 6:9, 0] += 2
    changed[3, 6, 0] += 8
    text = scene.check([FRAMES[0], image(changed, stamp=1)], *given(*rules))
    assert f"6 of 576 values differ (1.04%), by up to {largest}. In 8-bit levels that is up to 10, and 3.33 on" in text
    assert "entry 0: x 6 to 8, y 5 to 6, all in the content" in text

    (path,) = re.findall(r"picture: (.*)", text)
    picture = cv2.imread(path)
    np.testing.assert_array_equal((picture[..., 2] == 255)[PAD_TOP:-PAD_TOP], (changed != original).any(axis=2))
    assert picture[5, 6].tolist() == [0, 0, 255] and picture[6, 8, 1] > 200


def test_the_entry_and_the_padding_are_named(scene):
    scene.record(FRAMES[:1], *given("batch_size:=2"))
    text = scene.check(FRAMES[:1], *given("batch_size:=2", "pad_value:=0"))
    assert "entry 0: x 0 to 15, y 0 to 11, all in the padding" in text and "entry 1: " in text
    assert "`pad_value` is 0" in text
    assert cv2.imread(re.findall(r"picture: (.*)", text)[0]).shape == (24, 16, 3)


def test_only_the_first_few_are_shown_and_no_picture_is_replaced(scene):
    scene.record(FRAMES)
    changed = [image(pixels + n + 1, stamp=n) for n, pixels in enumerate(PIXELS)]
    for runs in 1, 2:
        text = scene.check(changed)
        assert text.count("has changed") == 5 and "and 15 more" in text and summary(changed=20) in text
        assert "The largest difference in 8-bit levels is 20" in text
        assert len(contents(scene.scratch)) == 5 * runs
    shutil.rmtree(scene.scratch)
    assert "the picture was not saved: set TMPDIR" in scene.check(changed)


def test_a_difference_in_the_description_or_the_settings_alone_is_named(scene):
    grey = np.full((8, 16, 3), 50, np.uint8)
    scene.record([image(grey)])
    cases = [
        (image(grey, stamp=7), [], "stamp.sec is 7, expected 1"),
        (image(grey.repeat(2, 0).repeat(2, 1)), [], "letterbox.source_width is 32, expected 16"),
        (image(grey), ["dtype:=uint8"], "dtype is uint8, expected float32"),
    ]
    for frame, rules, words in cases:
        text = scene.check([frame], *given(*rules))
        assert words in text and summary(described=1) in text
    assert "shape is [1,12,16,3], expected [1,3,12,16]" in scene.check([image(grey)], *given("layout:=nhwc"))
    text = scene.check([image(grey)], *given("color_order:=bgr"), status=0)
    assert "Only the settings differ" in text and '`color_order` is "bgr", but "rgb"' in text


def test_a_kept_tensor_is_trusted_only_if_it_has_its_hash(scene):
    scene.record(FRAMES[:1])
    file, changed = scene.expected / "000000.npy", [image(PIXELS[1], stamp=0)]
    whole = file.read_bytes()
    cases = [
        (whole[:-1] + b"\x01", "does not match its stored hash"),
        (whole[:-1], "is damaged"),
        (whole + b"\0", "is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is damaged"),
    ]
    for data, words in cases:
        file.write_bytes(data)
        text = scene.check(changed)
        assert f"000000.npy cannot be compared with: it {words}" in text and "values differ" not in text
    file.unlink()
    assert "without --hashes-only" in scene.check(changed)
