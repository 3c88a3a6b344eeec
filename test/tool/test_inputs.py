"""Which frames `convert` and `check` take: folders of pictures, `--every` and `--limit`."""

import os

import cv2
import pytest
from sensor_msgs.msg import CameraInfo

from support import recordings
from support.bags import FRAMES, SMALL, expected, storage_file
from support.offline import digest, records, tool
from support.rig import image, noise

BAD = image(noise(8, 8), height=80)
# Otherwise a machine without a GPU adds a warning.
ON_CPU = "-p", "backend:=cpu"


def stamps(folder):
    return [line["stamp"]["sec"] for line in records(folder)]


def test_a_folder_gives_its_pictures_by_name(tmp_path):
    folder, output = tmp_path / "pictures", tmp_path / "out"
    (folder / "more.png").mkdir(parents=True)
    (folder / "labels.txt").write_text("cat")
    (folder / "._a.png").write_text("no picture")
    result = tool("convert", folder, "-o", output)
    assert result.returncode == 2 and "Subfolders are not searched" in result.stderr

    for seed, name in enumerate(["c.jpeg", "a.png", "b.JPG", "more.png/d.png"]):
        cv2.imwrite(folder / name, noise(20, 10, seed=seed))
    result = tool("convert", folder, "-o", output, *SMALL)
    assert result.returncode == 0 and "2 of the files and subfolders" in result.stderr
    assert [line["frame_id"] for line in records(output)] == ["a.png", "b.JPG", "c.jpeg"]
    check = "check", folder, "--expect", output / "frames.jsonl", *SMALL
    assert tool(*check).returncode == 0

    (folder / "b.JPG").write_text("this would be a bad frame if it were decoded")
    assert tool("convert", folder, "-o", tmp_path / "some", "--every", 2, *SMALL).returncode == 0
    assert [line["frame_id"] for line in records(tmp_path / "some")] == ["a.png", "c.jpeg"]
    (folder / "b.JPG").unlink()
    assert '"b.JPG") is missing' in tool(*check).stdout


def test_a_bag_stays_a_bag_beside_pictures(tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:2]})
    cv2.imwrite(bag / "thumbnail.png", noise(20, 10))
    assert tool("convert", bag, "-o", tmp_path / "out", *SMALL).returncode == 0
    assert stamps(tmp_path / "out") == [0, 1]
    next(bag.glob("*.mcap")).unlink()
    result = tool("convert", bag, "-o", tmp_path / "other", *SMALL)
    assert result.returncode == 2 and "no .mcap or .db3 file" in result.stderr


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_check_takes_the_frames_that_convert_took(tmp_path, storage):
    frames = [BAD if n in (1, 12) else FRAMES[n] for n in range(14)]
    bags = [
        recordings.write_bag(tmp_path / name, {"/camera": part}, storage)
        for name, part in [("first", frames[:5]), ("second", frames[5:])]
    ]
    output = tmp_path / "out"
    result = tool("convert", *bags, "-o", output, "--every", 3, "--limit", 4, *SMALL, *ON_CPU)
    assert (result.returncode, result.stderr) == (0, "")
    assert [(line["index"], line["hash"]) for line in records(output)] == [
        (n, digest(expected(FRAMES[3 * n]).tobytes())) for n in range(4)
    ]
    cases = [
        ([], 0, "4 frames match"),
        (["--every", 3, "--limit", 4], 0, "4 frames match"),
        (["--limit", 2], 0, "2 frames match"),
        (["--limit", 5], 2, "made with --limit 4"),
        (["--every", 2], 2, "made with --every 3"),
        (["--every", 0], 2, "1 or more"),
    ]
    for options, status, words in cases:
        result = tool("check", *bags, "--expect", output / "frames.jsonl", *SMALL, *options)
        assert result.returncode == status and words in result.stdout + result.stderr, options
    result = tool("check", bags[0], "--expect", output / "frames.jsonl", *SMALL, "--limit", 3)
    assert result.returncode == 1 and "is missing" in result.stdout

    assert tool("convert", *bags, "-o", output, "--overwrite", *SMALL).returncode == 1
    assert not (output / "sampling.json").exists()


def test_a_limit_on_a_rig_counts_batches_and_reports_no_loss(tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", {"/left": FRAMES[:8], "/right": FRAMES[:8]})
    rig = "-p", "image_topics:=[left, right]"
    result = tool("convert", bag, "-o", tmp_path / "out", "--every", 2, "--limit", 3, *rig, *SMALL, *ON_CPU)
    assert (result.returncode, result.stderr) == (0, "")
    assert stamps(tmp_path / "out") == [0, 2, 4]


def test_a_limit_hides_no_damage_that_was_met(tmp_path):
    file = storage_file(recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}))
    os.truncate(file, file.stat().st_size // 2)
    result = tool("convert", file, "-o", tmp_path / "out", "--limit", 2, *SMALL)
    assert result.returncode == 1 and "cut short" in result.stderr
    assert stamps(tmp_path / "out") == [0, 1]


def test_a_bag_without_pictures_lists_its_topics(tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", {"/front/camera_info": [CameraInfo()]})
    result = tool("convert", bag, "-o", tmp_path / "out")
    assert result.returncode == 2
    assert "/front/camera_info (sensor_msgs/msg/CameraInfo, 1 messages)" in result.stderr


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (["color_order:=bgr"], "bgr, with values from 0 for black to 255 for white"),
        (["divide_by:=255", "mean:=[0.485, 0.456, 0.406]", "std:=[0.229, 0.224, 0.225]"], "-2.12 for black to 2.64"),
        (["dtype:=int8", "quant_zero_point:=-128"], "rgb, with values from -128 for black to 127 for white"),
    ],
)
def test_convert_gives_the_order_and_range_that_a_preview_hides(tmp_path, rules, words):
    cv2.imwrite(tmp_path / "a.png", noise(20, 10))
    settings = [word for rule in rules for word in ("-p", rule)]
    assert words in tool("convert", tmp_path / "a.png", "-o", tmp_path / "out", *SMALL, *settings).stdout
