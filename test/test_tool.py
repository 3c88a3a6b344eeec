"""The offline tool, on bags that `rosbags` wrote."""

import hashlib
import json
import re
import resource
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import oracle
import pytest
import recordings
from mcap.writer import CompressionType, Writer
from rig import image, noise

SMALL = "-p", "width:=48", "-p", "height:=32"
FRAMES = [image(noise(120, 90, seed=n), stamp=n, frame_id='a "camera"') for n in range(40)]


def tool(*arguments, **options):
    return subprocess.run(["image_to_tensor", *map(str, arguments)], capture_output=True, text=True, **options)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def expected(frame):
    return oracle.letterbox(oracle.message_to_rgb(frame), 48, 32)[0]


def records(folder):
    return [json.loads(line) for line in (folder / "frames.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def convert(folder, *arguments, frames=FRAMES, status=0):
    """Converts, and asserts that the results are right for as many of `frames` as came out."""
    before, output = contents(folder), folder / "out"
    result = tool("convert", *arguments, "--output", output, *SMALL)
    assert result.returncode == status, result.stderr
    lines = records(output)
    assert status or len(lines) == len(frames)
    for line in lines:
        frame = frames[line["index"]]
        np.testing.assert_array_equal(np.load(output / f"{line['index']:06}.npy"), expected(frame), strict=True)
        assert line["hash"] == digest(expected(frame).tobytes())
        assert (line["stamp"]["sec"], line["frame_id"]) == (frame.header.stamp.sec, frame.header.frame_id)
    shutil.rmtree(output)
    assert contents(folder) == before
    return len(lines), result.stderr


def storage_file(bag):
    (file,) = [path for path in bag.iterdir() if path.name != "metadata.yaml"]
    return file


FORMS = [("mcap", it) for it in (None, "storage", "file", "message")] + [
    ("sqlite3", it) for it in (None, "file", "message")
]


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_every_form_of_bag_gives_the_same_tensors(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression).rename(
        tmp_path / "my bag?#%"
    )
    convert(tmp_path, bag)
    convert(tmp_path, storage_file(bag), "--topic", "camera")
    (bag / "metadata.yaml").unlink()
    convert(tmp_path, bag)


def write_mcap(path, compression):
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=100_000, compression=compression)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel("/camera", "cdr", schema)
        for n, frame in enumerate(FRAMES):
            writer.add_message(channel, n, bytes(recordings.serialize(frame, "sensor_msgs/msg/Image")), n)
        writer.finish()
    return path


def test_lz4_chunks(tmp_path):
    convert(tmp_path, write_mcap(tmp_path / "bag.mcap", CompressionType.LZ4))


def test_a_chunk_that_fails_its_checksum_is_left_out(tmp_path):
    bag = write_mcap(tmp_path / "bag.mcap", CompressionType.NONE)
    data = bytearray(bag.read_bytes())
    data[data.index(bytes(FRAMES[21].data)) + 100] ^= 0xFF
    bag.write_bytes(data)
    result = tool("convert", bag, "--output", tmp_path / "out", "--hashes-only")
    assert result.returncode == 1
    assert "left out" in result.stderr
    assert [line["stamp"]["sec"] for line in records(tmp_path / "out")] == [*range(20), *range(24, 40)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_memory_does_not_grow_with_the_bag(tmp_path, storage, request):
    frame, peaks = image(noise(1920, 1080)), []
    for count in 5, round(request.config.getoption("bag_gigabytes") * 1e9 / len(frame.data)):
        bag = recordings.write_bag(tmp_path / "bag", {"/camera": [frame] * count}, storage)
        command = ["image_to_tensor", "convert", bag, "-o", tmp_path / "out", "--hashes-only", "--overwrite", *SMALL]
        with subprocess.Popen(command) as process:
            peak = 0
            while process.poll() is None:
                found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = int(found[1]) / 1000 if found else peak
                time.sleep(0.001)
        assert len(records(tmp_path / "out")) == count
        shutil.rmtree(bag)
        peaks.append(peak)
        print(f"{count * len(frame.data) / 1e9:.2f} GB of {storage}: {peak:.0f} MB")
    assert peaks[1] < peaks[0] + 20


def test_a_split_bag_is_read_in_order(tmp_path):
    bag = tmp_path / "bag"
    bag.mkdir()
    for part in range(12):
        whole = recordings.write_bag(tmp_path / "part", {"/camera": FRAMES[part * 2 : part * 2 + 2]})
        storage_file(whole).rename(bag / f"bag_{part}.mcap")
        shutil.rmtree(whole)
    convert(tmp_path, bag, frames=FRAMES[:24])
    (bag / "bag_11.mcap").write_bytes(b"")
    count, log = convert(tmp_path, bag, status=1)
    assert count == 22
    assert "bag_11.mcap cannot be read" in log


@pytest.mark.parametrize(("storage", "compression"), [form for form in FORMS if form[1] != "message"])
def test_a_recording_cut_short_gives_what_is_there(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression)
    (bag / "metadata.yaml").unlink()
    file = storage_file(bag)
    whole = file.read_bytes()
    for length in range(len(whole) * 3 // 4, len(whole) * 3 // 4 + 40_000, 3_001):
        file.write_bytes(whole[:length])
        count, log = convert(tmp_path, bag, status=1)
        assert count >= 25
        assert "cut short" in log


def test_messages_in_the_write_ahead_log_are_not_lost(tmp_path):
    file = storage_file(recordings.write_bag(tmp_path / "open", {"/camera": FRAMES[:1]}, "sqlite3"))
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    data = bytes(recordings.serialize(FRAMES[1], "sensor_msgs/msg/Image"))
    recorder.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 1, ?)", [data])
    shutil.copytree(file.parent, tmp_path / "bag", ignore=shutil.ignore_patterns("*.yaml"))
    recorder.close()
    convert(tmp_path, tmp_path / "bag", frames=FRAMES[:2])


def test_a_bad_frame_is_named_and_the_others_are_written(tmp_path):
    frames = [FRAMES[0], image(noise(8, 8), step=1), FRAMES[2]]
    count, log = convert(tmp_path, recordings.write_bag(tmp_path / "bag", {"/camera": frames}), frames=frames, status=1)
    assert count == 2
    assert "frame 1 " in log
    assert "the step is 1" in log


def test_what_cannot_be_converted_is_explained(tmp_path):
    two = {"/left": FRAMES[:1], "/right/compressed": [recordings.compressed(noise(8, 8), ".png", "png")]}
    bag = recordings.write_bag(tmp_path / "bag", two)
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    (tmp_path / "empty").mkdir()
    (tmp_path / "two").mkdir()
    for name in "monday.mcap", "friday.mcap":
        shutil.copy(storage_file(bag), tmp_path / "two" / name)
    refusals = [
        ([bag], ["--topic", "/left", "/right/compressed"]),
        ([bag, "--topic", "/middle"], ["no image topic /middle", "/left"]),
        ([tmp_path / "old.bag"], ["ROS 1", "rosbags-convert"]),
        ([tmp_path / "empty"], ["no .mcap or .db3"]),
        ([tmp_path / "two"], ["not parts of one recording"]),
        ([tmp_path / "absent"], ["absent", "No such file"]),
    ]
    for arguments, advice in refusals:
        result = tool("convert", *arguments, "--output", tmp_path / "out")
        assert result.returncode == 2
        assert all(words in result.stderr for words in advice), result.stderr
    assert not (tmp_path / "out").exists()
    assert tool("convert", bag, "--topic", "/right/compressed", "--output", tmp_path / "out").returncode == 0


def test_earlier_results_are_replaced_only_on_request(tmp_path):
    long, short = (recordings.write_bag(tmp_path / f"bag{n}", {"/camera": FRAMES[:n]}) for n in (3, 1))
    output = tmp_path / "out"
    assert tool("convert", long, "--output", output, "--previews", "--preset", "yolox_legacy", *SMALL).returncode == 0
    np.testing.assert_array_equal(
        oracle.nchw(cv2.imread(output / "000002.preview.png")[..., ::-1]), expected(FRAMES[2])
    )
    (output / "notes.txt").write_text("mine")
    before = contents(output)
    assert "--overwrite" in tool("convert", short, "--output", output).stderr
    assert (
        "replace the input" in tool("convert", output / "000000.preview.png", "--output", output, "--overwrite").stderr
    )
    own = "--params-file", output / "params.yaml", "-p", "width:=9"
    assert "replace the input" in tool("convert", short, "--output", output, "--overwrite", *own).stderr
    assert contents(output) == before
    assert tool("convert", short, "--output", output, "--overwrite", "--hashes-only").returncode == 0
    assert sorted(path.name for path in output.iterdir()) == ["frames.jsonl", "notes.txt", "params.yaml"]


def test_a_failed_write_leaves_nothing_that_looks_whole(tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:2]})
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    assert tool("convert", bag, "--output", tmp_path / "out", preexec_fn=limit).returncode != 0
    assert [path.name for path in (tmp_path / "out").iterdir() if path.suffix != ".partial"] == ["params.yaml"]


def test_check_names_the_first_difference(tmp_path):
    def check(frames, *settings):
        shutil.rmtree(tmp_path / "bag", ignore_errors=True)
        bag = recordings.write_bag(tmp_path / "bag", {"/camera": frames})
        result = tool("check", bag, "--expect", tmp_path / "frames.jsonl", *settings)
        return result.returncode, result.stdout + result.stderr

    recorded = "--params-file", tmp_path / "params.yaml"
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:3]})
    assert tool("convert", bag, "--output", tmp_path, "--hashes-only", "--preset", "yolox", *SMALL).returncode == 0
    assert check(FRAMES[:3], *recorded)[0] == 0
    changed = image(noise(120, 90, seed=9), stamp=1, frame_id=FRAMES[1].header.frame_id)
    differences = [
        (check([FRAMES[0], changed, FRAMES[2]], *recorded), ["frame 1 ", "hash is"]),
        (check(FRAMES[:2], *recorded), ["frame 2 ", "is missing"]),
        (check([FRAMES[0], image(noise(8, 8), step=1), FRAMES[2]], *recorded), ["frame 1 ", "is missing"]),
        (check(FRAMES[:4], *recorded), ["frame 3 ", "is extra"]),
        (check(FRAMES[:3]), ["shape is [1,3,640,640]", "letterbox.content_width", '`color_order` is "rgb", but "bgr"']),
    ]
    for (status, text), advice in differences:
        assert status == 1
        assert all(words in text for words in advice), text

    lines = tmp_path / "frames.jsonl"
    lines.write_bytes(b"\xef\xbb\xbf" + lines.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert check(FRAMES[:3], *recorded)[0] == 0
    lines.write_text("")
    assert check([image(noise(8, 8), step=1)])[0] == 1
    lines.write_text("<<<<<<< HEAD\n")
    assert check(FRAMES[:3])[0] == 2


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    jpeg = bytearray(cv2.imencode(".jpg", noise(8, 8))[1])
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = (60_000).to_bytes(2, "big") * 2
    (tmp_path / "huge.jpg").write_bytes(jpeg)
    cv2.imwrite(tmp_path / "thin.png", noise(16_384, 1))
    (tmp_path / "long.yaml").write_text("#" * (2 << 20))
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(8, 8), width=2**32 - 1, height=2**32 - 1)]})
    cases = [
        ([tmp_path / "huge.jpg"], "16384 pixels a side"),
        ([bag], "16384 pixels a side"),
        ([tmp_path / "thin.png", "--preset", "torchvision", "-p", "center_crop:=false"], "1 GiB"),
        ([bag, "-p", "width:=16384", "-p", "height:=16384"], "1 GiB"),
        ([bag, "--params-file", tmp_path / "long.yaml"], "1 MiB"),
        ([bag, "--params-file", "/dev/zero"], "1 MiB"),
    ]
    cap = lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))  # noqa: E731
    for n, (arguments, limit) in enumerate(cases):
        result = tool("convert", *arguments, "-p", "backend:=cpu", "--output", tmp_path / str(n), preexec_fn=cap)
        assert result.returncode in (1, 2)
        assert limit in result.stderr, result.stderr


def test_import_refuses_by_name_what_it_cannot_reproduce(tmp_path):
    def imported(**config):
        (tmp_path / "preprocessor_config.json").write_text(
            json.dumps({"image_processor_type": "BitImageProcessor", **config})
        )
        return tool("import", tmp_path)

    (tmp_path / "model.yaml").write_text(imported(size={"shortest_edge": 256}, do_pad=False, pad_size=None).stdout)
    described = json.loads(
        tool("bench", "--preset", "detr", "--params-file", tmp_path / "model.yaml", "--size", "64x48", "--json").stdout
    )
    assert described["shape"] == [1, 3, 224, 224]
    assert all(words in described["recipe"] for words in ["pillow_bicubic", "crop_rounding=floor", "divide_by=255.0"])
    assert "_edge=" not in described["recipe"]
    assert 0 < described["median_us"] <= described["p99_us"]
    refusals = [
        ({"do_pad": True}, "do_pad"),
        ({"resample": 1}, "resample: 1"),
        ({"size": {"max_height": 5, "max_width": 5}}, "size"),
        ({"size": {"height": 256, "width": 256}}, "do_center_crop"),
        ({"image_processor_type": "SamImageProcessor"}, "sam"),
    ]
    for config, name in refusals:
        result = imported(**config)
        assert (result.returncode, result.stdout) == (2, "")
        assert name in result.stderr


def test_doctor_reports_every_part(backend):
    result = tool("doctor", "-p", f"backend:={backend}")
    assert result.returncode == 0
    assert all(part in result.stdout for part in ["driver", "GPU", "middleware", "shared memory", f"{backend} ("])
    assert tool("doctor", "-p", "backend:=cuda", "-p", "gpu:=200").returncode == 1
